"""Jobs that continue from their own checkpoints, and jobs that ask for another run."""
import pytest

from harness import wait_for

COUNT = "echo run >>runs; run=$(wc -l <runs); echo segment $run"
CHILD = "--wrap=echo child >>runs"


@pytest.mark.slow
def test_job_resumes_under_its_id_with_its_log_and_its_child_waits(user):
    user.script(f"{COUNT}; ((run == 3)) || sleep 200", "-t 1", sfit="resume attempts=1 progress=runs")
    job = user.submit("job.sh")
    child = user.submit(f"--dependency=afterok:{job}", CHILD)
    entry = user.outcome(job, 300)
    assert (entry["state"], entry["current_id"], entry["segments"], entry["retries"]) == ("completed", job, 2, 0)
    user.wait_for_state(child, "COMPLETED")
    assert user.read("runs").split() == ["run"] * 3 + ["child"]
    assert [line for line in user.read(f"slurm-{job}.out").splitlines() if "segment" in line] == [
        f"segment {run}" for run in (1, 2, 3)
    ]
    assert user.attempts(job, "Timelimit") == ["00:01:00"] * 3

    user.out("sfit", "sync")
    user.script(f"{COUNT}; ((run == 3)) || sleep 200", "-t 1")
    assert user.explain("job.sh")["adjusted"]["time_minutes"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("status", [0, 3])
def test_exit_after_the_warning_ends_a_segment(user, status):
    body = f"{COUNT}; ((run == 2)) && exit; trap 'exit {status}' USR1; sleep 200 & wait"
    user.script(body, "-t 2", "--signal=B:USR1@75", sfit="resume")
    job = user.submit("job.sh")
    child = user.submit(f"--dependency=afterok:{job}", CHILD)
    entry = user.outcome(job, 200)
    assert (entry["state"], entry["segments"]) == ("completed", 1), user.why(job)
    user.wait_for_state(child, "COMPLETED")
    assert user.read("runs").split() == ["run", "run", "child"]


@pytest.mark.slow
def test_child_does_not_run_after_a_job_that_stops_short_with_status_zero(user):
    user.script(
        f"{COUNT}; trap 'exit 0' USR1; sleep 200 & wait", "-t 2", "--signal=B:USR1@75", sfit="resume total_time=2"
    )
    job = user.submit("job.sh")
    child = user.submit(f"--dependency=afterok:{job}", CHILD)
    assert "another segment would pass your total_time of 2 min" in user.outcome(job)["outcome"]
    wait_for(lambda: user.show(child)["Reason"] == "DependencyNeverSatisfied", "the child to be stopped")
    assert user.read("runs") == "run\n"
    assert f"can no longer run: {child}" in user.out("sfit", "retry", job, "--dry-run")


@pytest.mark.slow
@pytest.mark.parametrize(
    "words, reason",
    [("progress=. total_time=1:00:00", ". has not changed over a whole segment"), ("core_hours=0.001", "core-hours")],
    ids=["progress", "core_hours"],
)
def test_job_that_gets_nowhere_is_stopped(user, words, reason):
    work = user.mkdir("work")
    user.script("echo only the log changes; sleep 200", "-t 1", sfit=f"resume {words}")
    job = user.submit(f"--chdir={work}", "job.sh")
    assert user.outcome(job, 200)["state"] == "failed"
    assert reason in user.why(job) and user.show(job)["Restarts"] == "0"


def test_script_that_requeues_itself_is_not_requeued_twice(user):
    user.script(f"{COUNT}; ((run == 2)) || {{ scontrol requeue $SLURM_JOB_ID; sleep 100; }}", sfit="resume")
    assert user.explain("job.sh")["retry"]
    job = user.submit("job.sh")
    wait_for(lambda: [user.show(job)[key] for key in ("JobState", "Restarts")] == ["PENDING", "1"], "the requeue")
    user.out("scontrol", "update", f"JobId={job}", "StartTime=now+4")
    assert user.outcome(job)["state"] == "completed"
    assert user.read("runs").split() == ["run"] * 2 and user.show(job)["Restarts"] == "1"


@pytest.mark.parametrize(
    "statuses, state, runs",
    [("75 200 0", "completed", 3), ("75 76 0", "failed", 2), ("72 0", "failed", 1), ("75 75 75 0", "failed", 3)],
)
def test_listed_statuses_ask_for_another_run(user, statuses, state, runs):
    user.script(f"{COUNT}; set -- {statuses}; exit ${{!run}}", sfit="retry_on=75,200 attempts=3")
    job = user.submit("job.sh")
    assert (user.outcome(job)["state"], len(user.read("runs").split())) == (state, runs), user.why(job)


@pytest.mark.parametrize(
    "words, complaint",
    [
        ("resume total_time=soon", "expected a time"),
        ("retry_on=0", "expected a number from 1 to 255"),
        ("retry max_mem=lots", "expected a size"),
        ("gpus=2", "expected the names of GPU types"),
        ("resme", "did you mean resume"),
        ("retry progress=out", "count only beside `#SFIT resume`"),
    ],
)
def test_mistake_in_a_line_is_named_and_the_job_still_goes_in(user, words, complaint):
    user.script("true", sfit=words)
    assert complaint in user.on_terminal("sfit-sbatch", "--hold", "job.sh")
    assert len(user.queued()) == 1
