"""Other people's pods as outside workloads, as far as each pod tells by itself."""

import re

from offerkit.model.applications import DEFAULT_GRACE_PERIOD, Group
from offerkit.model.durations import MAX_DURATION
from offerkit.model.neighbours import Identity
from offerkit.model.outside import SYSTEM_CRITICAL, Workload
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.gangs import marks_of, with_gang
from offerkit_kubernetes.owners import Reference
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shapes import read_shape

DEFAULT_GROUP = "pod"

# The API server fills `priority` in, but a typed manifest has only the name.
_BUILT_IN = {
    "system-cluster-critical": SYSTEM_CRITICAL,
    "system-node-critical": SYSTEM_CRITICAL + 1000,
}


def as_name(text: str) -> str:
    """An annotation may hold anything, and a name goes into routes and tables."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text)[:253].strip("._-") or DEFAULT_GROUP


def _seconds(value: float) -> float:
    return min(max(value, 0), MAX_DURATION)


def _gates(spec: Raw) -> str | None:
    names = [gate["name"] for gate in spec.get("schedulingGates") or ()]
    return (
        f"it waits for the scheduling gate {', '.join(names[:5])} to be lifted" if names else None
    )


def read_workload(
    pod: Raw,
    identity: Identity,
    owner: Reference | None,
    settings: KubernetesSettings,
    placed_by_us: bool,
) -> Workload:
    """Its `application` is empty if it names none. `Surroundings` adds the rest."""
    metadata, spec = pod["metadata"], pod["spec"]
    marks = marks_of(metadata)
    application = marks.find(settings.application_keys)
    name = as_name(marks.find(settings.group_keys) or DEFAULT_GROUP)
    group = Group(
        name=name,
        shape=read_shape(pod, outside=True),
        leader=name in settings.leader_groups,
        retries=0,
        may_preempt=spec.get("preemptionPolicy") != "Never",
        max_runtime=_seconds(spec.get("activeDeadlineSeconds") or 0) or None,
        grace_period=_seconds(spec.get("terminationGracePeriodSeconds", DEFAULT_GRACE_PERIOD)),
    )
    workload = Workload(
        id=metadata["uid"],
        name=f"{metadata['namespace']}/{metadata['name']}",
        application=as_name(application) if application else "",
        group=group,
        identity=identity,
        priority=spec.get("priority") or _BUILT_IN.get(spec.get("priorityClassName"), 0),
        placed_by_us=placed_by_us,
        owner=owner.uid if owner else "",
        held=_gates(spec),
        leaving="deletionTimestamp" in metadata,
        daemon=owner is not None and owner.kind in ("apps/daemonsets", "/nodes"),
    )
    return with_gang(workload, pod)
