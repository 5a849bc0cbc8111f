"""Causes other than the plain two, and remedies other than more of the same."""
import subprocess

import pytest

from harness import hog, wait_for


def test_job_moves_to_a_listed_partition_when_its_own_is_too_small(user):
    user.script(f"#SFIT partitions=nowhere,bigmem\n{hog(150)}", "--mem=100", retry=True)
    user.shim("sinfo", '$real "$@" | sed "s/^short|16384/short|100/"')
    job = user.submit("job.sh")
    assert user.outcome(job)["state"] == "completed", user.why(job)
    assert user.show(job)["Partition"] == "bigmem"
    assert "for stopping" not in user.why(job)
    assert all(option in user.why(job, "--verbose") for option in ("for another partition", "for stopping"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "site", ["PartitionName=minute Nodes=n1 MaxTime=1 DefMemPerCPU=100"], ids=["minute"], indirect=True
)
def test_busy_job_at_the_time_limit_gets_more_cpus(site):
    # Accounting is told that the core was busy, so that the test need not burn one for a minute.
    site.shim("sacct", '$real "$@" | sed "s/cpu=00:00:00/cpu=00:01:30/"')
    site.script("((SLURM_CPUS_PER_TASK > 1)) || sleep 200", "-p minute", "-t 1", "-c 1", retry=True)
    job = site.submit("job.sh")
    entry = site.outcome(job, 200)
    assert entry["state"] == "completed" and "for more CPUs" in site.why(job, "--verbose"), site.why(job)
    assert site.show(entry["current_id"])["CPUs/Task"] in ("2", "4")


@pytest.mark.parametrize("site", [""], ids=["own"], indirect=True)
def test_preempted_job_runs_again_without_a_boost(site):
    site.script("[[ -e ran ]] || { touch ran; sleep 100; }", "-p bigmem", "-c 16", "--mem=500", retry=True)
    job = site.submit("job.sh")
    wait_for(lambda: (site.folder / "ran").exists(), "the job to start")
    site.submit("--qos=urgent", "-p", "bigmem", "-c16", "--wrap=true", program="sbatch")
    entry = site.outcome(job)
    assert (entry["state"], entry["attempt"], entry["limits"]["memory_mb"]) == ("completed", 2, 500)
    assert "was preempted" in site.why(job)


@pytest.mark.parametrize("site", [""], ids=["own"], indirect=True)
def test_job_that_slurm_requeues_itself_is_only_watched(site):
    site.script("[[ -e ran ]] || { touch ran; sleep 100; }", "-p bigmem", retry=True)
    job = site.submit("job.sh")
    wait_for(lambda: (site.folder / "ran").exists(), "the job to start")
    subprocess.run(["scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test"], env=site.env, check=True)
    subprocess.run(["scontrol", "update", "NodeName=n2", "State=RESUME"], env=site.env)  # unless it is back already
    site.wait_for_state(job, "PENDING")
    site.out("scontrol", "update", f"JobId={job}", "StartTime=now+2")
    entry = site.outcome(job)
    assert (entry["state"], entry["attempt"], site.show(job)["Restarts"]) == ("completed", 1, "1")


@pytest.mark.parametrize(
    "body, state, words",
    [
        (f"srun {hog(150)}; true", "completed", "one of its steps was killed"),
        (f"srun --mem=20 {hog(40)}", "failed", "raise --mem on the srun line"),
        ("echo 'java.lang.OutOfMemoryError: Java heap space' >&2; exit 1", "failed", "raise -Xmx"),
        ("echo x > /dev/full", "failed", "free some space"),
        ("echo 'License checkout failed'; exit 2", "failed", "ask for a licence"),
    ],
)
def test_failure_that_a_boost_cannot_cure_gets_advice_and_no_retry(user, body, state, words):
    user.write(
        "home/signatures.toml",
        '[[signature]]\nname = "no licence"\ntext = "License checkout"\nadvice = "ask for a licence"\n',
    )
    job = user.submit(user.script(body, "--mem=100", retry=True))
    entry = user.outcome(job)
    assert (entry["state"], entry["attempt"]) == (state, 1) and words in entry["outcome"]


def test_job_that_was_submitted_again_by_hand_is_not_retried_as_well(user):
    user.env["SLURM_JOB_ID"] = "1"
    job = user.submit(user.script(hog(90), "--mem=50", retry=True))
    user.wait_for_state(job, "FAILED")
    user.run("sleep", "2")
    again = user.submit("--mem=200", "job.sh")
    del user.env["SLURM_JOB_ID"]
    assert f"you have submitted it again, as job {again}" in user.outcome(job)["outcome"]
