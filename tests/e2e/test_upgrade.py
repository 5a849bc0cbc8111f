"""A retry that the released agent has left half made is finished by this one. `./dev test-upgrade` runs this."""
import os
import shutil
import signal

import pytest

from harness import ROOT, wait_for
from test_faults import GREEDY, IN_A_JOB, TRAP, assert_rescued_once

RELEASED = os.environ.get("RELEASED_BUILD")


@pytest.mark.skipif(not RELEASED, reason="it takes a build of the released sfit")
@pytest.mark.parametrize("site, steps", [("", 18), ("MinJobAge=2", 12)], ids=["in_place", "new_job"], indirect=["site"])
def test_released_agent_is_killed_at_every_step_of_a_retry(site, steps):
    old = ROOT / f"released-{steps}"
    for folder in ("bin", "share"):
        shutil.copytree(f"{RELEASED}/{folder}", old / folder)
    users = [site.sibling() for _ in range(steps)]
    jobs = []
    for user in users:
        user.env |= IN_A_JOB
        for program in ("squeue", "sacct", "scontrol", "sbatch", "scancel"):
            user.shim(program, TRAP)
        user.out(old / "bin/sfit", "sync")
        jobs.append(user.submit(user.script(GREEDY, "--mem=50", retry=True), program=old / "bin/sfit-sbatch"))
    wait_for(lambda: site.attempts(",".join(jobs)) == ["FAILED"] * steps, "the failures")
    wait_for(lambda: "allocation" not in site.attempts(",".join(jobs), "JobName"), "accounting")
    if site.testbed.conf:
        wait_for(lambda: site.out("squeue", "-h", "-t", "all") == "", "the controller to forget", 200)

    for step, user in enumerate(users, 1):
        user.write("kill-at", str(step))
        assert user.run(old / "bin/sfit", "agent", "--once").returncode == -signal.SIGKILL
        (user.folder / "kill-at").unlink()
        del user.env["SLURM_JOB_ID"]
        user.status()
    last = "after scontrol release" if site.testbed.conf else "after scontrol update"
    assert last in users[-1].read("moments").splitlines()
    for user, job in zip(users, jobs):
        assert_rescued_once(user, job)
