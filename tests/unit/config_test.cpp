#include "common/config.hpp"
#include "tests/unit/support.hpp"

namespace sfit::test {
namespace {

Config configured(const std::string& toml) {
    Config config;
    apply_config_text(config, toml, "c.toml");
    return config;
}

} // namespace

TEST_CASE("a config reads the same with a byte-order mark and DOS line breaks") {
    const Config config = configured("\xef\xbb\xbfmode = \"fit\"\r\n[caps]\r\nattempts = 3\r\nboost = 2.5\r\n");
    CHECK((config.mode == Mode::fit && config.caps.attempts == 3 && config.caps.boost == 2.5));
}

TEST_CASE("a mistake in the config is named with its file, line and key") {
    CHECK_THROWS_WITH(configured("\nmode = \"bold\""), "c.toml:2: mode: expected advise, protect or fit");
    CHECK_THROWS_WITH(configured("[caps]\nattempts = 2.5"), "c.toml:2: caps.attempts: expected a whole number");
    CHECK_THROWS_WITH(configured("[caps]\nmode = 'fit'"), "c.toml:2: caps.mode: unknown key; did you mean mode?");
    CHECK_THROWS_WITH(configured("retry = 2026-01-01"), Contains("c.toml:1: retry: expected"));
    CHECK_THROWS_WITH(configured("\n\nmode = fit"), Contains("c.toml:3: mode = fit: "));
}

TEST_CASE("a mistake on an #SFIT line is named") {
    Config config;
    CHECK_THROWS_WITH(apply_directive(config, "retyr"), "retyr: unknown setting; did you mean retry?");
    CHECK_THROWS_WITH(apply_directive(config, "attempts=many"), "attempts=many: expected a number from 1 to 20");
}

TEST_CASE("the example config and the manual have every key") {
    std::string example;
    const std::string text = source_file("share/config.example.toml");
    for (std::string_view line : split(text, '\n'))
        (example += line.substr(line.starts_with("#") && !line.starts_with("# ") ? 1 : 0)) += '\n';
    CHECK_NOTHROW(configured(example));
    const std::string manual = source_file("man/sfit.toml.5.scd");
    for (const std::string& key : config_keys()) {
        const std::string leaf = key.substr(key.rfind('.') + 1);
        CHECK_THAT(example, Contains("\n" + leaf + " = "));
        CHECK_THAT(manual, Contains("\n*" + leaf + "*"));
    }
}

} // namespace sfit::test
