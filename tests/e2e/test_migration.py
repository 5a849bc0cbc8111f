"""Jobs that move to a target: what travels, what comes home, and what it may cost."""
import json
import subprocess

import pytest

from far_side import Sshd, cloud_node_testbed
from harness import Account, hog, wait_for
from targets import PartitionTarget, waiting

REMOTE = ["ssh", "slurmrestd", "aws-batch"]
AWKWARD = 'it\'s a "$(touch pwned)" `name`; & #é'


def outgrown(user, body="", sfit="cloud"):
    """A script that needs more memory than its partition allows."""
    return user.script(f"{hog(135, 3)} || exit\n{body}", "-p small --mem=128M -t 2", sfit=f"retry {sfit}")


@pytest.mark.parametrize("target", ["partition", *REMOTE], indirect=True)
def test_job_that_outgrew_its_partition_finishes_on_a_target_and_its_output_comes_home(user, target):
    user.mkdir("data")
    user.mkdir("results")
    user.write(f"data/{AWKWARD}", "input\n")
    user.write("#tool", '#!/bin/sh\ncat "data/$1"\n', 0o755)
    user.write("unlisted", "")
    body = './\\#tool "$1" >"results/$1"\necho "$LISTED/$UNLISTED/$(ls unlisted 2>&-)" | tee seen; touch stray'
    script = outgrown(user, body, 'cloud "input=data,#tool" output=results,seen variables=LISTED')
    job = user.submit(script, AWKWARD, env={"LISTED": AWKWARD, "UNLISTED": "x"})
    child = user.submit("-d", f"afterok:{job}", "-o", "child.out", "--wrap", "cat results/*")
    target.check_secrets()

    entry = user.outcome(job)
    assert (entry["state"], entry["target"]) == ("completed", "far"), user.why(job)
    assert user.read(f"results/{AWKWARD}") == "input\n"
    shares_files = target.kind == "partition"
    seen = f"{AWKWARD}/x/unlisted\n" if shares_files else f"{AWKWARD}//\n"
    assert user.read("seen") == user.read(f"slurm-{job}.out") == seen
    assert "memory" in user.read(f"slurm-{job}.out.attempt1")
    assert (user.folder / "stray").exists() == shares_files and not list(user.folder.rglob("pwned"))
    user.wait_for_state(child, "COMPLETED")
    assert user.read("child.out") == "input\n"
    target.wait_until_tidy()
    target.check_secrets()
    cloud = user.status()["cloud"]
    assert 0.003 <= cloud["spent"] < 0.12 and cloud["reserved"] == 0  # at a thousandth a second
    assert f"spent and 0.00 reserved in {cloud['month']}, of 50.00" in user.out("sfit", "status")


@pytest.mark.slow
def test_job_keeps_its_id_on_a_cloud_node_that_was_powered_down():
    testbed = cloud_node_testbed()
    user = Account(testbed)
    try:
        target = PartitionTarget(user)
        target.settings = 'partition = "cloud"\nmax_memory = "512G"'
        target.configure()
        job = user.submit(outgrown(user, "echo $SLURM_JOB_ID $SLURMD_NODENAME"))
        assert user.outcome(job, 250)["state"] == "completed", user.why(job)
        assert user.read(f"slurm-{job}.out") == f"{job} c1\n"
    finally:
        user.close()
        subprocess.run([testbed.suspend])
        testbed.control("down")


@pytest.mark.parametrize("target", ["ssh"], indirect=True)
def test_nothing_moves_without_the_opt_in_or_past_the_budget(user, target):
    target.configure(budget=0.2)  # an attempt reserves 0.18
    unwilling = user.submit(outgrown(user, sfit=""))
    assert "no more memory is allowed" in user.outcome(unwilling)["outcome"]
    assert target.jobs() == []

    array = user.submit("-a", "1-2", outgrown(user, f"until [ -e {user.folder}/go ]; do sleep 0.5; done"))
    wait_for(lambda: "left of this month's budget" in user.why(array), lambda: user.why(array))
    assert user.status()["cloud"]["reserved"] == pytest.approx(0.18)
    refusal = user.run("sfit", "migrate", unwilling)
    assert refusal.returncode == 1 and "it could cost 0.18, and 0.020 is left" in refusal.stdout
    user.write("go", "")
    user.outcome(array)
    assert user.status()["jobs"][-1]["tasks"] == {"completed": 1, "failed": 1}

    target.configure(budget=1)
    user.out("sfit", "migrate", unwilling)
    assert user.outcome(unwilling)["state"] == "completed", user.why(unwilling)


