import pytest

from harness import Account


@pytest.fixture
def user():
    account = Account()
    yield account
    account.close()


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: waits minutes for Slurm, so it starts first")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)
