#pragma once

#include "policy/base/text.hpp"

namespace sfit {

/// Changes a home, and keeps a record from which every change can be taken back. Each is recorded
/// before it is made.
class Footprint {
public:
    /// The record's folder is made with the first change.
    explicit Footprint(std::string record_path);

    bool empty() const { return changes_.empty(); }

    /// For a folder that something else is about to make and fill.
    void expect_folder(const std::string& path);
    /// Makes the file if need be. A link to it, and its mode, are kept.
    void add_text(const std::string& path, const std::string& text, bool at_start);
    void add_link(const std::string& path, const std::string& target);

    /// Takes back the texts and links. Returns a line on each; what its owner has changed since is left.
    Words undo_edits();
    /// Removes the record, the folders that were made and are empty, and `state` whole if it was among them.
    Words undo_folders(const std::string& state);

    struct Change {
        enum Kind { folder, new_file, old_file, link };
        Kind kind = folder;
        std::string path;
        std::string text;
    };

private:
    void note_missing_folders(const std::string& path);
    void record(const Change& change);
    void save();

    std::string record_path_;
    std::vector<Change> changes_;
};

/// bash, zsh, fish or tcsh, from $SHELL; empty for any other.
std::string login_shell();

/// The file that the shell reads as it starts.
std::string startup_file(const std::string& shell);

/// Puts the wrapper before sbatch: as an alias, or with `by_link` on PATH, where scripts find it too.
void hook_shell(Footprint& footprint, const std::string& shell, bool by_link);

} // namespace sfit
