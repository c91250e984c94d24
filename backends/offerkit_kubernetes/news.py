"""A pod's status as news of an attempt."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from offerkit.model.events import ExecutorChanged
from offerkit.model.explanations import counted
from offerkit.model.runs import ExecutorState, Restarts
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.requests import condition

ENDED = ("Succeeded", "Failed")
DELETED = "the pod was deleted"

_EXPECTED_WAITS = ("ContainerCreating", "PodInitializing")
_LOST_CONTAINER = ("Unknown", "ContainerStatusUnknown")
_PLAIN_ENDS = (None, "Error", "Completed")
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
        return _live_news(pod, attempt, backend_id)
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


def _restarting(pod: Raw) -> Iterator[tuple[Restarts, str]]:
    """Each container that its kubelet has restarted or is about to, and the same in words."""
    spec, status = pod["spec"], pod.get("status") or {}
    for kind, usual in (("initContainer", None), ("container", spec.get("restartPolicy"))):
        policies = {c["name"]: c.get("restartPolicy", usual) for c in spec.get(f"{kind}s") or ()}
        for each in status.get(f"{kind}Statuses") or ():
            state, before = each.get("state") or {}, each.get("lastState") or {}
            end = state.get("terminated") or before.get("terminated")
            if not (end and (before or each.get("restartCount"))):
                continue
            code = end.get("exitCode", 0)
            if "terminated" in state and not code and policies.get(each["name"]) != "Always":
                continue  # It has done its work after all.
            began, ended = read_time(end.get("startedAt")), read_time(end.get("finishedAt"))
            lasted = max(ended - began, 0.0) if began and ended else 0.0
            up_since = read_time((state.get("running") or {}).get("startedAt"))
            ends = each.get("restartCount", 0) + ("running" not in state)
            cause = f" ({end['reason']})" if end.get("reason") not in _PLAIN_ENDS else ""
            text = f"container {each['name']} has ended {counted(ends, 'time')}"
            text += f", last with exit code {code}{cause}"
            wait = (state.get("waiting") or {}).get("reason")
            yield Restarts(ends, code, lasted, up_since), join(wait, text)


def _live_news(pod: Raw, attempt: str, backend_id: str) -> ExecutorChanged:
    status, restarting = pod.get("status") or {}, list(_restarting(pod))
    restarts = tuple(each for each, _ in restarting)
    told = "; ".join(text for _, text in restarting)[:500] or None
    if status.get("phase") == "Running":
        state = ExecutorState.RUNNING
        return ExecutorChanged(attempt, state, None, told, backend_id, restarts=restarts)
    waits = (w for w in _states(status, "waiting") if w.get("reason") not in _EXPECTED_WAITS)
    wait = next(waits, {})
    trouble = join(wait.get("reason"), wait.get("message")) or None
    # An init container may fail until a peer is up.
    stuck = trouble is not None and wait.get("reason") != "CrashLoopBackOff"
    state, reason = ExecutorState.STARTING, trouble if stuck else told or trouble
    return ExecutorChanged(
        attempt, state, None, reason, backend_id, cannot_start=stuck, restarts=restarts
    )


def container_to_read(pod: Raw, follow: bool) -> str:
    """The first container, or an init container whose failure keeps that from starting."""
    status, name = pod.get("status") or {}, str(pod["spec"]["containers"][0]["name"])
    # One who follows a pod that may yet start is waiting for the first container.
    if status.get("phase") not in (("Failed",) if follow else ("Pending", "Failed")):
        return name
    if (condition(pod, "Initialized") or {}).get("status") == "True":
        return name
    for each in status.get("initContainerStatuses") or ():
        state, before = each.get("state") or {}, each.get("lastState") or {}
        if (state.get("terminated") or before.get("terminated") or {}).get("exitCode"):
            return str(each["name"])
    return name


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
