"""The cases of tests/unit/contract_test.cpp, which the fake cluster passes, on real Slurm."""
import re
import signal
import subprocess

import pytest

from harness import REPOSITORY, ROOT, Account, Testbed

CASES = re.findall(r'TEST_CASE\(\s*"(.*)",\s*"\[contract\]"', (REPOSITORY / "tests/unit/contract_test.cpp").read_text())
CONF = f"Epilog={REPOSITORY}/tests/data/slow-epilog\nMessageTimeout=5"


def lose_state(testbed):
    testbed.control("down")
    for state in (testbed.folder / "state").glob("job_state*"):
        state.unlink()
    testbed.control("up")


REQUESTS = {
    "stall": lambda testbed: testbed.signal("slurmctld", signal.SIGSTOP),
    "resume": lambda testbed: testbed.signal("slurmctld", signal.SIGCONT),
    "lose_state": lose_state,
}


@pytest.mark.slow
def test_real_slurm_keeps_the_contract_of_the_fake():
    testbed = Testbed(CONF, profile="strict")
    user = Account(testbed)
    assert len(CASES) >= 8
    # The ids that are given out again are the first ones.
    for case in sorted(CASES, key=lambda name: "lost its state" not in name):
        options = user.options({"SFIT_CONTRACT_WITH_SLURM": "1"})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([ROOT / "sfit/bin/unit-tests", case], **pipes, **options) as process:
            report = ""
            for line in process.stdout:
                report += line
                if line.startswith("administer "):
                    REQUESTS[line.split()[1]](testbed)
                    print(file=process.stdin, flush=True)
        assert process.returncode == 0 and "All tests passed" in report, report
    user.close()
    testbed.control("down")
