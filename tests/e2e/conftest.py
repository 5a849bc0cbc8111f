import fcntl
import functools

import pytest

from harness import ROOT, Account, Testbed
from targets import KINDS


@pytest.fixture
def user():
    account = Account()
    yield account
    account.close()


@pytest.fixture
def site(request):
    """An account on a cluster of its own, whose slurm.conf has the parameter's lines."""
    testbed = Testbed(request.param)
    account = Account(testbed)
    yield account
    account.close()
    testbed.control("down")


@functools.cache
def shared_testbed(name, conf="", profile=""):
    """The one cluster of this name, which the first test to need it starts."""
    with open(ROOT / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return Testbed(conf, name=name, profile=profile)


def account_on(testbed):
    account = Account(testbed)
    yield account
    account.close()


@pytest.fixture
def forgetful():
    """Its controller soon forgets a job."""
    yield from account_on(shared_testbed("forgetful", "MinJobAge=2"))


@pytest.fixture
def both():
    """Its partition `both` has both nodes."""
    yield from account_on(shared_testbed("both", "PartitionName=both Nodes=n1,n2 MaxTime=10 DefMemPerCPU=100"))


@pytest.fixture(scope="session")
def strict_testbed():
    return shared_testbed("strict", profile="strict")


@pytest.fixture
def strict(strict_testbed):
    yield from account_on(strict_testbed)


@pytest.fixture
def make_target():
    made = []

    def make(kind, account):
        made.append(KINDS[kind](account))
        made[-1].configure()
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def target(request, user, make_target):
    """A migration target of the parameter's kind, named `far` in the user's config."""
    return make_target(request.param, user)


def pytest_addoption(parser):
    parser.addoption("--site-cases", type=int, default=40, help="how many generated sites to try")
    parser.addoption("--first-site-seed", type=int, default=0)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: waits minutes for Slurm, so it starts first")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)
