#include "policy/sizing/sizing.hpp"

#include "policy/base/numbers.hpp"

#include <algorithm>

namespace sfit {
namespace {

/// Groups of tasks that get the same limits.
struct TaskClass {
    std::vector<size_t> groups;
    int tasks = 0;
    Resources limits;
};

Resources larger(const Resources& a, const Resources& b) {
    return {std::max(a.time, b.time), std::max(a.memory, b.memory)};
}

/// What the tasks of two classes would reserve on top if they were one, in requests.
double cost_of_joining(const TaskClass& a, const TaskClass& b, const Resources& request) {
    const Resources both = larger(a.limits, b.limits);
    double cost = 0;
    for (const Resource resource : all_resources)
        for (const TaskClass* own : {&a, &b})
            cost += (resource == Resource::time ? numbers::longer_price : 1) * own->tasks *
                    (both[resource] - own->limits[resource]) / std::max(request[resource], 1.0);
    return cost;
}

/// Joins the cheapest pair until few enough classes are left, and no two have the same limits.
void join_classes(std::vector<TaskClass>& classes, const Resources& request, int most) {
    while (classes.size() > 1) {
        std::tuple<double, size_t, size_t> cheapest{std::numeric_limits<double>::infinity(), 0, 1};
        for (size_t a = 0; a < classes.size(); ++a)
            for (size_t b = a + 1; b < classes.size(); ++b)
                cheapest = std::min(cheapest, {cost_of_joining(classes[a], classes[b], request), a, b});
        const auto [cost, a, b] = cheapest;
        if (cost > 0 && std::ssize(classes) <= most) return;
        classes[a].groups.insert(classes[a].groups.end(), classes[b].groups.begin(), classes[b].groups.end());
        classes[a].tasks += classes[b].tasks;
        classes[a].limits = larger(classes[a].limits, classes[b].limits);
        classes.erase(classes.begin() + static_cast<std::ptrdiff_t>(b));
    }
}

} // namespace

Sizing size_tasks(const Model& model, const History& history, const Job& array, const SizingRules& rules) {
    const std::vector<LikeTasks>& groups = array.identity.groups;
    Job job = array;
    const auto size_group = [&](size_t group, int tasks, const Stake& staked) {
        job.identity = array.identity.in_group(group);
        job.array_size = std::max(tasks, 1);
        SizingRules own = rules;
        own.cuts_in_flight += array.array_size - job.array_size;
        // So that the classes together stake no more than one submission may.
        own.in_flight = own.in_flight + Stake{staked.core_seconds / numbers::largest_stake, staked.shown};
        Sizing sizing = size_job(model, history, job, own);
        for (const Resource resource : all_resources) sizing.choices[resource].group = group;
        return sizing;
    };
    std::vector<Sizing> alone;
    std::vector<TaskClass> classes;
    for (size_t group = 0; group < groups.size(); ++group) {
        const auto tasks = static_cast<int>(groups[group].tasks.size());
        classes.push_back({{group}, tasks, alone.emplace_back(size_group(group, tasks, {})).limits});
    }
    join_classes(classes, array.request, rules.has_classes ? numbers::most_classes : 1);

    const auto rank = [](const Choice& choice) { return std::tuple(choice.limit, choice.advised, choice.wanted); };
    Sizing sizing = *std::ranges::max_element(alone, {}, [&](const Sizing& own) { return rank(own.choices.memory); });
    sizing.choices.time = {};
    sizing.stake = {};
    sizing.cut = false;
    sizing.task_limits.resize(groups.size());
    // The budget for time goes first to the tasks that need most.
    std::ranges::stable_sort(classes, std::greater{}, [](const TaskClass& own) { return own.limits.time; });
    for (TaskClass& own : classes) {
        const size_t longest = std::ranges::max(own.groups, {}, [&](size_t i) { return rank(alone[i].choices.time); });
        const Sizing whole = size_group(longest, own.tasks, sizing.stake);
        own.limits.time = whole.limits.time;
        sizing.stake = sizing.stake + whole.stake;
        if (rank(whole.choices.time) > rank(sizing.choices.time)) sizing.choices.time = whole.choices.time;
        sizing.cut = sizing.cut || own.limits.time < array.request.time || own.limits.memory < array.request.memory;
        for (const size_t group : own.groups) sizing.task_limits[group] = own.limits;
    }
    sizing.limits.set(Resource::time, sizing.choices.time.limit);
    return sizing;
}

} // namespace sfit
