"""`#SFIT measure`: the job cannot tell, and what the probe saw is used and shown."""
import json
import re
import shutil

import pytest

from harness import NO_AGENT, ROOT, WRAPPER, hog, wait_for

# What differs between any two jobs.
OWN = "SLURM_JOB_?ID|SLURM_TASK_PID|SLURM_ARRAY_JOB_ID|SLURM.*NODE.*|SLURM_TOPOLOGY.*|SLURM_JOB_.*_TIME"
ALL_BASH_SEES = f"""#!/bin/bash -u
#SBATCH -t 2

# a remark
printf '[%s]' "$@" "$#" "$-" "$LINENO" "$SHLVL" "${{0##*/}}" "$(stat -c %a "$0")"; echo
cat "$0" - | cksum
ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; trap -p; umask
tr '\\0' '\\n' </proc/$$/environ | grep -vE '^({OWN})=' | sort
exported_function
sleep 1 & wait; jobs; pgrep -cP $$
no-such-command 2>&1 | sed 's/.*slurm_script//'
exit 3
"""
PYTHON = f"""#!/usr/bin/env python3
# -*- coding: utf-8 -*-
#SBATCH -t 2
"Its own docstring, é."
from __future__ import annotations
import os, re, sys, time, traceback
print(__doc__, sys.argv[1:], repr(sys.stdin.read()), open(__file__).read())
print(sorted(item for item in os.environ.items() if not re.fullmatch("{OWN}", item[0])))
time.sleep(1)
try:
    os.wait()
except ChildProcessError as error:
    print([(frame.lineno, frame.line) for frame in traceback.extract_tb(error.__traceback__)])
sys.exit(4)
"""
TCSH = "#!/bin/tcsh -f\n#SBATCH -t 2\nforeach word ($argv:q)\n  echo $word:q\nend\nsleep 1 &\nwait\nexit 5\n"
TRAP = """#!/bin/bash
#SBATCH -t 1 --signal=B:USR1@59
trap 'echo warned; kill $!; exit 6' USR1
sleep 55 & wait
"""
ARGUMENTS = "'two words' '' '$HOME' --mem=1"
KINDS = {
    "bash": (ALL_BASH_SEES, f"sbatch job.sh {ARGUMENTS}", 3),
    "python": (PYTHON, f"sbatch --input=job.sh job.sh {ARGUMENTS}", 4),
    "tcsh": (TCSH, f"sbatch job.sh {ARGUMENTS} ", 5),
    "wrap": ("", "sbatch --wrap 'echo $SLURM_JOB_NAME $# $!; sleep 1 & wait; exit 7'", 7),
    "standard input": ("#!/bin/sh\necho $SLURM_JOB_NAME; cat; sleep 1; kill -TERM $$", "cat job.sh | sbatch", 1),
    "array": ("#!/bin/sh\nsleep 1; echo task $SLURM_ARRAY_TASK_ID of $SLURM_JOB_NAME\n", "sbatch -a 0-1 job.sh", 0),
    "steps": ("#!/bin/bash\nsrun sh -c 'echo step $SLURM_STEP_ID' & wait\nsrun sleep 1\n", "sbatch job.sh", 0),
    "trap": (TRAP, "sbatch job.sh", 6),
}


def measured_files(user):
    return sorted((user.state / "measured").glob("*"))


def run_to_end(user, line, env):
    """The exit status and the logs of a job."""
    start = "exported_function() { echo called; }; export -f exported_function; export 'PS1=$ ' BASH_ENV=start.sh\n"
    user.write("start.sh", "echo start-up file\n")
    result = user.shell(start + line.replace("sbatch", "sbatch --wait", 1), env=NO_AGENT | env)
    job = re.search(r"job (\d+)", result.stdout)[1]
    logs = [path.read_text() for path in sorted(user.folder.glob(f"slurm-{job}[._]*"))]
    # tcsh prints a background process's id, and Slurm may complain of a script that has just ended.
    noise = r"(?m)^(\[1\] +\d+|slurmstepd.*No such process)\n"
    return result.returncode, result.stderr, [re.sub(noise, "", log) for log in logs]


