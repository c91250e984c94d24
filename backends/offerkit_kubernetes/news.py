"""A pod's status as news of an attempt."""

from contextlib import suppress
from datetime import datetime

from offerkit.model.events import ExecutorChanged
from offerkit.model.runs import ExecutorState
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.requests import condition

ENDED = ("Succeeded", "Failed")
DELETED = "the pod was deleted"

_EXPECTED_WAITS = ("ContainerCreating", "PodInitializing")
_LOST_CONTAINER = ("Unknown", "ContainerStatusUnknown")
_REJECTED = "Pod was rejected"
_DISRUPTIONS = {
    "EvictionByEvictionAPI": "drained",
    "PreemptionByScheduler": "preempted by another scheduler",
    "DeletionByTaintManager": "drained",
}


def _states(status: Raw, kind: str) -> list[Raw]:
    listed = (status.get("initContainerStatuses") or []) + (status.get("containerStatuses") or [])
    return [
        {"name": c["name"], **c["state"][kind]} for c in listed if kind in (c.get("state") or {})
    ]


def read_time(text: str | None) -> float | None:
    if text:
        with suppress(ValueError):  # It lies in the year 0.
            return datetime.fromisoformat(text).timestamp()
    return None


def finished_at(pod: Raw) -> float | None:
    ends = _states(pod.get("status") or {}, "terminated")
    return read_time(max((end.get("finishedAt") or "" for end in ends), default=None))


def is_creating(pod: Raw) -> bool:
    """Whether its kubelet has yet to start any container, and gives no cause in the status."""
    status = pod.get("status") or {}
    if status.get("phase") != "Pending" or not (waits := _states(status, "waiting")):
        return False
    started = _states(status, "running") or _states(status, "terminated")
    return not started and all(wait.get("reason") in _EXPECTED_WAITS for wait in waits)


def outcome_if_deleted(pod: Raw) -> tuple[ExecutorState, str]:
    disruption = condition(pod, "DisruptionTarget")
    if disruption and disruption["status"] == "True":
        reason = disruption.get("reason", "")
        return ExecutorState.PREEMPTED, _DISRUPTIONS.get(reason, join("evicted", reason))
    return ExecutorState.KILLED, DELETED


def read_news(pod: Raw, attempt: str, submitted: bool) -> ExecutorChanged:
    """A submitted executor is its pod's first container, and ends with that."""
    metadata, status = pod["metadata"], pod.get("status") or {}
    backend_id, phase = f"{metadata['namespace']}/{metadata['name']}", status.get("phase")
    main, ends = pod["spec"]["containers"][0]["name"], _states(status, "terminated")
    shares_pod = submitted and len(pod["spec"]["containers"]) > 1
    own = next((end for end in ends if end["name"] == main), None) if shares_pod else None
    if not (own or phase in ENDED):
        return _live_news(status, attempt, backend_id)
    ends.sort(key=lambda end: (not end["exitCode"], end["name"] != main))
    # A container that never ran is given an end too, when an init container has failed.
    end = own if own and own.get("reason") not in _LOST_CONTAINER else ends[0] if ends else {}
    # Where the kubelet gives a reason, it has stopped the pod, and 0 may be the answer to SIGTERM.
    succeeded = phase == "Succeeded" or bool(own and not (own["exitCode"] or status.get("reason")))
    state, reason = _outcome(pod, end, succeeded)
    exit_code = 0 if succeeded else end.get("exitCode")
    # Too little room means that another scheduler was quicker, not that the node is broken.
    at_fault = state is ExecutorState.LOST and not (end or status["reason"].startswith("OutOf"))
    return ExecutorChanged(
        attempt, state, exit_code, reason, backend_id, at_fault, receipt=metadata["uid"]
    )


def _live_news(status: Raw, attempt: str, backend_id: str) -> ExecutorChanged:
    if status.get("phase") == "Running":
        return ExecutorChanged(attempt, ExecutorState.RUNNING, backend_id=backend_id)
    waits = (w for w in _states(status, "waiting") if w.get("reason") not in _EXPECTED_WAITS)
    wait = next(waits, {})
    trouble = join(wait.get("reason"), wait.get("message")) or None
    # An init container may fail until a peer is up.
    stuck = trouble is not None and wait.get("reason") != "CrashLoopBackOff"
    state = ExecutorState.STARTING
    return ExecutorChanged(attempt, state, None, trouble, backend_id, cannot_start=stuck)


def _only_marked(pod: Raw) -> bool:
    """Whether the deletion that its `DisruptionTarget` announces has not come."""
    disruption = condition(pod, "DisruptionTarget") or {}
    return disruption.get("reason") in _DISRUPTIONS and "deletionTimestamp" not in pod["metadata"]


def _outcome(pod: Raw, end: Raw, succeeded: bool) -> tuple[ExecutorState, str | None]:
    status, stopped = pod["status"], outcome_if_deleted(pod)
    # A process that is told to stop may exit with 0, and has not finished for all that.
    disrupted = stopped[0] is ExecutorState.PREEMPTED and not (succeeded and _only_marked(pod))
    if pod["metadata"].get("deletionGracePeriodSeconds") or disrupted:
        return stopped
    if succeeded:
        return ExecutorState.FINISHED, None
    reason = join(status.get("reason"), status.get("message"))
    # Under pressure, the kubelet refuses a pod with the reason of an eviction.
    refused = status.get("reason") not in (None, "Evicted", "DeadlineExceeded")
    if not end and (refused or reason.startswith(f"Evicted: {_REJECTED}")):
        return ExecutorState.LOST, f"the kubelet refused it: {reason}"
    if not reason and end.get("reason") in _LOST_CONTAINER:
        return ExecutorState.LOST, "its node lost its container, as in a reboot"
    if not reason and end.get("reason") != "Error":
        reason = join(end.get("reason"), end.get("message"))
    return ExecutorState.FAILED, reason or None


def join(reason: str | None, message: str | None) -> str:
    return ": ".join(filter(None, [reason, message]))[:500]
