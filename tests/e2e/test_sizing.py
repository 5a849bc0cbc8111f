"""What the wrapper asks Slurm for, given what it has learned."""
import pytest

from harness import WRAPPER


def limits(user, *arguments, mode="protect"):
    job = user.show(user.submit("-H", *arguments, env={"SFIT_MODE": mode}))
    size = job.get("MinMemoryNode") or job["MinMemoryCPU"]
    hours, minutes, _ = job["TimeLimit"].split(":")
    return float(size.rstrip("MG")) * (1024 if size.endswith("G") else 1), int(hours) * 60 + int(minutes)


def test_without_history_nothing_changes(user):
    user.script("true", "--mem=4000", "-t 8")
    assert limits(user, "job.sh", mode="fit") == (4000, 8)


def test_only_fit_mode_lowers_a_request(user):
    user.configure("hard_time_cuts = true")
    user.teach(used_mb=300, limit_mb=4000, seconds=600, minutes=600)
    user.script("true", "--mem=4000", "-t 600", "-p long")
    assert limits(user, "job.sh", mode="advise") == limits(user, "job.sh") == (4000, 600)
    assert "fit mode would cut memory from 3.9G to" in user.on_terminal(WRAPPER, "-H", "job.sh")
    memory, minutes = limits(user, "job.sh", mode="fit")
    assert 302 < memory < 2000 and 11 < minutes < 300


def test_advise_mode_raises_nothing(user):
    user.teach(used_mb=900, seconds=400)
    user.script("true", "--mem=200", "-t 2")
    assert limits(user, "job.sh", mode="advise") == (200, 2)
    memory, minutes = limits(user, "job.sh")
    assert 902 < memory < 4000 and 7 <= minutes <= 10


def test_memory_changes_in_the_form_that_the_user_wrote(user):
    user.teach(used_mb=900, cpus=2)
    user.script("true", "--mem-per-cpu=100", "-c 2")
    job = user.show(user.submit("-H", "job.sh"))
    assert "MinMemoryNode" not in job and job["NumCPUs"] == "2"
    assert 451 < user.explain("job.sh")["adjusted"]["mem_per_cpu_mb"] < 2000


def test_unstated_limits_are_the_sites_defaults(user):
    user.teach(used_mb=900, seconds=5000, minutes=600)
    user.script("true", "-p long")
    memory, minutes = limits(user, "job.sh")
    assert memory > 902 and minutes > 84


@pytest.mark.parametrize(
    "directive, expected",
    [
        ("-p short", (16384, 10)),
        ("--qos=capped", (1024, 5)),
        ("--qos=limited", (1024, 5)),
        ("-p short,long", (16384, 10)),
    ],
)
def test_raise_stays_within_the_partition_and_the_qos(user, directive, expected):
    user.teach(used_mb=20000, limit_mb=40000, seconds=5000, minutes=600)
    user.script("true", "--mem=1000", "-t 2", directive)
    assert limits(user, "job.sh") == expected


@pytest.mark.parametrize(
    "body, directive, kept",
    [
        ("true", "--exclusive", "memory"),
        ("true", "--signal=USR1@60", "time"),
        ("true", "--time-min=5", "time"),
        ("true", "--deadline=now+3days", "time"),
        ("sbatch $0", "", "time"),
        ("srun --mem=3G true", "", "memory"),
        ("java -Xmx3600m -jar a.jar", "", "memory"),
        ("java -Xmx${HEAP}g -jar a.jar", "", "memory"),
    ],
)
def test_limit_that_the_job_relies_on_is_not_cut(user, body, directive, kept):
    user.configure("hard_time_cuts = true")
    user.teach(used_mb=300, limit_mb=4000, seconds=600, minutes=600)
    user.script(body, "--mem=4000", "-t 600", "-p long", directive)
    memory, minutes = limits(user, "job.sh", mode="fit")
    assert (memory == 4000, minutes == 600) == (kept == "memory", kept == "time")


@pytest.mark.parametrize(
    "body, arguments, env, reason",
    [
        ("true", ["--comment", "rule_map"], {}, "workflow_manager"),
        ("true", ["-J", "0b1f6c52-8d3e-4f7a-9c21-5e6d7f8a9b0c"], {}, "workflow_manager"),
        ("true", ["-J", "nf-ALIGN_(1)"], {}, "workflow_manager"),
        ("export SUBMITIT_EXECUTOR=slurm", [], {}, "workflow_manager"),
        ("python -m distributed.cli.dask_worker", [], {}, "workflow_manager"),
        ("true", ["-M", "testbed"], {}, "other_cluster"),
        ("true", ["-n1", ":", "-n1"], {}, "heterogeneous_job"),
        ("true", [], {"SFIT_DISABLE": "1"}, "disabled"),
        ("#SFIT off", [], {}, "disabled"),
    ],
)
def test_stands_aside(user, body, arguments, env, reason):
    user.teach(used_mb=900)
    user.script(body, "--mem=200", retry=True)
    assert user.explain(*arguments, "job.sh", env=env)["stand_aside"]["reason"] == reason
    job = user.submit("-H", *arguments, "job.sh", env=env).split(";")[0]
    user.jobs[-1] = job
    assert user.show(job)["MinMemoryNode"] == "200M"
    user.out("sfit", "sync")
    status = user.status()
    assert status["jobs"] == [] and status["stood_aside"] == ({} if reason == "disabled" else {reason: 1})


def test_few_unconfirmed_cuts_are_in_flight_at_once(user):
    user.teach(used_mb=300, limit_mb=4000, count=4)
    user.script("true", "--mem=4000", "-t 8")
    cut = [limits(user, "job.sh", mode="fit")[0] < 4000 for _ in range(20)]
    assert cut[0] and not any(cut[12:])
    user.out("scancel", *user.jobs)
    user.configure(agent="")
    user.out("sfit", "sync")
    assert list((user.state / "cuts").glob("*/*")) == []


def test_settings_rise_from_the_file_through_the_script_to_the_environment(user):
    user.configure('mode = "advise"\nretry = true')
    user.script("true")
    assert (user.explain("job.sh")["mode"], user.explain("job.sh")["retry"]) == ("advise", True)
    user.script("#SFIT mode=fit retry=no\ntrue")
    assert (user.explain("job.sh")["mode"], user.explain("job.sh")["retry"]) == ("fit", False)
    plan = user.explain("job.sh", env={"SFIT_MODE": "protect", "SFIT_RETRY": "1"})
    assert (plan["mode"], plan["retry"]) == ("protect", True)
