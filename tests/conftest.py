import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("harness")

from harness import LocalNetwork, RedisServer, two_nodes  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The outside clients use requests, which would follow a proxy.
os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1,localhost"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture(scope="module")
def manual_network(tmp_path_factory):
    """Runs a round only when a test asks."""
    with LocalNetwork(tmp_path_factory.mktemp("network"), two_nodes(pace="manual")) as network:
        yield network
