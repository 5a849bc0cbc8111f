#include "policy/studies/usage.hpp"

#include "policy/base/evidence.hpp"
#include "policy/history/similarity.hpp"
#include "policy/sizing/sizing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

namespace sfit {
namespace {

double quantile_of(std::vector<double> values, double share) {
    if (values.empty()) return 0;
    const auto rank = static_cast<std::ptrdiff_t>(std::ceil(share * static_cast<double>(values.size()))) - 1;
    std::nth_element(values.begin(), values.begin() + rank, values.end());
    return values[static_cast<size_t>(rank)];
}

/// Time is reserved on the job's cores; memory, for as long as it runs.
double reserved_hours(const Run& run, Resource resource, double amount) {
    return amount * (resource == Resource::time ? run.job.cpus : run.elapsed_seconds() / 1024) / 3600;
}

/// Unlike a forecast, a report shows what was recorded, however little it proves.
bool is_recorded(const Run& run, Resource resource) {
    return run.ending == Ending::completed && recorded_use(run, resource) > 0;
}

std::optional<double> busy_cores(const Run& run) {
    if (!is_recorded(run, Resource::time) || run.cpu_time <= Seconds(0)) return std::nullopt;
    return static_cast<double>(run.cpu_time.count()) / run.elapsed_seconds();
}

void count_job(Tally& tally, const Attempts& attempts) {
    const Run& first = *attempts.front();
    const Run& last = *attempts.back();
    const auto ran = [](const Run& run) { return reserved_hours(run, Resource::time, run.elapsed_seconds()); };
    ++tally.jobs;
    const auto telling = std::ranges::find_if(attempts, [](auto* run) { return run->ending != Ending::segment; });
    ++tally.first_endings[telling != attempts.end() ? (*telling)->ending : Ending::interrupted];
    const bool ran_out = std::ranges::any_of(attempts, [](auto* run) { return exhausted(run->ending).has_value(); });
    tally.rescued += ran_out && last.ending == Ending::completed ? 1 : 0;
    for (const Run* attempt : attempts) tally.core_hours += ran(*attempt);
    const bool killed = killed_by_cut(first);
    bool cut = false;
    for (const Resource resource : all_resources) {
        const double request = first.job.request[resource];
        const double change =
            first.attempt == 1 && first.granted[resource] > 0 && request > 0 ? first.granted[resource] - request : 0;
        cut = cut || change < 0;
        tally.saved[resource] +=
            reserved_hours(first, resource, killed ? -first.granted[resource] : std::max(-change, 0.0));
        tally.added[resource] += reserved_hours(first, resource, std::max(change, 0.0));
        if (!is_recorded(last, resource) || request <= 0) continue;
        tally.asked[resource] += reserved_hours(last, resource, request);
        tally.used[resource] += reserved_hours(last, resource, recorded_use(last, resource));
    }
    tally.cut += cut ? 1 : 0;
    tally.killed_by_cut += killed ? 1 : 0;
    tally.lost_to_cuts += killed ? ran(first) : 0;
    if (const auto busy = busy_cores(last)) {
        tally.cpu_hours_asked += ran(last);
        tally.cpu_hours_used += ran(last) * *busy / last.job.cpus;
    }
    tally.beyond_memory += peak_exceeds_limit(last) ? 1 : 0;
}

/// What the wrapper would give the family's next job, if it knew only the family's latest ones and cut time too.
Sizing next_sizing(const std::vector<const Attempts*>& jobs, const Model& model) {
    constexpr size_t latest = 50;
    std::vector<const Run*> runs;
    for (const Attempts* attempts : std::span(jobs).last(std::min(jobs.size(), latest)))
        runs.insert(runs.end(), attempts->begin(), attempts->end());
    std::ranges::stable_sort(runs, {}, &Run::ended);
    History history;
    for (const Run* run : runs) history.add(*run);
    Job next = jobs.back()->front()->job;
    next.submitted = runs.back()->ended;
    return size_job(model, history, next, {.mode = Mode::fit});
}

/// Zero until three runs have shown a need. A request that suits the job stays as its owner wrote it.
double suggested_limit(const std::vector<const Run*>& runs, const Sizing& sizing, Resource resource, double units) {
    constexpr std::ptrdiff_t fewest = 3;
    const auto is_telling = [&](const Run* run) {
        return evidence_of(*run, resource).kind() >= Evidence::Kind::killed;
    };
    const Choice& choice = sizing.choices[resource];
    if (std::ranges::count_if(runs, is_telling) < fewest || choice.wanted <= 0) return 0;
    const bool stays = choice.rationale == Rationale::fits || choice.rationale == Rationale::by_design;
    return stays ? std::ceil(choice.limit / units) : round_up_nicely(resource, choice.wanted / units);
}

Words suggest_header(const std::vector<const Run*>& runs, const Sizing& sizing) {
    const bool spread = std::ranges::any_of(runs, [](auto* run) { return run->nodes > 1; });
    Words options;
    if (const double memory = suggested_limit(runs, sizing, Resource::memory, spread ? runs.back()->job.cpus : 1);
        memory > 0)
        options.push_back(fmt::format("--mem{}={}", spread ? "-per-cpu" : "", format_memory_option({memory})));
    if (const double time = suggested_limit(runs, sizing, Resource::time, 1); time > 0)
        options.push_back("--time=" + format_duration(Seconds(std::llround(time))));
    std::vector<double> busy;
    for (const Run* run : runs)
        if (const auto cores = busy_cores(*run); cores && run->elapsed >= Minutes(1)) busy.push_back(*cores);
    const bool one_task = !spread && std::ranges::all_of(runs, [](auto* run) { return run->tasks == 1; });
    if (const double cpus = std::ceil(1.25 * quantile_of(busy, 0.95) - 0.25);
        one_task && busy.size() >= 3 && 2 * std::max(cpus, 1.0) <= runs.back()->job.cpus)
        options.push_back(fmt::format("--cpus-per-task={:.0f}", std::max(cpus, 1.0)));
    return options;
}

/// Sorts one user's jobs into families, as History::family_of() does for the jobs that a history holds.
class Families {
public:
    std::uint64_t key_of(const Identity& identity) {
        constexpr size_t most_compared = 20;
        const auto [known, is_new] = keys_.try_emplace(family_key(identity), family_key(identity));
        if (!is_new) return known->second;
        auto& namesakes = by_first_word_[shape_of(identity.name).clusters[0]];
        for (const Identity* other : std::span(namesakes).last(std::min(namesakes.size(), most_compared)))
            if (similarity(identity, *other) >= family_similarity) known->second = keys_.at(family_key(*other));
        namesakes.push_back(&identity);
        return known->second;
    }

private:
    std::map<std::uint64_t, std::uint64_t> keys_;
    std::map<std::uint16_t, std::vector<const Identity*>> by_first_word_;
};

/// With # for the numbers, and * for whatever else differs.
std::string common_name(const std::string& so_far, const std::string& name) {
    std::string a = mask_digits(so_far);
    const std::string b = mask_digits(name);
    if (a == b) return a;
    const auto start = std::ranges::mismatch(a, b);
    const auto end = std::mismatch(a.rbegin(), std::make_reverse_iterator(start.in1), b.rbegin(),
                                   std::make_reverse_iterator(start.in2));
    return std::string(a.begin(), start.in1) + '*' + std::string(end.first.base(), a.end());
}

FamilyUsage describe_family(const std::vector<const Attempts*>& jobs, const Model& model) {
    const Run& example = *jobs[0]->front();
    FamilyUsage family{example.user, example.job.identity.name};
    std::vector<const Run*> last_attempts;
    for (const Attempts* attempts : jobs) {
        count_job(family.tally, *attempts);
        last_attempts.push_back(attempts->back());
        const std::string& name = attempts->front()->job.identity.name;
        if (name != example.job.identity.name) family.name = common_name(family.name, name);
    }
    const auto usage = [&](const auto& requested, const auto& used) {
        std::vector<double> requests;
        std::vector<double> uses;
        for (const Attempts* attempts : jobs) {
            if (const double request = requested(*attempts->front()); request > 0) requests.push_back(request);
            if (const double use = used(*attempts->back()); use > 0) uses.push_back(use);
        }
        return Usage{quantile_of(requests, 0.5), quantile_of(uses, 0.5), quantile_of(uses, 1)};
    };
    for (const Resource resource : all_resources)
        family.usage[resource] =
            usage([&](const Run& run) { return run.job.request[resource]; },
                  [&](const Run& run) { return is_recorded(run, resource) ? recorded_use(run, resource) : 0; });
    family.cpus =
        usage([](const Run& run) { return run.job.cpus; }, [](const Run& run) { return busy_cores(run).value_or(0); });
    if (jobs.size() > 1) family.suggestion = suggest_header(last_attempts, next_sizing(jobs, model));
    return family;
}

} // namespace

std::int64_t Tally::ended(Ending ending) const { return first_endings.contains(ending) ? first_endings.at(ending) : 0; }

double round_up_nicely(Resource resource, double amount) {
    const bool is_time = resource == Resource::time;
    const double unit = is_time ? (amount > 80 * 3600 ? 86400 : amount > 50 * 60 ? 3600 : 60) : amount > 800 ? 1024 : 1;
    const double count = std::max(amount / unit, is_time || unit > 1 ? 1.0 : 100.0);
    const double decade = std::pow(10, std::floor(std::log10(count)));
    double nice = 10 * decade;
    for (const double step : {8.0, 6.0, 5.0, 4.0, 3.0, 2.5, 2.0, 1.5, 1.2, 1.0})
        if (step * decade >= count - 1e-9) nice = step * decade;
    return unit * (unit == 3600 ? nice : std::ceil(nice));
}

UsageReport summarise_usage(const std::vector<Run>& by_end, const Model& model) {
    UsageReport report{.from = Instant::max()};
    const auto jobs = attempts_by_job(by_end);
    for (const Run& run : by_end) {
        report.from = std::min(report.from, run.job.submitted);
        report.until = std::max(report.until, run.ended);
    }
    std::map<std::pair<std::string_view, std::uint64_t>, std::vector<const Attempts*>> families;
    std::map<std::string_view, Families> users;
    for (const Attempts& attempts : jobs) {
        count_job(report.total, attempts);
        families[{attempts[0]->user, users[attempts[0]->user].key_of(attempts[0]->job.identity)}].push_back(&attempts);
    }
    report.users = std::ssize(users);
    for (const auto& family : families) report.families.push_back(describe_family(family.second, model));
    std::ranges::stable_sort(report.families, std::greater{}, [](const auto& f) { return f.tally.core_hours; });
    return report;
}

} // namespace sfit
