#include "agent/targets/downloads.hpp"

#include "agent/targets/target.hpp"
#include "common/os/files.hpp"
#include "common/os/system.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace sfit {
namespace {

namespace fs = std::filesystem;

bool is_plain_file(const std::string& path) {
    std::error_code ignored;
    return fs::is_regular_file(fs::symlink_status(path, ignored));
}

void replace_with(const std::string& destination, const Words& parts) {
    const std::string draft = fmt::format("{}/.sfit-{}", folder_of(destination), random_token());
    std::ofstream stream(draft, std::ios::binary);
    for (const std::string& part : parts)
        if (is_plain_file(part) && fs::file_size(part) > 0) stream << std::ifstream(part, std::ios::binary).rdbuf();
    stream.close();
    if (stream && std::rename(draft.c_str(), destination.c_str()) == 0) return;
    const std::string cause = last_error();
    remove_file(draft);
    throw Error("cannot write {}: {}", printable(destination), cause);
}

} // namespace

DownloadFolder::DownloadFolder(std::string directory, const std::string& token)
    : directory_(std::move(directory)), root_(fmt::format("{}/{}-{}", directory_, control::folder, token)) {}

void DownloadFolder::prepare() const {
    make_folder(files());
    make_folder(scratch());
}

void DownloadFolder::clear() const {
    std::error_code ignored;
    fs::remove_all(root_, ignored);
}

std::optional<std::string> DownloadFolder::control_line(const char* name) const {
    std::ifstream stream(path_in(files(), name));
    std::array<char, 100> line{};
    if (!stream.getline(line.data(), line.size())) return std::nullopt;
    return line.data();
}

Words DownloadFolder::logs() const {
    Words paths{path_in(files(), control::output)};
    if (std::string errors = path_in(files(), control::errors); is_plain_file(errors))
        paths.push_back(std::move(errors));
    return paths;
}

void DownloadFolder::deliver_logs(const Words& destinations, bool append) const {
    const Words sources = logs();
    for (size_t i = 0; i < std::min(sources.size(), destinations.size()); ++i) {
        const std::string destination = resolved_path(destinations[i]);
        const bool special = modified_at(destination) && !is_regular_file(destination);
        if (special || !is_plain_file(sources[i])) continue;
        fs::create_directories(folder_of(destination));
        replace_with(destination, {append ? destination : "", sources[i]});
    }
}

void DownloadFolder::require_way_to(const std::string& path) const {
    const std::string home = path_in(resolved_path(directory_), "");
    std::string obstacle = fs::is_directory(fs::symlink_status(path_in(directory_, path))) ? path : "";
    for (std::string folder = folder_of(path); folder != "."; folder = folder_of(folder)) {
        const std::string full = path_in(directory_, folder);
        if (fs::exists(fs::symlink_status(full)) &&
            (!fs::is_directory(full) || !path_in(resolved_path(full), "").starts_with(home)))
            obstacle = folder;
    }
    if (!obstacle.empty())
        throw Rejected("{} is in the way, or leads out of the job's directory; the results are in {}",
                       printable(obstacle), printable(files()));
}

DownloadFolder::Delivery DownloadFolder::deliver_outputs(const Words& patterns) const {
    Delivery delivery{.unmatched = patterns};
    Words paths;
    for (const auto& entry : fs::recursive_directory_iterator(files())) {
        std::string path = entry.path().string().substr(files().size() + 1);
        const auto names_it = [&](const std::string& pattern) { return matches_output(pattern, path); };
        if (!is_plain_file(entry.path()) || std::ranges::none_of(patterns, names_it)) continue;
        std::erase_if(delivery.unmatched, names_it);
        require_way_to(path);
        paths.push_back(std::move(path));
    }
    for (const std::string& path : paths) {
        fs::create_directories(folder_of(path_in(directory_, path)));
        fs::rename(path_in(files(), path), path_in(directory_, path));
    }
    delivery.files = std::ssize(paths);
    return delivery;
}

} // namespace sfit
