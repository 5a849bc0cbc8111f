#include "policy/watch/bad_nodes.hpp"

#include "policy/slurm/node_choice.hpp"

#include <set>

#include <fmt/core.h>

namespace sfit {
namespace {

/// What the runs of one script have done on one node.
struct NodeTally {
    TaskRefs failures; ///< the quick ones
    Instant first_failure = Instant::max();
    Seconds longest_failure{0};
    int others_failed = 0;
    int completed = 0;
    Instant last_completion;
    std::vector<Instant> running_since;

    int running_for(Seconds time, Instant now) const {
        return static_cast<int>(
            std::ranges::count_if(running_since, [&](Instant start) { return now - start > time; }));
    }
};

std::optional<Seconds> quick_failure_of(const Task& task) {
    return task.is<Failed>() ? std::get<Failed>(task.phase).failed_after : std::nullopt;
}

/// Also finds the latest moment that Slurm has told of, since this machine's clock may differ from Slurm's.
void tally_by_node(std::map<std::string, NodeTally>& tallies, Watch& watch, const Queue& queue, Instant& latest) {
    for (Task& task : watch.tasks) {
        latest = std::max(latest, task.last_end);
        const QueuedJob* job = job_of(queue, watch, task);
        if (job != nullptr && job->state == JobState::running) {
            latest = std::max(latest, job->started);
            tallies[job->host].running_since.push_back(job->started);
        }
        if (!task.ended() || task.nodes.empty()) continue;
        NodeTally& tally = tallies[task.nodes];
        // One that its owner has requeued is in the owner's hands.
        if (const auto ran = quick_failure_of(task); ran && (job == nullptr || job->submitted == task.handled_submit)) {
            tally.failures.push_back({&watch, &task});
            tally.first_failure = std::min(tally.first_failure, task.last_end);
            tally.longest_failure = std::max(tally.longest_failure, *ran);
        } else if (task.is<Failed>()) {
            ++tally.others_failed;
        } else if (task.is<Completed>()) {
            ++tally.completed;
            tally.last_completion = std::max(tally.last_completion, task.last_end);
        }
    }
}

} // namespace

Words excluded_nodes(const Watch& watch, Instant now) {
    Words names;
    for (const BadNode& node : watch.notes.bad_nodes)
        if (now < node.until) names.push_back(node.name);
    std::ranges::sort(names);
    return names;
}

NodeNeeds needs_of(const SubmissionRecord& record, const Task& task) {
    NodeNeeds needs{record.placement, task.limits.memory, record.node_choice};
    if (!task.partition.empty()) needs.placement.partitions = task.partition;
    needs.placement.cpus = std::max(needs.placement.cpus, task.cpus);
    // Its owner may have changed them in the queue.
    const JobShape& shape = task.shape;
    const int nodes = std::max(1, needs.placement.nodes);
    for (std::string& option : needs.choice.gres) {
        const std::string name(name_in_option(option));
        if (!shape.value(name).empty())
            option = fmt::format("--{}={}", name, shape.value(name));
        else if (shape.gpus > needs.placement.gpus && name == "gres" && !contains(option, ","))
            option =
                fmt::format("--gres=gpu:{}{}{}", shape.gpu_type, shape.gpu_type.empty() ? "" : ":", shape.gpus / nodes);
    }
    return needs;
}

Words suspects_among(const std::string& nodes, const Words& evidence) {
    const Words all = hosts_in(nodes);
    const Words named = types_named(join(evidence, " "), all);
    return named.empty() ? all : named;
}

bool can_exclude(const Site& site, const Watch& watch, const Task& task, const Words& nodes, Instant now,
                 bool is_guess) {
    NodeNeeds needs = needs_of(watch.record, task);
    needs.choice = after_move(needs.choice, task.gpu);
    const Words required = hosts_in(needs.choice.required);
    if (nodes.empty() || std::ranges::any_of(nodes, [&](const std::string& node) { return holds(required, node); }))
        return false;
    Words left = usable_nodes(site, needs);
    Words excluded = excluded_nodes(watch, now);
    for (const BadNode& node : watch.notes.bad_nodes)
        if (node.is_guess && !is_guess) std::erase(excluded, node.name);
    const auto all = std::ssize(left);
    std::erase_if(left, [&](const std::string& node) { return holds(nodes, node) || holds(excluded, node); });
    return std::ssize(left) >= std::max(1, needs.placement.nodes) && 2 * std::ssize(left) >= all;
}

Words with_their_kind(const Site& site, const Watch& watch, const Task& task, const Words& nodes, Instant now) {
    NodeNeeds needs = needs_of(watch.record, task);
    needs.choice = after_move(needs.choice, task.gpu);
    const auto is_named = [&](const std::string& node) { return holds(nodes, node); };
    const auto kind_of = [](const NodeGroup& group) {
        return std::tie(group.cpus, group.memory, group.gres, group.features);
    };
    std::set<std::string> alike;
    for (const NodeGroup& own : site.nodes)
        if (std::ranges::any_of(hosts_in(own.names), is_named))
            for (const NodeGroup& group : site.nodes)
                for (std::string& name : kind_of(group) == kind_of(own) ? hosts_in(group.names) : Words{})
                    alike.insert(std::move(name));
    const Words excluded = excluded_nodes(watch, now);
    std::set<std::string> suspects(nodes.begin(), nodes.end());
    int others = 0;
    for (const std::string& node : usable_nodes(site, needs)) {
        if (alike.contains(node))
            suspects.insert(node);
        else if (!holds(excluded, node))
            ++others;
    }
    return others >= std::max(1, needs.placement.nodes) ? Words(suspects.begin(), suspects.end()) : nodes;
}

void exclude_nodes(Watch& watch, const Words& nodes, Instant now, bool is_guess) {
    std::vector<BadNode>& bad = watch.notes.bad_nodes;
    std::erase_if(bad, [&](const BadNode& node) {
        return node.until <= now || (!is_guess && (node.is_guess || holds(nodes, node.name)));
    });
    for (const std::string& name : nodes)
        if (std::ranges::count(bad, name, &BadNode::name) == 0) bad.push_back({name, now + exclusion_span, is_guess});
}

void clear_blame(Watch& watch, const Task& task) {
    std::erase_if(watch.notes.bad_nodes, [&](const BadNode& node) {
        const auto was_cured = [&](const Task& other) {
            return other.is<Completed>() && holds(other.blame.nodes, node.name);
        };
        return holds(task.blame.nodes, node.name) && std::ranges::none_of(watch.tasks, was_cured);
    });
}

bool awaits_blame(const Task& task, Instant now) {
    return quick_failure_of(task) && now - task.last_end < exclusion_span;
}

Gathering failures_on_bad_nodes(const std::vector<Watch*>& kin, const Queue& queue, Instant now) {
    const auto was_cancelled = [](const Task& task) { return task.no_retry.kind == StopReason::array_cancelled; };
    Instant latest;
    std::map<std::string, NodeTally> tallies;
    std::set<std::string> excluded;
    for (Watch* watch : kin) {
        if (std::ranges::any_of(watch->tasks, was_cancelled)) continue;
        tally_by_node(tallies, *watch, queue, latest);
        for (std::string& node : excluded_nodes(*watch, now)) excluded.insert(std::move(node));
    }
    const auto lead = [&](const NodeTally& tally) {
        return tally.completed + tally.running_for(quick_failure, latest) - tally.others_failed -
               std::ssize(tally.failures);
    };
    std::ptrdiff_t total_lead = 0;
    for (const auto& entry : tallies) total_lead += lead(entry.second);
    Gathering gathering;
    TaskRefs& refs = gathering.failures;
    for (const auto& [node, tally] : tallies) {
        const bool gets_on = tally.last_completion >= tally.first_failure ||
                             tally.running_for(2 * tally.longest_failure + Seconds(1), latest) > 0;
        const bool is_bad = std::ssize(tally.failures) >= fewest_failures && !gets_on && total_lead - lead(tally) > 0;
        if (is_bad || excluded.contains(node)) refs.insert(refs.end(), tally.failures.begin(), tally.failures.end());
        if (is_bad) gathering.nodes.push_back(node);
    }
    return gathering;
}

std::string merged_exclusion(const std::string& present, const std::string& owners, const Words& added,
                             const Words& wanted) {
    const Words own = hosts_in(owners);
    std::set<std::string> hosts(wanted.begin(), wanted.end());
    for (std::string& host : hosts_in(present))
        if (!holds(added, host) || holds(own, host)) hosts.insert(std::move(host));
    return join({hosts.begin(), hosts.end()}, ",");
}

} // namespace sfit
