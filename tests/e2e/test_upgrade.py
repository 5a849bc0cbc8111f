"""A retry that the released agent has left half made is finished by this one. `./dev test-upgrade` runs this."""
import os
import shutil

import pytest

from harness import ROOT
from test_faults import assert_rescued_once, kill_at_every_step

RELEASED = os.environ.get("RELEASED_BUILD")


@pytest.mark.skipif(not RELEASED, reason="it takes a build of the released sfit")
@pytest.mark.parametrize("site, steps", [("", 18), ("MinJobAge=2", 12)], ids=["in_place", "new_job"], indirect=["site"])
def test_released_agent_is_killed_at_every_step_of_a_retry(site, steps):
    old = ROOT / f"released-{steps}"
    for folder in ("bin", "share"):
        shutil.copytree(f"{RELEASED}/{folder}", old / folder, symlinks=True)
    users, jobs = kill_at_every_step(site, steps, old / "bin")
    last = "after scontrol release" if site.testbed.conf else "after scontrol update"
    assert last in users[-1].read("moments").splitlines()
    for user, job in zip(users, jobs):
        assert_rescued_once(user, job)
