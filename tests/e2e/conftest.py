import pytest

from harness import Account, Testbed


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


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: waits minutes for Slurm, so it starts first")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)
