#include "policy/slurm/dependency.hpp"

#include "policy/base/text.hpp"
#include "policy/slurm/task_set.hpp"

namespace sfit {
namespace {

/// Splits at commas and question marks outside brackets.
std::vector<std::string_view> clauses_of(std::string_view text) {
    std::vector<std::string_view> clauses;
    bool bracketed = false;
    size_t start = 0;
    for (size_t i = 0; i <= text.size(); ++i) {
        if (i < text.size() && (text[i] == '[' || text[i] == ']')) bracketed = text[i] == '[';
        if (i < text.size() && (bracketed || (text[i] != ',' && text[i] != '?'))) continue;
        if (i > start) clauses.push_back(text.substr(start, i - start));
        start = i + 1;
    }
    return clauses;
}

/// Ranges are spelled out while `room` lasts; one that is not stands for its whole array.
Words jobs_of(std::string_view job, std::int64_t& room) {
    if (job.ends_with("_*")) job.remove_suffix(2);
    const size_t bracket = job.find("_[");
    const auto indices =
        bracket == std::string_view::npos || room < 0 ? std::nullopt : parse_task_set(job.substr(bracket + 1));
    if (indices) room -= std::ssize(*indices);
    if (!indices || room < 0) return {std::string(job)};
    Words jobs;
    for (const int index : *indices) jobs.push_back(std::string(job.substr(0, bracket + 1)) + std::to_string(index));
    return jobs;
}

} // namespace

Dependency parse_dependency(std::string_view text) {
    Dependency dependency{.any_of = contains(text, "?")};
    if (text == "(null)") return dependency;
    std::int64_t room = 100'000;
    for (std::string_view clause : clauses_of(text)) {
        const bool failed = clause.ends_with("(failed)");
        clause = clause.substr(0, clause.find('('));
        // A bare id is Slurm's old way to write afterany.
        const std::string type =
            !clause.empty() && is_digit(clause[0]) ? "afterany" : lower_case(take_until(clause, ':'));
        for (const auto item : split(clause, ':'))
            for (auto& job : jobs_of(item, room)) dependency.terms.push_back({type, std::move(job), failed});
    }
    return dependency;
}

std::string format_dependency(const Dependency& dependency) {
    Words terms;
    for (const auto& term : dependency.terms)
        terms.push_back(term.job.empty() ? term.type : term.type + ":" + term.job);
    return join(terms, dependency.any_of ? "?" : ",");
}

} // namespace sfit