@pytest.mark.parametrize("kind", KINDS)
def test_job_gives_the_same_log_and_status_with_the_probe(user, kind):
    script, line, status = KINDS[kind]
    user.write("job.sh", script)
    without = run_to_end(user, line, {})
    assert without[0] == status and all(without[2]) and measured_files(user) == []
    user.configure("measure = true")
    assert run_to_end(user, line, {}) == without
    assert len(measured_files(user)) == len(without[2])
    assert user.read("job.sh") == script


@pytest.mark.parametrize("fault", ["missing", "hangs", "cannot write", "script is read-only"])
def test_job_runs_as_usual_whatever_becomes_of_the_probe(user, fault):
    programs = user.mkdir("bin")
    for name in "sfit", "sfit-sbatch", "sfit-probe":
        shutil.copy(ROOT / "sfit/bin" / name, programs)
    script = user.script('echo "$1"; sleep 3 & wait; exit 3', sfit="measure")
    job = user.submit("--hold", script, "a b", program=programs / "sfit-sbatch", env=NO_AGENT)
    (programs / "sfit-probe").unlink()
    if fault == "hangs":
        user.write("bin/sfit-probe", "#!/bin/sh\nwhile kill -0 $2; do sleep 5; done\n", 0o755)
    elif fault == "cannot write":
        shutil.copy(ROOT / "sfit/bin/sfit-probe", programs)
        user.write("home/testbed/measured", "")
    elif fault == "script is read-only":
        # Run by hand from a file that is not its user's, as in a spool folder that is mounted read-only.
        (user.folder / "copy").write_text(user.out("scontrol", "write", "batch_script", job, "-"))
        (user.folder / "copy").chmod(0o555)
        result = user.run("./copy", "a b")
        assert (result.returncode, result.stdout, result.stderr) == (3, "a b\n", "")
    user.out("scontrol", "release", job)
    user.wait_for_state(job, "FAILED")
    assert (user.show(job)["ExitCode"], user.read(f"slurm-{job}.out")) == ("3:0", "a b\n")
    wait_for(lambda: "the probe wrote nothing" in " ".join(user.why(job).split()), lambda: user.why(job), 30)


def test_first_job_is_measured_though_it_ends_before_it_is_recorded(user):
    home = user.folder / "new/home"
    script = user.script("sleep 1", sfit="measure")
    user.run(WRAPPER, "--wait", "--quiet", script, env=NO_AGENT | {"SFIT_HOME": str(home)}, check=True)
    assert len(list(home.glob("testbed/measured/*"))) == 1


def test_job_that_would_notice_is_not_measured_and_says_so(user):
    user.script("scontrol show job $SLURM_JOB_ID | grep Command=", "--hold", sfit="measure")
    assert user.on_terminal(WRAPPER, "job.sh") == "sfit: it is not measured: it asks Slurm for its own script\n"
    assert user.out("scontrol", "write", "batch_script", user.jobs[0], "-") == user.read("job.sh")


def test_site_that_refuses_the_probe_gets_the_users_script(user):
    user.shim("sbatch", 'grep -q sfit-probe "${@: -1}" && { echo "only plain scripts" >&2; exit 1; }; exec $real "$@"')
    result = user.run(WRAPPER, "--parsable", user.script("true", "--hold", sfit="measure"), check=True)
    user.jobs += user.queued()
    assert (result.stdout.split(), result.stderr) == (user.jobs, "")
    assert user.out("scontrol", "write", "batch_script", user.jobs[0], "-") == user.read("job.sh")


def test_curve_does_not_fall_when_the_script_ends(user):
    user.run(WRAPPER, "--wait", user.script(f"exec {hog(60, 12.5)}", "--mem=100", sfit="measure"), check=True)
    wait_for(lambda: re.search(r"[▅▆] 6\dM of 100M", user.why(user.name)), lambda: user.why(user.name), 30)


