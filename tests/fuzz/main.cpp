// libFuzzer's entry points. FUZZ_SUBJECT names the parser, and its seeds are written to the folder FUZZ_CORPUS.
#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"
#include "tests/fuzz/subjects.hpp"

namespace {

const sfit::test::Subject& chosen_subject() {
    for (const auto& subject : sfit::test::subjects())
        if (sfit::variable_or_empty("FUZZ_SUBJECT") == subject.name) return subject;
    throw sfit::Error("FUZZ_SUBJECT names no subject");
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
    const std::string corpus = sfit::variable_or_empty("FUZZ_CORPUS");
    for (const std::string& seed : corpus.empty() ? sfit::Words{} : chosen_subject().seeds())
        sfit::replace_file(fmt::format("{}/seed-{:x}", corpus, sfit::fingerprint(seed)), seed);
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
    static const auto& subject = chosen_subject();
    subject.try_input({data, size});
    return 0;
}
// NOLINTEND(readability-identifier-naming)
