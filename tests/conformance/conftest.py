import pytest

from tests.support.probe import MemoryStore, Probe
from tests.support.rigs import FakeRig, KubernetesRig, MesosRig


@pytest.fixture(
    params=[
        "fake-standing",
        "fake-exclusive",
        pytest.param("kubernetes", marks=pytest.mark.kubernetes),
        pytest.param("mesos", marks=pytest.mark.mesos),
    ]
)
def rig(request):
    if request.param == "kubernetes":
        return KubernetesRig(request.getfixturevalue("kube"), request.getfixturevalue("kubelet"))
    if request.param == "mesos":
        return MesosRig(request.getfixturevalue("mesos"))
    return FakeRig(exclusive=request.param == "fake-exclusive")


@pytest.fixture
def connect(rig):
    """Starts the backend, after stopping the last one. The store carries over."""
    store, started = MemoryStore(), []

    def start():
        if started:
            started.pop().stop()
        started.append(rig.backend())
        return Probe(started[-1], store)

    yield start
    for backend in started:
        backend.stop()


@pytest.fixture
def probe(connect):
    return connect()
