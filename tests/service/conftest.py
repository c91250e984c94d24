import pytest

from tests.support.commands import CONFIG


@pytest.fixture
def fake(servers):
    def make(cluster=CONFIG / "cluster.yaml", **settings):
        return servers("--backend", "fake", "--cluster", cluster, **settings)

    return make


@pytest.fixture
def server(fake):
    return fake(server={"check_invariants_every": "100ms"}).start()
