import threading

import pytest

from offerkit_kubernetes.api import Api, ApiError, path_of
from offerkit_kubernetes.lease import Lease
from offerkit_kubernetes.settings import KubernetesSettings
from tests.labs.kubernetes.lab import node, pod
from tests.support.probe import MemoryStore

pytestmark = pytest.mark.kubernetes


def test_a_write_is_not_tried_again_once_the_lease_is_gone(kube, monkeypatch):
    """A disruption budget makes the real API server answer 429."""
    kube.create("nodes", node("n"))
    kube.create("pods", pod("p", scheduler="other", nodeName="n"))
    kube.set_phase("p", "Running")
    budget = {"metadata": {"name": "b"}, "spec": {"selector": {}, "minAvailable": 1}}
    kube.create("poddisruptionbudgets", budget)
    settings = KubernetesSettings(kubeconfig=str(kube.lab.kubeconfig), lease_seconds=600)
    api, held = Api(settings), threading.Event()
    lease = Lease(api, settings, MemoryStore())
    lease.run(held, lambda trouble: trouble or held.set())
    eviction = ("POST", path_of("pods", "default", "p", "eviction"), {"metadata": {"name": "p"}})
    with pytest.raises(ApiError, match="disruption budget") as error:
        api.call(*eviction, patient=False)
    assert error.value.status == 429

    def meanwhile(seconds):
        lease.release()
        kube.delete("poddisruptionbudgets", "b")

    with monkeypatch.context() as patch:
        patch.setattr("offerkit_kubernetes.api.time", type("Time", (), {"sleep": meanwhile}))
        with pytest.raises(ApiError, match="the lease has lapsed"):
            api.call(*eviction)
    assert "deletionTimestamp" not in api.find(path_of("pods", "default", "p"))["metadata"]
    assert api.call("POST", path_of("pods", "default"), pod("trial"), dryRun="All")
