#include "agent/store/database.hpp"

#include "common/os/error.hpp"
#include "policy/base/text.hpp"

#include <sqlite3.h>
#include <sys/stat.h>

#include <utility>

namespace sfit {
namespace {

constexpr const char* advice_on_damage = "; move it away, and `sfit sync` will start a new history";

} // namespace

Query::Query(Query&& other) noexcept
    : database_(other.database_), statement_(std::exchange(other.statement_, nullptr)), parameter_(other.parameter_),
      column_(other.column_) {}

Query::~Query() { sqlite3_reset(statement_); }

bool Query::next() {
    column_ = 0;
    const int result = sqlite3_step(statement_);
    if (result != SQLITE_ROW && result != SQLITE_DONE) database_.fail();
    return result == SQLITE_ROW;
}

std::int64_t Query::integer() { return sqlite3_column_int64(statement_, column_++); }

double Query::real() { return sqlite3_column_double(statement_, column_++); }

std::string Query::text() {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column_));
    const auto size = static_cast<size_t>(sqlite3_column_bytes(statement_, column_++));
    return size == 0 ? std::string() : std::string(bytes, size);
}

void Query::bind(std::int64_t value) { sqlite3_bind_int64(statement_, ++parameter_, value); }

void Query::bind(double value) { sqlite3_bind_double(statement_, ++parameter_, value); }

void Query::bind(std::string_view value) {
    sqlite3_bind_text64(statement_, ++parameter_, value.empty() ? "" : value.data(), value.size(), SQLITE_TRANSIENT,
                        SQLITE_UTF8);
}

void Query::bind(Blob value) {
    sqlite3_bind_blob64(statement_, ++parameter_, value.bytes.data(), value.bytes.size(), SQLITE_TRANSIENT);
}

Database::Database(std::string path) : path_(std::move(path)) {
    constexpr int busy_milliseconds = 20000;
    if (sqlite3_open_v2(path_.c_str(), &handle_, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr) != SQLITE_OK) {
        const std::unique_ptr<sqlite3, int (*)(sqlite3*)> closer(handle_, sqlite3_close);
        fail();
    }
    sqlite3_busy_timeout(handle_, busy_milliseconds);
}

Database::~Database() {
    for (const auto& entry : statements_) sqlite3_finalize(entry.second);
    sqlite3_close(handle_);
}

void Database::execute_script(const std::string& sql) {
    if (sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) fail();
}

bool Database::in_transaction() const { return sqlite3_get_autocommit(handle_) == 0; }

void Database::require_whole_pages() {

    struct stat status {};
    if (stat(path_.c_str(), &status) == 0 && status.st_size % number("PRAGMA page_size") != 0)
        throw Error("{} is cut short{}", path_, advice_on_damage);
}

void Database::require_sound() {
    Query check = query("PRAGMA quick_check(1)");
    if (const std::string result = check.next() ? check.text() : ""; result != "ok")
        throw Error("{} is damaged: {}", path_, printable(result));
}

void Database::fail() const {
    const int code = sqlite3_errcode(handle_);
    const bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
    throw Error("{}: {}{}", path_, sqlite3_errmsg(handle_), damaged ? advice_on_damage : "");
}

sqlite3_stmt* Database::prepare(const char* sql) {
    sqlite3_stmt*& statement = statements_[sql];
    if (statement == nullptr && sqlite3_prepare_v2(handle_, sql, -1, &statement, nullptr) != SQLITE_OK) fail();
    return statement;
}

int Database::changes() const { return sqlite3_changes(handle_); }

} // namespace sfit
