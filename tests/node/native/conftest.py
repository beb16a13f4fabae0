import pytest

from dev.control_plane import control_plane
from dev.node.native import native_node


@pytest.fixture(scope="session")
def cluster():
    with control_plane() as cluster:
        yield cluster


@pytest.fixture
def node(cluster):
    """A new containerd, with the agent connected to it."""
    with native_node(cluster) as node:
        node.start_agent()
        node.wait_until_enforcing("NRI")
        yield node
