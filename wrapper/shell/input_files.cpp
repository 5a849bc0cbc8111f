#include "wrapper/shell/input_files.hpp"

#include "common/os/files.hpp"
#include "wrapper/shell/shell_script.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>

#include <deque>
#include <locale>
#include <memory>

namespace sfit {
namespace {

constexpr size_t most_entries = 20000; ///< of one folder, and under one that is an input
constexpr off_t largest_sheet = 1 << 20;

/// As for a shell, one that is not installed is C.
std::locale collation_of(const std::string& name) {
    try {
        return {std::locale::classic(), name, std::locale::collate};
    } catch (const std::runtime_error&) {
        return std::locale::classic();
    }
}

/// Some file systems mark every file as executable, so the mark counts only where the name has no extension.
bool is_program_file(const std::string& path, const struct stat& status) {
    return is_code_file(path) || ((status.st_mode & S_IXUSR) != 0 && !contains(base_name(path), "."));
}

} // namespace

std::string normal_path(const std::string& directory, const std::string& path) {
    const std::string whole = path_in(directory, path);
    std::string normal;
    for (const std::string_view part : split(whole, '/')) {
        if (part == "..")
            normal.erase(std::min(normal.rfind('/'), normal.size()));
        else if (!part.empty() && part != ".")
            (normal += '/') += part;
    }
    return normal;
}

void InputFiles::note_written(const struct stat& status) {
    if (status.st_size == 0) note_missing();
    last_written_ = std::max(last_written_, Instant(Seconds(status.st_mtime)));
}

const Words& InputFiles::entries_of(const std::string& folder) {
    const auto [known, is_new] = entries_.try_emplace(folder);
    Words& names = known->second;
    if (!is_new || !look()) return names;
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
    while (const dirent* entry = listing && names.size() <= most_entries ? readdir(listing.get()) : nullptr)
        if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
    if (names.size() > most_entries) give_up();
    std::ranges::sort(names);
    return names;
}

Words InputFiles::with_prefix(const std::string& prefix) {
    if (!look() || modified_at(prefix)) return {};
    const std::string folder = folder_of(prefix);
    const std::string start = base_name(prefix) + '.';
    const Words& names = entries_of(folder);
    Words paths;
    for (auto name = std::ranges::lower_bound(names, start); name != names.end() && name->starts_with(start); ++name)
        paths.push_back(path_in(folder, *name));
    return paths;
}

const Words& InputFiles::settings_in(const std::string& path) {
    const auto [known, is_new] = settings_.try_emplace(path);
    if (!is_new || lines_of(path).empty()) return known->second;
    for (const ShellCommand& command : read_shell_script(texts_.at(path).first).commands)
        if (command.words.empty())
            known->second.insert(known->second.end(), command.assignments.begin(), command.assignments.end());
    return known->second;
}

bool InputFiles::is_sheet(const std::string& path) const {
    const auto known = texts_.find(path);
    return known != texts_.end() && !known->second.second.empty();
}

double InputFiles::size_of(const std::string& path, const std::function<bool(const std::string&)>& is_left_out) {
    const auto [known, is_new] = sizes_.try_emplace(path);
    if (!is_new || !look()) return known->second;
    size_t walked = 0;
    for (std::deque<std::string> ahead{path}; !ahead.empty() && !is_partial_; ahead.pop_front()) {
        const std::string& next = ahead.front();
        struct stat status {};
        if (is_left_out(next) || stat(next.c_str(), &status) != 0) continue;
        if (S_ISREG(status.st_mode) && !is_program_file(next, status)) {
            known->second += static_cast<double>(status.st_size);
            note_written(status);
        }
        // A link to a folder may lead in a circle.
        if (!S_ISDIR(status.st_mode) ||
            (next != path && (lstat(next.c_str(), &status) != 0 || !S_ISDIR(status.st_mode))))
            continue;
        for (const std::string& name : entries_of(next)) ahead.push_back(path_in(next, name));
        if ((walked += entries_of(next).size()) > most_entries) give_up();
    }
    return known->second;
}

const Words& InputFiles::matches(const std::string& directory, const std::string& pattern, const std::string& locale) {
    const auto [known, is_new] = matches_.try_emplace({directory, pattern, locale});
    if (!is_new || !look()) return known->second;
    Words found{""}; // each ends in a slash, unless it is empty
    for (const std::string_view piece : split(pattern, '/')) {
        const std::string part(piece);
        Words longer;
        for (const std::string& start : found) {
            if (part.find_first_of("*?[") == std::string::npos) {
                longer.push_back(start + part + '/');
                continue;
            }
            for (const std::string& name : entries_of(normal_path(directory, start) + '/'))
                if (fnmatch(part.c_str(), name.c_str(), 0) == 0) longer.push_back(start + name + '/');
        }
        if (longer.size() > most_entries) give_up();
        found = is_partial_ ? Words{} : std::move(longer);
    }
    for (std::string& path : found) path.pop_back();
    if (base_name(pattern).find_first_of("*?[") == std::string::npos)
        std::erase_if(found, [&](const std::string& path) { return !modified_at(path_in(directory, path)); });
    std::ranges::sort(found, collation_of(locale));
    return known->second = std::move(found);
}

const Lines& InputFiles::lines_of(const std::string& path) {
    const auto [known, is_new] = texts_.try_emplace(path);
    auto& [text, lines] = known->second;
    struct stat status {};
    if (!is_new || !look()) return lines;
    const bool is_file = stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
    note_written(status);
    if (!is_file || status.st_size > largest_sheet) return lines;
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    try {
        if (file) text = read_up_to(file.get(), largest_sheet);
    } catch (const std::exception&) {
        // The job may be able to read what this node cannot.
    }
    for (std::string_view rest = text; !rest.empty();) lines.push_back(take_until(rest, '\n'));
    return lines;
}

} // namespace sfit
