#include "agent/setup/footprint.hpp"

#include "common/os/error.hpp"
#include "common/os/files.hpp"
#include "common/os/programs.hpp"
#include "common/os/system.hpp"

namespace sfit {
namespace {

std::string folder_from(const char* name, const std::string& under_home) {
    if (std::string folder = variable_or_empty(name); folder.starts_with('/')) return folder;
    const std::string home = variable_or_empty("HOME");
    if (!home.starts_with('/')) throw Error("HOME is not set");
    return under_home.empty() ? home : path_in(home, under_home);
}

/// All four shells read the same between double quotes, as long as it has none of these characters.
std::string double_quoted(const std::string& path) {
    if (path.find_first_of("\"'`$\\!:\n") != std::string::npos)
        throw Error("the path {} has a character that cannot go into a shell's start-up file; use --hook none",
                    printable(path));
    return '"' + path + '"';
}

std::string path_line(const std::string& shell, const std::string& folder) {
    const char* form = shell == "fish"   ? "set -gx PATH {} $PATH\n"
                       : shell == "tcsh" ? "setenv PATH {}:\"$PATH\"\n"
                                         : "export PATH={}:\"$PATH\"\n";
    return fmt::format(fmt::runtime(form), double_quoted(folder));
}

} // namespace

std::string login_shell() {
    const std::string name = base_name(variable_or_empty("SHELL"));
    return name == "csh" ? "tcsh" : name == "bash" || name == "zsh" || name == "fish" || name == "tcsh" ? name : "";
}

std::string startup_file(const std::string& shell) {
    if (shell == "zsh") return folder_from("ZDOTDIR", "") + "/.zshrc";
    if (shell == "fish") return folder_from("XDG_CONFIG_HOME", ".config") + "/fish/conf.d/sfit.fish";
    const std::string home = folder_from("HOME", "");
    if (shell == "bash") return home + "/.bashrc";
    // A new .tcshrc would hide .cshrc.
    return home + (modified_at(home + "/.tcshrc") || !modified_at(home + "/.cshrc") ? "/.tcshrc" : "/.cshrc");
}

void hook_shell(Footprint& footprint, const std::string& shell, bool by_link) {
    const std::string programs = folder_of(own_executable());
    std::string text = "# Added by `sfit setup`; `sfit setup --undo` takes it out.\n";
    const Words found = programs_on_path("sfit");
    // A module may have put it on PATH for this session only, so the alias names its whole path.
    if (found.empty() || resolved_path(found[0]) != own_executable()) text += path_line(shell, programs);
    const std::string wrapper = programs + "/sfit-sbatch";
    if (by_link) {
        const std::string folder = folder_from("XDG_DATA_HOME", ".local/share") + "/sfit/bin";
        text += path_line(shell, folder);
        footprint.add_link(folder + "/sbatch", wrapper);
    } else {
        text +=
            fmt::format("alias sbatch{}'{}'\n", shell == "fish" || shell == "tcsh" ? " " : "=", double_quoted(wrapper));
    }
    footprint.add_text(startup_file(shell), text, false);
}

} // namespace sfit
