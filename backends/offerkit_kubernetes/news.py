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


def finished_at(pod: Raw) -> float | None:
    times = [
        end["finishedAt"]
        for end in _states(pod.get("status") or {}, "terminated")
        if end.get("finishedAt")
    ]
    with suppress(ValueError):  # There is none, or it lies in the year 0.
        return datetime.fromisoformat(max(times)).timestamp()
    return None


def outcome_if_deleted(pod: Raw) -> tuple[ExecutorState, str]:
    disruption = condition(pod, "DisruptionTarget")
    if disruption and disruption["status"] == "True":
        reason = disruption.get("reason", "")
        return ExecutorState.PREEMPTED, _DISRUPTIONS.get(reason, _join("evicted", reason))
    return ExecutorState.KILLED, DELETED


def read_news(pod: Raw, attempt: str) -> ExecutorChanged:
    metadata, status = pod["metadata"], pod.get("status") or {}
    backend_id = f"{metadata['namespace']}/{metadata['name']}"
    if status.get("phase") == "Running":
        return ExecutorChanged(attempt, ExecutorState.RUNNING, backend_id=backend_id)
    if status.get("phase") not in ENDED:
        waits = (w for w in _states(status, "waiting") if w.get("reason") not in _EXPECTED_WAITS)
        trouble = next((_join(wait.get("reason"), wait.get("message")) for wait in waits), None)
        return ExecutorChanged(attempt, ExecutorState.STARTING, None, trouble, backend_id)
    main = pod["spec"]["containers"][0]["name"]
    ends = sorted(
        _states(status, "terminated"), key=lambda end: (not end["exitCode"], end["name"] != main)
    )
    end = ends[0] if ends else {}
    state, reason = _outcome(pod, end)
    exit_code = 0 if status["phase"] == "Succeeded" else end.get("exitCode")
    # Too little room means that another scheduler was quicker, not that the node is broken.
    at_fault = state is ExecutorState.LOST and not status["reason"].startswith("OutOf")
    return ExecutorChanged(
        attempt, state, exit_code, reason, backend_id, at_fault, receipt=metadata["uid"]
    )


def _outcome(pod: Raw, end: Raw) -> tuple[ExecutorState, str | None]:
    status, stopped = pod["status"], outcome_if_deleted(pod)
    # A process that is told to stop may exit with 0, and has not finished for all that.
    if pod["metadata"].get("deletionGracePeriodSeconds") or stopped[0] is ExecutorState.PREEMPTED:
        return stopped
    if status["phase"] == "Succeeded":
        return ExecutorState.FINISHED, None
    reason = _join(status.get("reason"), status.get("message"))
    if not end and status.get("reason") not in (None, "Evicted", "DeadlineExceeded"):
        return ExecutorState.LOST, f"the kubelet refused it: {reason}"
    if not reason and end.get("reason") != "Error":
        reason = _join(end.get("reason"), end.get("message"))
    return ExecutorState.FAILED, reason or None


def _join(reason: str | None, message: str | None) -> str:
    return ": ".join(filter(None, [reason, message]))[:500]
