"""These tests are run by the Go suite beside them, which has a stack for them to use."""

import os
from importlib.metadata import version

import pytest
from e2b import Sandbox

# An SDK that lacks one of these would call E2B's own cloud.
for name in ("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL", "E2B_DOMAIN", "E2B_API_KEY"):
    if not os.environ.get(name):
        pytest.exit(f"{name} is not set", returncode=2)


def pytest_configure(config):
    config.addinivalue_line("markers", "newest: uses what e2b 2.21.1 does not have")


def pytest_collection_modifyitems(items):
    if version("e2b") == "2.21.1":
        items[:] = [item for item in items if not item.get_closest_marker("newest")]


@pytest.fixture(scope="session")
def shared():
    """One sandbox for the tests that leave it running."""
    with Sandbox.create(timeout=1800) as sandbox:
        yield sandbox
