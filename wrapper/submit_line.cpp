#include "wrapper/submit_line.hpp"

#include "common/os/files.hpp"
#include "wrapper/stand_aside.hpp"
#include "wrapper/submission.hpp"

namespace sfit {
namespace {

std::optional<std::string_view> wrapped_command(const std::optional<std::string>& batch_script) {
    std::string_view text = batch_script ? *batch_script : std::string_view();
    if (!take_prefix(text, "#!/bin/sh\n# This script was created by sbatch --wrap.\n\n")) return std::nullopt;
    return trim(text);
}

void add_words(Words& words, std::string_view text) {
    if (text.empty()) return;
    for (const auto word : split(text, ' ')) words.emplace_back(word);
}

} // namespace

std::optional<SubmitLine> read_submit_line(std::string_view line, const std::optional<std::string>& batch_script) {
    if (!contains(base_name(std::string(take_until(line, ' '))), "sbatch")) return std::nullopt;
    SubmitLine result;
    const auto command = wrapped_command(batch_script);
    const size_t option = line.find("--wrap");
    const size_t start =
        command && option != std::string_view::npos ? line.find(*command, option + 7) : std::string_view::npos;
    if (start != std::string_view::npos) {
        add_words(result.arguments, trim(line.substr(0, option)));
        result.arguments.push_back("--wrap=" + std::string(*command));
        line = trim(line.substr(start + command->size()));
    }
    add_words(result.arguments, line);
    const std::string lost = "accounting has lost the quotes of its command line";
    try {
        const CommandLine parsed = read_command_line(result.arguments);
        const bool wrap_may_go_on =
            parsed.find("wrap") && start == std::string_view::npos && parsed.parsed.options.back().name != "wrap";
        // `job.sh a b` and `job.sh "a b"` are recorded alike.
        if (parsed.operands.size() > 2 || holds(result.arguments, "") || wrap_may_go_on) result.doubt = lost;
    } catch (const StandAside&) {
        result.doubt = lost;
    }
    return result;
}

} // namespace sfit
