"""Writing the status of the PodGroups whose scheduler is the one to write it."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from offerkit_kubernetes.api import MERGE_PATCH, Api, ApiError, Raw, path_of
from offerkit_kubernetes.keys import NATIVE, VOLCANO
from offerkit_kubernetes.news import ENDED
from offerkit_kubernetes.pod_groups import GroupName, PodGroup
from offerkit_kubernetes.pods import Pod
from offerkit_kubernetes.reporter import timestamp
from offerkit_kubernetes.shared import Shared, contained

log = logging.getLogger(__name__)

_CLAIM_AFTER = 2.0  # Seconds for pods or another scheduler to show that a group is not ours.


def _has_started(group: PodGroup, pods: list[Pod]) -> bool:
    return sum(bool(pod.node) for pod in pods) >= (group.spec.minimum or 1)


def _why(pods: list[Pod]) -> str | None:
    waiting = [pod for pod in pods if pod.reported and not pod.node]
    oldest = min(waiting, key=lambda pod: (pod.created, pod.name), default=None)
    return oldest.reported[1] if oldest and oldest.reported else None


def _with_condition(group: PodGroup, condition: Raw, replaces: tuple[str, ...]) -> list[Raw]:
    listed = group.status.get("conditions") or []
    if any(condition.items() <= each.items() for each in listed):
        return listed
    others = [each for each in listed if each["type"] not in replaces]
    return [*others, condition | {"lastTransitionTime": timestamp()}]


def _volcano(group: PodGroup, version: str, pods: list[Pod]) -> Raw:
    """Volcano's and Kubeflow's controllers make no pod while the phase is empty or `Pending`."""
    phases, started = Counter(pod.phase for pod in pods), _has_started(group, pods)
    status: Raw = {name.lower(): phases[name] or None for name in ("Running", *ENDED)}
    over = all(phase in ENDED for phase in phases)
    status["phase"] = "Inqueue" if not started else "Completed" if over else "Running"
    kinds, why = ("Scheduled", "Unschedulable"), _why(pods)
    if started:
        condition = {"type": "Scheduled", "status": "True", "reason": "Scheduled"}
        status["conditions"] = _with_condition(group, condition, kinds)
    elif why:
        condition = {"type": "Unschedulable", "status": "True", "reason": "NotEnoughResources"}
        status["conditions"] = _with_condition(group, condition | {"message": why}, kinds)
    if not pods and group.status.get("phase") == "Completed":
        return {}  # Its pods have been cleared away.
    return status


def _native(group: PodGroup, version: str, pods: list[Pod]) -> Raw:
    """The condition never goes back from true."""
    kind = "PodGroupScheduled" if version == "v1alpha2" else "PodGroupInitiallyScheduled"
    listed = group.status.get("conditions") or []
    started, why = _has_started(group, pods), _why(pods)
    if not (started or why) or any((c["type"], c["status"]) == (kind, "True") for c in listed):
        return {}
    condition = {
        "type": kind,
        "status": str(started),
        "reason": "Scheduled" if started else "Unschedulable",
        "message": "its minimum is bound" if started else why,
        "observedGeneration": group.generation,
    }
    return {"conditions": _with_condition(group, condition, (kind,))}


# Coscheduling's and KAI's PodGroups have controllers of their own for this.
_STATUSES: dict[str, Callable[[PodGroup, str, list[Pod]], Raw]] = {
    VOLCANO.group: _volcano,
    NATIVE.group: _native,
}


class GroupStatus:
    def __init__(self, api: Api, shared: Shared) -> None:
        self._api = api
        self._shared = shared
        self._unclaimed: dict[GroupName, float] = {}  # Since when nothing has said whose each is.
        self._writing: set[GroupName] = set()
        self._has_complained = False

    def tick(self) -> None:
        """Called with the view locked."""
        around = self._shared.view.around
        names = (around.stale_groups | self._unclaimed.keys()) - self._writing
        around.stale_groups -= names
        for name in names:
            with contained(f"the status of the PodGroup {name.namespace}/{name.name}"):
                self._review(name)

    def _review(self, name: GroupName) -> None:
        view, since = self._shared.view, self._unclaimed.pop(name, time.monotonic())
        if name.api not in _STATUSES or (found := view.around.pod_group(name)) is None:
            return
        (version, group), pods = found, list(view.members.get(name, {}).values())
        owner = view.around.owner(group.owner) if group.owner else None
        ours = any(pod.ours for pod in pods) if pods else owner and owner.ours
        if ours is None and not group.status.get("conditions"):
            ours = time.monotonic() >= since + _CLAIM_AFTER
            if not ours:
                self._unclaimed[name] = since
        status = _STATUSES[name.api](group, version, pods) if ours else {}
        if any((group.status.get(key) or None) != value for key, value in status.items()):
            self._writing.add(name)
            patch = {"metadata": {"resourceVersion": group.revision}, "status": status}
            self._shared.add(partial(self._write, name, version, patch))

    def _write(self, name: GroupName, version: str, patch: Raw) -> None:
        path = path_of("podgroups", name.namespace, name.name, api=f"apis/{name.api}/{version}")
        again = False
        try:
            try:
                self._api.call("PATCH", f"{path}/status", patch, MERGE_PATCH)
            except ApiError as error:
                if error.status != 404:
                    raise
                # Volcano's definition has no status subresource.
                self._api.call("PATCH", path, patch, MERGE_PATCH)
        except ApiError as error:
            again = error.in_doubt or error.status == 403
            if error.status not in (404, 409) and not self._has_complained:
                self._has_complained = True
                log.warning("cannot write the status of %s: %s", path, error)
        with self._shared.changing() as view:
            self._writing.discard(name)
            if again:
                view.around.stale_groups.add(name)
