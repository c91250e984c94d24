import pytest

from tests.support.commands import CONFIG
from tests.support.team import Team


@pytest.fixture
def fake(servers):
    def make(cluster=CONFIG / "cluster.yaml", **settings):
        return servers("--backend", "fake", "--cluster", cluster, **settings)

    return make


@pytest.fixture
def server(fake):
    return fake(server={"check_invariants_every": "100ms"}).start()


@pytest.fixture(scope="module")
def team(tmp_path_factory, new_url):
    """One server for a module, whose tests each use names of their own."""
    server = Team(tmp_path_factory.mktemp("team"), new_url())
    yield server.start()
    server.crash()
    assert "Traceback" not in server.log, server.log
    assert "invariant:" not in server.log, server.log
