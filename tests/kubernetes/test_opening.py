"""What the core is told while the backend first reads the cluster."""

import pytest

from offerkit.model.events import Connected, Disconnected, WorkloadSeen
from offerkit_kubernetes.kinds import PODS
from offerkit_kubernetes.pods import read_pod
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shared import Shared
from tests.labs.kubernetes.lab import pod


@pytest.mark.parametrize(("trouble", "news"), [(None, Connected), ("cut off", Disconnected)])
def test_the_first_pods_come_with_the_connection_or_with_its_failure(trouble, news):
    told, settings, raw = [], KubernetesSettings(), pod("p")
    raw["metadata"] |= {"uid": "u", "namespace": "default"}
    shared = Shared(told.append, settings)
    shared.expect([PODS])
    with shared.changing() as view:
        view.apply_pods({"u": read_pod(raw, settings)}, True)
    shared.set_state(PODS, trouble)
    assert [[type(event) for event in events] for events in told] == [[WorkloadSeen, news]]