def test_job_that_ends_at_once_has_no_curve(user):
    user.run(WRAPPER, "--wait", user.script("exit 2", sfit="measure"))
    story = wait_for(lambda: "failed" in (text := user.why(user.name)) and text, "the job's end")
    assert " in 0 s" not in story and "probe" not in story


def test_steps_are_measured_and_shown(user):
    job = user.submit(user.script(f"sleep 3; srun {hog(120, 8)}", "--mem=400 -t 2", sfit="measure"))
    line = r"▁[▁▂]*▃+▁* 1[23]\dM of 400M in \d+ s"
    wait_for(lambda: re.search(line, user.why(job)), "the curve of the running job")
    user.wait_for_state(job, "COMPLETED")

    def family():
        rows = json.loads(user.out("sfit", "report", "--json"))["families"]
        return next((row for row in rows if row["family"] == user.name), None)

    row = wait_for(family, "the job's end")
    assert (row["memory_true_uses"], row["memory_upper_bounds"]) == (1, 0) and 120 <= row["used_memory_mb"] < 140
    assert re.search(line, user.why(job))
    user.out("sfit", "report", "--html", "page.html")
    assert re.search(f"Memory over the run.*<h2>{user.name}</h2><p>Job {job} completed", user.read("page.html"))


# It takes a minute to pass 100M, since the probe samples seldom among the processes of all the other tests.
CLIMB = "perl -e 'for (1 .. 80) { vec($x[$_], 2 << 20, 8) = 1; select(undef, undef, undef, 1.2) }'"


@pytest.mark.slow
@pytest.mark.parametrize("site", [""], indirect=True)  # where no other test's jobs come into the history
def test_retry_after_a_steady_climb_gets_more_than_after_a_step(site):
    def rescued(body, name):
        job = site.submit("-J", name, site.script(body, "--mem=100 -t 10", sfit="retry measure", file=f"{name}.sh"))
        assert site.outcome(job)["state"] == "completed"
        return int(site.attempts(job, "ReqMem")[1][:-1]), site.why(job)

    after_step, story = rescued(f"sleep 9; {hog(120)}", "load")
    assert "climbing" not in story
    # That job's need is now in the history, and says nothing of this one's.
    after_climb, story = rescued(f"if ((SLURM_RESTART_COUNT)); then sleep 8; else {CLIMB}; fi", "simulate")
    assert after_step <= 4 * 130 and after_climb >= 8 * 100, story
    assert "since its memory was still climbing" in " ".join(story.split())
    assert re.search(r"attempt 1: ▁.*[▅▆▇█]▁* \d+M of 100M.*\n  attempt 2: ▁", story)


@pytest.mark.slow
def test_retry_by_hand_says_that_it_follows_a_climb(user):
    job = user.submit(user.script(f"((SLURM_RESTART_COUNT)) || {CLIMB}", "--mem=100 -t 10", sfit="measure"))
    user.wait_for_state(job, "FAILED")
    user.out("sfit", "retry", job)
    assert "since its memory was still climbing" in " ".join(user.why(job).split())


@pytest.mark.parametrize("wrapped", [False, True])
def test_retry_that_is_a_new_job_is_measured_too(forgetful, wrapped):
    user = forgetful
    user.configure("measure = true")
    call = ["--mem=50", "-J", user.name, "--wrap", hog(70)] if wrapped else [user.script(hog(70), "--mem=50")]
    job = user.submit(*call)
    wait_for(lambda: user.run("scontrol", "show", "job", job).returncode != 0, "the controller to forget the job")
    assert "changed" not in user.out("sfit", "retry", job)
    assert user.outcome(job)["state"] == "completed"
    assert len(measured_files(user)) == 2 and "attempt 2: " in user.why(job)
