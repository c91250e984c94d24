"""The ways to stop a pod: a deletion, a preemption and a drain."""

import logging
import math

from offerkit.model.commands import Kill
from offerkit.model.durations import MAX_DURATION
from offerkit_kubernetes.api import MERGE_PATCH, STRATEGIC_PATCH, Api, ApiError
from offerkit_kubernetes.news import ENDED
from offerkit_kubernetes.pods import Pod
from offerkit_kubernetes.reporter import Reporter, timestamp

log = logging.getLogger(__name__)

_GONE = (404, 409)


def _options(pod: Pod, grace: int) -> dict[str, object]:
    return {"gracePeriodSeconds": grace, "preconditions": {"uid": pod.uid}}


def delete_pod(api: Api, pod: Pod, grace: int) -> None:
    try:
        api.call("DELETE", pod.path(), _options(pod, grace))
    except ApiError as error:
        if error.status not in _GONE:
            log.warning("cannot delete the pod %s/%s yet: %s", pod.namespace, pod.name, error)


def stop_other_containers(api: Api, pod: Pod) -> None:
    """Frees the room of an executor that has ended. A deadline, unlike a deletion, keeps logs."""
    patch = {"metadata": {"uid": pod.uid}, "spec": {"activeDeadlineSeconds": 1}}
    try:
        api.call("PATCH", pod.path(), patch, MERGE_PATCH)
    except ApiError:
        delete_pod(api, pod, 1)


def stop_pod(api: Api, reporter: Reporter, pod: Pod, kill: Kill) -> None:
    """The core repeats a kill that has had no effect."""
    # A grace of 0 would free the room before the containers have stopped.
    grace = max(math.ceil(min(kill.grace_period, MAX_DURATION)), 1)
    leaving = pod.presence.terminating
    if kill.drain and not leaving and _drain(api, pod, grace, guarded=not kill.preempted):
        return
    if leaving or not kill.preempted:
        delete_pod(api, pod, grace)
    elif _mark_disrupted(api, pod, kill.preempted):
        delete_pod(api, pod, grace)
        reporter.event((pod.namespace, pod.name, pod.uid), "Normal", "Preempted", kill.preempted)


def _drain(api: Api, pod: Pod, grace: int, guarded: bool) -> bool:
    """Asks for an eviction. Returns false if the role lacks that, and no budget is in the way."""
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name},
        "deleteOptions": _options(pod, grace),
    }
    try:
        api.call("POST", pod.path("eviction"), eviction, patient=False)
    except ApiError as error:
        if error.status == 403 and not guarded:
            return False
        if error.status not in (*_GONE, 429):  # With 429, a budget says "not now".
            log.warning("cannot evict the pod %s/%s yet: %s", pod.namespace, pod.name, error)
    return True


def _mark_disrupted(api: Api, pod: Pod, why: str) -> bool:
    """Tells the pod's controller that its end is no failure. Returns whether to delete it now."""
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": why,
        # Without a time, the disruption controller takes it for stale and resets it at once.
        "lastTransitionTime": timestamp(),
    }
    patch = {"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}}
    try:
        marked = api.call("PATCH", pod.path("status"), patch, STRATEGIC_PATCH)
    except ApiError as error:
        return not error.in_doubt
    # One that has just ended stays, until the core has stored how.
    return marked["status"].get("phase") not in ENDED
