import gc
import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")
pytest_plugins = [
    "tests.labs.kubernetes.fixtures",
    "tests.labs.mesos.fixtures",
    "tests.labs.postgres.fixtures",
    "tests.support.installation",
    "tests.support.stores",
]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    gc.set_threshold(50_000)
    os.environ.setdefault("GOGC", "400")  # An API server would collect garbage four times as often.
    os.environ.setdefault("ETCD_UNSAFE_NO_FSYNC", "true")  # No test crashes the machine.


def pytest_collection_finish():
    # The garbage collector would go through all the tests and their libraries, again and again.
    gc.freeze()


@pytest.fixture(params=[False, True], ids=["standing", "exclusive"])
def exclusive(request):
    return request.param


@pytest.fixture
def servers(tmp_path, new_url):
    """Makes servers that are not yet started, and ends them after the test."""
    from tests.support.server import Server

    made = []

    def make(*backend, **settings):
        if url := new_url():
            backend = (*backend, "--database", url)
        made.append(Server(tmp_path / f"server-{len(made)}", *backend, **settings))
        return made[-1]

    yield make
    for server in made:
        if server.process:
            server.crash()
            assert "Traceback" not in server.log, server.log
            assert "invariant:" not in server.log, server.log
