import pytest

from tests.kubernetes.peers import Peers


@pytest.fixture
def scheduler(servers):
    def make(kube, kubeconfig=None, **settings):
        settings.setdefault("server", {"check_invariants_every": "100ms"})
        flags = ("--backend", "kubernetes", "--kubeconfig", kubeconfig or kube.lab.shipped)
        return servers(*flags, **settings)

    return make


@pytest.fixture
def server(kube, scheduler):
    return scheduler(kube).start()


@pytest.fixture
def peers(kube):
    """It goes before `server`, which is slow to see kinds that are defined after its start."""
    return Peers(kube)