@pytest.mark.parametrize("target", ["partition", *REMOTE], indirect=True)
def test_remote_job_that_runs_out_of_memory_is_decided_on_again(user, target):
    target.configure('max_memory = "400M"')
    body = f"until [ -e {user.folder}/go ]; do sleep 0.5; done; {hog(450, 3)} && echo done >result"
    job = user.submit(outgrown(user, body, "cloud output=result"))
    wait_for(lambda: "attempt 2 goes to far" in user.why(job), lambda: user.why(job))
    target.configure()
    user.write("go", "")
    entry = user.outcome(job, 240)
    assert entry["state"] == "completed" and entry["attempt"] >= 3, user.why(job)
    assert user.read("result") == "done\n"
    assert user.why(job).count("is reserved for it") == entry["attempt"] - 1
    assert user.status()["cloud"]["reserved"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("target", ["slurmrestd", "aws-batch"], indirect=True)
def test_remote_job_has_a_hard_time_limit_and_is_decided_on_again(user, target):
    job = waiting(user, "[ -e input ] || sleep 300; echo done >result", "-t", "1", sfit="output=result")
    user.out("sfit", "migrate", job)
    wait_for(lambda: target.jobs() == ["RUNNING"], "the remote job")
    user.write("input", "")
    assert user.outcome(job, 280)["state"] == "completed"
    assert "attempt 1 ran out of time" in user.why(job) and user.read("result") == "done\n"


@pytest.mark.slow
@pytest.mark.parametrize("site", ["MinJobAge=2\nDependencyParameters=kill_invalid_depend"], indirect=True)
def test_child_waits_for_a_remote_task_that_the_controller_has_forgotten(site, make_target):
    target = make_target("ssh", site)
    body = f"until [ -e {site.folder}/go ]; do sleep 1; done; echo $SLURM_ARRAY_TASK_ID >out.$SLURM_ARRAY_TASK_ID"
    job = waiting(site, body, "-a", "7", sfit="output=out.%a")
    site.out("sfit", "migrate", job)
    wait_for(lambda: target.jobs() == ["RUNNING"] and job not in site.queued(), lambda: site.why(job))
    child = site.submit("-d", f"afterok:{job}", "-o", "child.out", "--wrap", "cat out.7")
    assert "afterok" in site.show(child)["Dependency"]
    site.write("go", "")
    wait_for(lambda: (site.folder / "child.out").exists() and site.read("child.out"), lambda: site.why(job))
    assert site.read("child.out") == "7\n"
    assert not site.out("squeue", "-h", "-n", "sfit-away")


@pytest.mark.parametrize("target", ["partition", *REMOTE], indirect=True)
def test_forget_cancels_the_remote_job(user, target):
    job = waiting(user, "sleep 100")
    assert "on its way to far" in user.out("sfit", "migrate", job, "--to", "far")
    states = (lambda: user.attempts(job)) if target.kind == "partition" else target.jobs
    wait_for(lambda: states() == ["RUNNING"], lambda: user.why(job))
    user.out("sfit", "forget", job)
    wait_for(
        lambda: states()[0].startswith("CANCELLED") and user.status()["cloud"]["reserved"] == 0, lambda: user.why(job)
    )
    assert user.status()["cloud"]["spent"] < 0.1 and len(states()) == 1
    target.wait_until_tidy()


def cancel_stand_in(user, job):
    def stand_ins():
        return [
            row.split()[0] for row in user.out("squeue", "-h", "-o", "%i %k").splitlines() if f"job {job} is" in row
        ]

    user.out("scancel", *wait_for(stand_ins, "the stand-in"))


@pytest.mark.parametrize("target", ["ssh"], indirect=True)
def test_cancelling_the_stand_in_cancels_the_remote_job(user, target):
    job = waiting(user, "sleep 100")
    user.out("sfit", "migrate", job)
    wait_for(lambda: target.jobs() == ["RUNNING"], lambda: user.why(job))
    cancel_stand_in(user, job)
    assert user.outcome(job)["state"] == "cancelled" and target.jobs() == ["CANCELLED"], user.why(job)


@pytest.mark.parametrize("target", ["ssh"], indirect=True)
def test_cancelling_the_stand_in_during_the_upload_leaves_the_job_at_home_and_says_so(user, target):
    hold_uploads = "for _ in {1..600}; do [[ $1 != --server || -e $here/go ]] || sleep 0.2; done"
    target.shim("rsync", f'{hold_uploads}\nexec "$real" "$@"')
    job = waiting(user, "sleep 100")
    user.out("sfit", "migrate", job)
    cancel_stand_in(user, job)
    wait_for(lambda: "that kept its place was cancelled" in user.why(job), lambda: user.why(job))
    target.far.write("go", "")
    entry = user.outcome(job)
    assert entry["state"] == "forgotten" and target.jobs() == []
    assert user.out("squeue", "-h", "-j", job, "-o", "%T").strip() == "PENDING"
    assert "it is still in the cluster's queue" in entry["outcome"], user.why(job)
    target.wait_until_tidy()


@pytest.mark.parametrize("target", ["ssh"], indirect=True)
def test_results_never_land_outside_the_jobs_directory_nor_replace_newer_inputs(user, target):
    outside = target.far.mkdir("outside")
    user.write("notes", "old")
    wait = f"until [ -e {user.folder}/go ]; do sleep 0.5; done"
    linked = waiting(
        user, f"{wait}; ln -s /etc/passwd link; ln -s {outside} dir; echo 1 >new", sfit="input=notes output=."
    )
    user.out("sfit", "migrate", linked)
    diverted = waiting(user, f"{wait}; mkdir out; echo 1 >out/file", sfit="output=out/file")
    user.out("sfit", "migrate", diverted)
    wait_for(lambda: target.jobs() == ["RUNNING"] * 2, "the remote jobs")
    user.shell(f"ln -s {outside} out; echo -n edited >notes; touch go")

    assert user.outcome(linked)["state"] == "completed"
    assert (user.read("new"), user.read("notes")) == ("1\n", "edited")
    assert not (user.folder / "link").is_symlink() and not (user.folder / "dir").exists()
    assert "leads out of the job's directory; the results are in" in user.outcome(diverted)["outcome"]
    assert not list(outside.iterdir()) and next(user.folder.glob(".sfit-*/files/out/file")).read_text() == "1\n"


@pytest.mark.parametrize("target", ["slurmrestd"], indirect=True)
def test_dry_run_shows_each_quote_or_the_reason_to_decline(user, target):
    target.configure(
        '[[cloud.target]]\nname = "burst"\nkind = "partition"\npartition = "bigmem"\nprice_per_core_hour = 7.2\n'
        '[[cloud.target]]\nname = "tiny"\nkind = "partition"\npartition = "bigmem"\nprice_per_core_hour = 1\n'
        'max_memory = "50M"'
    )
    job = waiting(user)
    text = user.out("sfit", "migrate", job, "--dry-run")
    assert f"job {job} would go to far" in text and "at most 0.18" in text and "at most 0.36" in text
    assert "cannot take it: it allows at most 50M of memory" in text
    for arguments, sfit, reason in [
        (["--hint=nomultithread"], "", "--hint has no counterpart in slurmrestd"),
        (["-w", "n1"], "", "--nodelist works only on this cluster"),
        ([], "input=absent", "the input absent does not exist"),
        ([], "output=../up", "../up is outside the job's directory"),
    ]:
        result = user.run("sfit", "migrate", waiting(user, "true", *arguments, sfit=sfit), "--to", "far")
        assert result.returncode == 1 and reason in result.stdout
    assert "did you mean burst?" in user.run("sfit", "migrate", job, "--to", "brust").stderr
    assert target.jobs() == [] and user.show(job)["JobState"] == "PENDING"
    checked = json.loads(user.out("sfit", "targets", "--json"))["targets"]
    assert [entry["reachable"] for entry in checked] == [True] * 3 and checked[0]["detail"] == "API v0.0.38"


@pytest.mark.parametrize("target", ["slurmrestd"], indirect=True)
def test_directives_are_translated_for_slurmrestd_and_files_can_go_over_ssh(user, target):
    target.settings = target.settings.rpartition("mount")[0] + target.own(Sshd(user, target.far)).settings
    target.configure('partition = "long"')
    job = waiting(user, "echo $SLURM_JOB_NAME $SLURM_CPUS_PER_TASK; echo oops >&2", "-N1", "-n2", "-c3", "-e", "errors")
    user.out("sfit", "migrate", job)
    assert user.outcome(job)["state"] == "completed" and target.jobs() == ["COMPLETED"]
    there = target.far.show(target.far.jobs[0])
    wanted = {"NumTasks": "2", "CPUs/Task": "3", "MinMemoryNode": "100M", "TimeLimit": "00:02:00", "Requeue": "0"}
    assert there.items() >= (wanted | {"Partition": "long"}).items()
    assert (user.read(f"slurm-{job}.out"), user.read("errors")) == (f"{user.name} 3\n", "oops\n")
    assert "it wrote nothing that matches result" in user.why(job) and target.leftovers()
