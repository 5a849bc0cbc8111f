"""The wrapper reads a submission as sbatch does, and answers as sbatch does."""
import json
import os
import random
import re

import pytest

from generator import generate
from harness import REPOSITORY, WRAPPER

CASES = [json.loads(line) for line in (REPOSITORY / "tests/data/sbatch-cases.jsonl").read_text().splitlines()]
FIELDS = ("time_minutes", "mem_per_node_mb", "mem_per_cpu_mb", "cpus_per_task", "job_name", "array")


def run_case(user, case, *command, env=None):
    if case["script"] is not None:
        user.write("job.sh", case["script"])
    # A pipe of the test's own would not be the account's to open as /dev/stdin.
    line = 'cat job.sh | "$@"' if case["stdin"] else '"$@"'
    return user.run("bash", "-c", line, "-", *command, *case["argv"], env=case["env"] | (env or {}))


def submit_case(user, case, program, env=None):
    result = run_case(user, case, program, "--hold", env=env)
    job = re.search(r"\d+", result.stdout)
    if job:
        user.jobs.append(job[0])
    return (result.returncode, re.sub(r"\d+", "N", result.stdout), result.stderr), job and job[0]


def stated(user, case):
    return json.loads(run_case(user, case, "sfit", "explain", "--json", "--").stdout)["stated"]


def as_slurm_sees(user, job):
    """Without what differs between any two jobs, or is the script's path."""
    own = ".*JobId(Set)?|Command|(Submit|Eligible|Accrue|LastSched)(Time|Eval)|Scheduler|AllocNode:Sid"
    fields = {key: value for key, value in user.show(job).items() if not re.fullmatch(own, key)}
    return fields | {log: re.sub(rf"(?<=[-_]){job}(?=[_.])", "N", fields[log]) for log in ("StdOut", "StdErr")}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_recorded_case_is_answered_as_by_sbatch(user, case):
    expected, plain = submit_case(user, case, "sbatch")
    assert (expected[0] == 0) == case["accepted"]
    assert submit_case(user, case, WRAPPER)[0] == expected
    # Opting in adds an option, which takes the wrapper down its other path.
    assert submit_case(user, case, WRAPPER, {"SFIT_RETRY": "1", "SLURM_JOB_ID": "1"})[0] == expected
    answer, measured = submit_case(user, case, WRAPPER, {"SFIT_MEASURE": "1", "SLURM_JOB_ID": "1"})
    assert answer == expected
    if plain:
        assert as_slurm_sees(user, measured) == as_slurm_sees(user, plain)
    if case["accepted"]:
        assert stated(user, case) == {field: case[field] for field in FIELDS}


def minutes(text):
    days, _, clock = text.rpartition("-")
    hours, mins, _ = clock.split(":")
    return int(days or 0) * 1440 + int(hours) * 60 + int(mins)


def mebibytes(text):
    return text and round(float(text.rstrip("MG")) * (1024 if text.endswith("G") else 1))


@pytest.mark.parametrize("seed", range(int(os.environ.get("GENERATED_SEEDS", 4))))
def test_generated_submissions_are_read_as_by_sbatch(user, seed):
    rng = random.Random(seed)
    accepted = 0
    for _ in range(100):
        case = generate(rng)
        expected, job = submit_case(user, case, "sbatch")
        assert submit_case(user, case, WRAPPER, {"SLURM_JOB_ID": "1"})[0] == expected, case
        if not job:
            continue
        accepted += 1
        ours = stated(user, case)
        assert ours is not None, case
        theirs = user.show(job)
        default_name = "wrap" if case["script"] is None else "sbatch" if case["stdin"] else "job.sh"
        default_memory = 100 if ours["mem_per_node_mb"] is None else None
        assert {
            "time": minutes(theirs["TimeLimit"]),
            "per_node": mebibytes(theirs.get("MinMemoryNode")),
            "per_cpu": mebibytes(theirs.get("MinMemoryCPU")),
            "cpus": int(theirs["CPUs/Task"]),
            "name": theirs["JobName"],
            "array": theirs.get("ArrayTaskId"),
        } == {
            "time": ours["time_minutes"] or {"short": 10, "long": 60}[theirs["Partition"]],
            "per_node": ours["mem_per_node_mb"],
            "per_cpu": ours["mem_per_cpu_mb"] or default_memory,
            "cpus": ours["cpus_per_task"] or 1,
            "name": ours["job_name"] or default_name,
            "array": ours["array"],
        }, case
    assert 30 <= accepted <= 90, "the generator should make both good and bad submissions"


def test_script_is_found_where_sbatch_finds_it(user):
    user.mkdir("elsewhere")
    user.mkdir("bin")
    user.script("true", "-t 2")
    user.script("true", "-t 3", file="elsewhere/job.sh")
    user.script("true", "-t 4", file="bin/tool.sh")
    env = {"PATH": f"{user.folder}/bin:{user.env['PATH']}"}
    for arguments in (["job.sh"], ["-D", "elsewhere", "job.sh"], ["-D", "elsewhere", "./job.sh"], ["tool.sh"]):
        job = user.submit("-H", *arguments, program="sbatch", env=env)
        assert user.explain(*arguments, env=env)["stated"]["time_minutes"] == minutes(user.show(job)["TimeLimit"])


def test_every_option_of_the_installed_sbatch_is_known(user):
    options = set(re.findall(r"--[a-z][a-z-]+", user.out("sbatch", "--help")))
    assert len(options) > 80
    for option in options:
        known_to_sbatch = "unrecognized" not in user.run("sbatch", option, "--version").stderr
        aside = json.loads(user.run("sfit", "explain", "--json", "--", option, "--quiet", "--wrap=true").stdout)[
            "stand_aside"
        ]
        assert not known_to_sbatch or not aside or aside["reason"] != "unknown_option", option
