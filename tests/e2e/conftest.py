import pytest

from harness import Account, Testbed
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


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: waits minutes for Slurm, so it starts first")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)
