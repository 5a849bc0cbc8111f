#include "agent/migration/stand_ins.hpp"

#include "agent/retry/dependents.hpp"
#include "agent/store/watch_table.hpp"
#include "common/state/spool.hpp"

#include <algorithm>

namespace sfit {
namespace {

std::string stand_in_mark(TaskRef ref) { return fmt::format("{}.away{}", ref.watch->record.token, ref.task->number); }

void take_stand_in(Round& round, TaskRef ref, const std::string& job_id) {
    const int number = ref.task->number;
    ref.task->stand_in = number < 0 ? job_id : fmt::format("{}_{}", job_id, number);
    round.store.transact([&] {
        add_successor(round.store, ref.watch->record.token, job_id, round.cluster.now());
        round.save(ref);
    });
    publish_successors(round.store.paths(), *ref.watch);
}

void submit_stand_in(Round& round, TaskRef ref) {
    const SubmissionRecord& record = ref.watch->record;
    auto saved = load_saved_job(round.store.paths(), record.token);
    if (!saved) return;
    std::erase_if(saved->environment, [](const std::string& entry) { return entry.starts_with("SBATCH_"); });
    const std::string remark = fmt::format("job {} is on {}", ref.watch->id_of(*ref.task), ref.task->target);
    Words options{"--hold",   "--parsable",         "--job-name=sfit-away",
                  "--time=1", "--output=/dev/null", "--comment=" + marked_comment(remark, stand_in_mark(ref))};
    const Placement& place = record.placement;
    for (const auto& [name, value] : {std::pair{"partition", place.partitions},
                                      {"account", place.account},
                                      {"qos", place.qos},
                                      {"array", ref.task->number < 0 ? "" : std::to_string(ref.task->number)}})
        if (!value.empty()) options.push_back(fmt::format("--{}={}", name, value));
    ref.task->stand_in_sent = round.cluster.now();
    round.save(ref);
    const Reply reply = round.cluster.submit(
        {.sbatch = saved->sbatch, .script = "#!/bin/sh\nexit 1\n", .directory = "/", .environment = saved->environment},
        options);
    if (reply.kind == Reply::done) take_stand_in(round, ref, reply.text);
    if (reply.kind != Reply::refused) return;
    ref.task->stand_in_refused = true;
    round.save(ref);
    round.tell(ref,
               "a child that is submitted from now on may not wait for it: Slurm refused a stand-in: " + reply.text);
}

} // namespace

void post_stand_ins(Round& round) {
    constexpr std::string_view cancelled = "its stand-in was cancelled";
    for (const TaskRef ref : round.tasks_in(TaskState::away)) {
        Task& task = *ref.task;
        const std::string mark = comment_mark(stand_in_mark(ref));
        const auto own = round.queue.find(task.stand_in);
        const bool present = own != round.queue.end() && contains(own->second.comment, mark);
        if (present && own->second.state == "CANCELLED" && task.no_retry != cancelled) {
            task.no_retry = cancelled;
            round.store.transact([&] {
                withdraw(round.store, task, round.trips);
                round.save(ref);
                round.tell(ref, task.no_retry);
            });
        }
        if (task.stand_in_refused || (present && (!own->second.has_ended() || own->second.state == "CANCELLED")))
            continue;
        const auto unclaimed = std::find_if(round.queue.begin(), round.queue.end(), [&](const auto& entry) {
            return entry.second.pending() && contains(entry.second.comment, mark);
        });
        if (unclaimed != round.queue.end())
            take_stand_in(round, ref, std::string(array_id(unclaimed->first)));
        else
            submit_stand_in(round, ref);
    }
}

void withdraw(Store& store, const Task& task, std::list<Trip>& trips) {
    for (Trip& trip : trips) {
        if (trip.token != task.trip) continue;
        trip.withdrawn = true;
        trip.next_look = {};
        if (trip.leg == Leg::in_place) trip.remote_id = task.slurm_id;
        put_trip(store, trip);
    }
}

} // namespace sfit
