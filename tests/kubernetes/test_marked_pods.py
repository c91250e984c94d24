"""How a pod ended that has succeeded and is marked for a preemption."""

import pytest

from offerkit_kubernetes.news import read_news

DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}


@pytest.mark.parametrize(
    ("reason", "metadata", "state"),
    [
        ("PreemptionByScheduler", {}, "finished"),  # The leader died before it could delete it.
        ("PreemptionByScheduler", DELETED | {"deletionGracePeriodSeconds": 30}, "preempted"),
        ("PreemptionByScheduler", DELETED | {"deletionGracePeriodSeconds": 0}, "preempted"),
        ("TerminationByKubelet", {}, "preempted"),  # A kubelet evicts without a deletion.
    ],
)
def test_it_has_finished_unless_it_was_told_to_stop(reason, metadata, state):
    mark = {"type": "DisruptionTarget", "status": "True", "reason": reason}
    pod = {
        "metadata": {"name": "p", "namespace": "default", "uid": "1", **metadata},
        "spec": {"containers": [{"name": "main"}]},
        "status": {"phase": "Succeeded", "conditions": [mark]},
    }
    assert read_news(pod, "attempt", submitted=True).state == state
