"""From installed to protected and back, and the doctor."""
import json
import os
import re

import pytest

from harness import ROOT, WRAPPER


@pytest.fixture
def newcomer(user):
    """Without SFIT_HOME, so that all goes where it would in a real home."""
    del user.env["SFIT_HOME"]
    user.env |= {"HOME": str(user.mkdir("my home")), "SHELL": "/bin/bash"}
    return user


def contents(account):
    def entry(path):
        return path.lstat().st_mode, os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    return {path: entry(path) for path in (account.folder / "my home").rglob("*")}


@pytest.mark.parametrize("hook", ["alias", "link"])
@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "tcsh"])
def test_setup_puts_the_wrapper_before_sbatch_and_undo_leaves_the_home_as_it_was(newcomer, shell, hook):
    newcomer.write("my home/dotfile", "# without a last line break", 0o640)
    newcomer.shell("cd; ln -s dotfile .bashrc; echo '# mine' >.cshrc")
    before = contents(newcomer)
    for _ in range(2):
        newcomer.out("sfit", "setup", "--yes", "--mode", "fit", "--hook", hook, env={"SHELL": f"/usr/bin/{shell}"})

    elsewhere = {"XDG_DATA_HOME": str(newcomer.home), "XDG_CACHE_HOME": str(newcomer.home), "SFIT_NOTES": "always"}
    fish = ["fish", "--no-config", "-c", "source ~/.config/fish/conf.d/sfit.fish; eval $argv"]
    command = fish if shell == "fish" else [shell, "-c" if shell == "tcsh" else "-ic"]
    shown = newcomer.run(*command, "sbatch --test-only --wrap true", env=elsewhere | {"SFIT_SBATCH": "/bin/echo"})
    assert shown.stdout.endswith("--test-only --wrap true\n"), shown
    assert 'mode = "fit"' in newcomer.read("my home/.config/sfit/config.toml")

    newcomer.out("sfit", "setup", "--undo")
    assert contents(newcomer) == before


def test_setup_asks_on_a_terminal_and_keeps_what_the_user_writes(newcomer):
    assert "--yes" in newcomer.run("sfit", "setup").stderr and not contents(newcomer)
    newcomer.shell("mkdir -p ~/.config/sfit; printf '[caps]\\nattempts = 3\\n' >~/.config/sfit/config.toml")
    rows = "".join(f"{i}|old|COMPLETED|{i}0000|{i}0000|600|600|1|4000M|100M\n" for i in range(100000, 100040))
    header = "JobID|JobName|State|Submit|Start|ElapsedRaw|TimelimitRaw|NCPUS|ReqMem|MaxRSS\n"
    newcomer.out("sfit", "import", "-", stdin=header + rows)
    shown = newcomer.in_terminal("sfit", "setup", typed="what\nf\ny\n\n", env={"NO_COLOR": "1"})
    assert re.search(r"\nadvise +0 of \d+ +0.0% +0.0% +0.0%\nprotect .*\nfit ", shown), shown
    assert "--requeue" in newcomer.explain("--wrap", "true")["added_options"]

    newcomer.shell("echo 'alias l=ls' >>~/.bashrc")
    newcomer.out("sfit", "setup", "--undo")
    assert newcomer.read("my home/.bashrc") == "alias l=ls\n"
    assert newcomer.read("my home/.config/sfit/config.toml") == "[caps]\nattempts = 3\n"
    assert (newcomer.folder / "my home/.local/state/sfit/testbed/history.sqlite").exists()


def test_undo_keeps_the_record_of_jobs_submitted_since(newcomer):
    newcomer.out("sfit", "setup", "--yes")
    newcomer.write("my home/.local/state/sfit/testbed/last-sync", "")
    job = newcomer.submit("-H", "--wrap", "true")
    assert "kept" in newcomer.out("sfit", "setup", "--undo") and "submitted" in newcomer.why(job)


def troubles(account, **options):
    result = account.run("sfit", "doctor", "--json", **options)
    found = {check["subject"]: check for check in json.loads(result.stdout)["checks"] if check["level"] != "ok"}
    assert all(check["remedy"] for check in found.values())
    assert result.returncode == any(check["level"] == "fault" for check in found.values())
    return found


def test_doctor_finds_each_fault_and_counts_why_the_wrapper_stood_aside(user):
    assert list(troubles(user)) == ["history"] and not user.state.exists()
    user.teach()
    assert not troubles(user)
    for _ in range(2):
        user.submit("-H", "-J", "nf-ALIGN_(1)", "--wrap", "true")
    assert re.search(r"\b2  a workflow manager", user.out("sfit", "doctor"))

    user.submit("-H", user.script("true", retry=True), env={"SLURM_JOB_ID": "1"})
    assert list(troubles(user)) == ["agent"]
    assert "sbatch" in troubles(user, env={"PATH": str(ROOT / "sfit/bin"), "SFIT_SBATCH": WRAPPER})
    user.shim("sacct", "echo no database >&2; exit 1")
    assert "no database" in troubles(user)["accounting"]["text"]
    user.write("home/testbed/history.sqlite", "not a database, but long enough to be taken for one", 0o600)
    assert "move it away" in troubles(user)["history"]["remedy"]
    user.state.chmod(0o777)
    assert "chmod" in troubles(user)["state folder"]["text"]
    user.configure("mode = 3")
    assert "config.toml:1" in troubles(user)["settings"]["text"]


def test_fail_first_nices_all_but_the_likely_failures(user):
    user.teach(state="FAILED", count=20)
    failing = user.script("true", "-H")
    user.configure("fail_first = true")
    assert user.show(user.submit(failing))["Nice"] == "0"
    sound = user.sibling()
    sound.teach(count=20)
    script = sound.script("true", "-H")
    assert sound.show(sound.submit(script))["Nice"] == "0"
    sound.configure("fail_first = true")
    assert sound.show(sound.submit(script))["Nice"] == "100"
    assert sound.show(sound.submit("--nice=7", script))["Nice"] == "7"
