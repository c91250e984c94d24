"""What can still be told of a pod that cannot be read."""

from collections.abc import Iterator
from contextlib import suppress

from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.gangs import blocked
from offerkit_kubernetes.pods import Pod, read_pod
from offerkit_kubernetes.settings import KubernetesSettings

_PLACE = ("nodeName", "schedulerName", "schedulingGates")
_ROOM = ("containers", "initContainers", "overhead", "resources")
_IDENTITY = ("uid", "namespace", "name", "resourceVersion", "creationTimestamp", "labels")


def _only(mapping: Raw, *keys: str) -> Raw:
    return {key: mapping[key] for key in keys if key in mapping}


def _ever_less(raw: Raw) -> Iterator[Raw]:
    """The pod without its status's details, its rules, its requests, and at last its owners."""
    status = raw.get("status") or {}
    raw = raw | {"status": _only(status, "phase", "reason", "conditions")}
    yield raw
    yield raw | {"spec": _only(raw["spec"], *_PLACE, *_ROOM)}
    raw |= {"spec": _only(raw["spec"], *_PLACE) | {"containers": [{"name": ""}]}}
    yield raw
    metadata = _only(raw["metadata"], *_IDENTITY, "annotations", "deletionTimestamp")
    yield raw | {"metadata": metadata, "status": _only(status, "phase")}


def salvage_pod(raw: Raw, cause: str, settings: KubernetesSettings) -> Pod | None:
    """One that is on a node still takes room there. One that is ours to place waits."""
    for part in _ever_less(raw):
        with suppress(Exception):
            pod = read_pod(part, settings)
            return _blocked(pod, f"it cannot be read: {cause}") if pod else None
    return None


def _blocked(pod: Pod, cause: str) -> Pod:
    if pod.workload:
        pod.workload = blocked(pod.workload, cause)
    return pod
