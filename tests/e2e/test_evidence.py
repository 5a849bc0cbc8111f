"""What a run's memory figures prove, as each command shows it."""
import json
import re
import sqlite3
import subprocess
import time

import pytest

from harness import REPOSITORY, give_away, hog, wait_for

HEADER = "JobID|JobName|State|Submit|Start|Elapsed|Timelimit|ReqMem|NCPUS|NTasks|MaxRSS\n"


def log_of(user, steps, header=HEADER):
    """Eight completed runs with 8000M, whose steps have these names and last cells."""
    rows = []
    for run in range(8):
        start = int(time.time()) - 3600 * (8 - run)
        times = f"COMPLETED|{start}|{start}|00:05:00"
        rows.append(f"{run + 1}|{user.name}|{times}|00:08:00|8000M|8" + "|" * (header.count("|") - 8))
        rows += [f"{run + 1}.{name}||{times}|||8|{cells}" for name, cells in steps.items()]
    return user.write("log", header + "\n".join(rows))


def fitted_memory(user, *arguments):
    plan = user.explain("-J", user.name, "-c8", "-t8", "--mem=8000", *arguments, env={"SFIT_MODE": "fit"})
    return plan["adjusted"]["mem_per_node_mb"]


def test_killed_step_in_a_completed_job_is_told_and_raises_the_next_job(user):
    job = user.submit(user.script(f"srun {hog(150)}; echo finished >> runs", "--mem=100M -t 5", retry=True))
    assert (user.outcome(job)["state"], user.read("runs")) == ("completed", "finished\n")
    assert "killed for lack of memory" in user.out("sfit", "status")
    families = json.loads(user.out("sfit", "report", "--json"))["families"]
    assert [family["out_of_memory"] for family in families if family["family"] == user.name] == [1]
    assert user.explain("job.sh")["adjusted"]["mem_per_node_mb"] >= 200


def test_log_without_task_counts_earns_a_warning_and_no_cut(user):
    log = log_of(user, {"batch": "12M", "0": "850M"}, HEADER.replace("NTasks|", ""))
    assert "lacks NTasks" in user.run("sfit", "import", log).stderr
    assert fitted_memory(user, "--wrap=srun solver") == 8000


@pytest.mark.parametrize(
    "command",
    [
        "printf '%s\\n' %MEM=6GB | g16",
        "printf '%s\\n' '%maxcore 768' > a.inp; orca a.inp",
        "samtools sort -@ 8 -m 768M -o b.bam a.bam",
        "spades.py --memory 6 -o out",
        "spark-submit --driver-memory=6g a.py",
    ],
)
def test_job_is_not_cut_below_a_size_that_its_command_states(user, command):
    user.out("sfit", "import", log_of(user, {"batch": "1|500M"}))
    assert fitted_memory(user, "--wrap=solver") < 6144 <= fitted_memory(user, f"--wrap={command}")


def test_completed_job_that_shows_more_than_its_limit_is_not_blamed(user):
    log = log_of(user, {"batch": "1|12000M"})
    user.out("sfit", "import", "--no-page-cache", log)
    assert fitted_memory(user, "--wrap=solver") == 8000

    def suggested(*flags):
        header = json.loads(user.out("sfit", "report", log, "--json", *flags))["families"][0]["suggested_header"]
        size = re.search(r"--mem=(\d+)([MG])", header)
        return int(size[1]) * (1024 if size[2] == "G" else 1) if size else 8000

    assert suggested() <= 8000 < 12000 < suggested("--soft-limits")


def test_limit_that_a_released_history_ratcheted_comes_back(user):
    subprocess.run(["tar", "-xf", REPOSITORY / "tests/data/state/format-2.tar.gz", "-C", user.home], check=True)
    for path in user.home.rglob("*"):
        give_away(path)
    with sqlite3.connect(user.state / "history.sqlite") as history:
        history.execute("CREATE TEMP TABLE run AS SELECT * FROM runs WHERE ending = 'completed' LIMIT 1")
        for number, (granted, used) in enumerate([(100, 197), (246, 489), (612, 1216), (1520, 1220)]):
            history.execute(
                "UPDATE run SET id = ?1, name = 'stage', submitted = submitted + 600, started = started + 600,"
                " ended = ended + 600, request_mebibytes = 100, granted_mebibytes = ?2, used_mebibytes = ?3",
                (800000 + number, granted, used),
            )
            history.execute("INSERT INTO runs SELECT * FROM run")
    history.close()
    wait_for(lambda: user.run("sfit", "sync").returncode == 0, "a sync")
    plan = user.explain("-J", "stage", "--mem=100", "-t8", "--wrap=true")
    assert plan["added_options"] == [] and plan["forecast"]["memory_mb"]
