"""Whatever starts under plain sbatch also starts under sfit, once.

    ./dev test -k starts_under --site-cases 500
"""
import time

import pytest

from harness import WRAPPER, as_ordinary_user, wait_for
from site_generator import Generator

pytestmark = as_ordinary_user


def pytest_generate_tests(metafunc):
    first = metafunc.config.getoption("--first-site-seed")
    metafunc.parametrize("seed", range(first, first + metafunc.config.getoption("--site-cases")))


def starts(user, name):
    return len(user.read(name)) if (user.folder / name).exists() else 0


def waiting(user):
    return user.out("squeue", "-h", "-a", "-n", user.name, "-o", "%i %T %P %l %m %C %r")


def starts_under_sbatch(user, case, arguments):
    if user.run("sbatch", *arguments, "plain").returncode != 0:
        return False
    deadline = time.monotonic() + 30
    while waiting(user) and time.monotonic() < deadline:
        time.sleep(0.5)
    return starts(user, "plain") == case.tasks


def build_site(user, case):
    for line in case.accounts:
        user.testbed.administer("sacctmgr", "-i", *line.split())
    wait_for(lambda: f"{case.tag}part" in user.testbed.administer("scontrol", "show", "assoc", "flags=qos"), "the QOS")
    for line in case.partitions:
        user.testbed.administer("scontrol", *line.split())
    user.filter(**case.rules)
    hidden = " ".join(case.hidden)
    user.shim("scontrol", f'[[ $* != *show\\ * || " {hidden} " != *" ${{@: -1}} "* ]] && exec $real "$@"')
    for program in {"sacctmgr", "sinfo"} & set(case.hidden):
        user.shim(program, "exit 1")
    user.teach(**case.history)
    for line in case.tightening:
        user.testbed.administer("sacctmgr", "-i", *line.split())


@pytest.fixture
def case(strict, seed):
    made = Generator(seed).case()
    build_site(strict, made)
    yield made
    strict.run("scancel", "-n", strict.name)
    wait_for(lambda: not waiting(strict), "its jobs to end")
    for name in "ab":
        strict.testbed.administer("scontrol", "delete", f"PartitionName={made.tag}{name}")


def test_what_starts_under_sbatch_starts_under_sfit_once(strict, case):
    arguments = [*case.options, *[f"--array=1-{case.tasks}"] * (case.tasks > 1), strict.script('echo >> "$1"')]
    if not starts_under_sbatch(strict, case, arguments):
        pytest.skip("it does not start under plain sbatch")
    env = {"SFIT_MODE": case.mode, "SFIT_RETRY": str(int(case.retry))}
    result = strict.run(WRAPPER, "--parsable", *arguments, "sfit", env=env)
    assert result.returncode == 0, (case, result.stderr)

    def story():
        return f"{case}\n{waiting(strict)}{strict.why(result.stdout.strip())}"

    wait_for(lambda: starts(strict, "sfit") >= case.tasks, story, 90)
    wait_for(lambda: not waiting(strict) and not strict.processes(), story, 90)
    assert starts(strict, "sfit") == case.tasks, story()
    print(strict.why(result.stdout.strip()))
