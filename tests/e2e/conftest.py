import fcntl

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


@pytest.fixture(scope="session")
def forgetful_testbed():
    """The one cluster whose controller soon forgets a job."""
    with open(ROOT / "forgetful.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return Testbed("MinJobAge=2", name="forgetful")


@pytest.fixture
def forgetful(forgetful_testbed):
    account = Account(forgetful_testbed)
    yield account
    account.close()


@pytest.fixture(scope="session")
def two_node_testbed():
    """The one cluster whose partition `both` has both nodes."""
    with open(ROOT / "both.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return Testbed("PartitionName=both Nodes=n1,n2 MaxTime=10 DefMemPerCPU=100", name="both")


@pytest.fixture
def both(two_node_testbed):
    account = Account(two_node_testbed)
    yield account
    account.close()


@pytest.fixture(scope="session")
def strict_testbed():
    """The one cluster with the strict profile, which the first test to need it starts."""
    with open(ROOT / "strict.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return Testbed(name="strict", profile="strict")


@pytest.fixture
def strict(strict_testbed):
    account = Account(strict_testbed)
    yield account
    account.close()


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
