"""Other people's pods as outside workloads. Keys from the settings say where each belongs."""

import re
from collections.abc import Sequence

from offerkit.model.applications import DEFAULT_GRACE_PERIOD, DEFAULT_QUEUE, Group
from offerkit.model.durations import MAX_DURATION
from offerkit.model.events import MemberFinished
from offerkit.model.neighbours import Identity
from offerkit.model.outside import SYSTEM_CRITICAL, Workload
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.gangs import gang_name, with_gang
from offerkit_kubernetes.settings import YUNIKORN, Key, KubernetesSettings
from offerkit_kubernetes.shapes import read_shape

DEFAULT_GROUP = "pod"

_ALLOW_PREEMPTION = f"{YUNIKORN}/allow-preemption"
_LONGEST_QUEUE = 1024
# The API server fills `priority` in, but a typed manifest has only the name.
_BUILT_IN = {
    "system-cluster-critical": SYSTEM_CRITICAL,
    "system-node-critical": SYSTEM_CRITICAL + 1000,
}


def look_up(metadata: Raw, keys: Sequence[Key]) -> str | None:
    labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
    return next(
        filter(None, (labels.get(k.label) or annotations.get(k.annotation) for k in keys)), None
    )


def as_name(text: str) -> str:
    """An annotation may hold anything, and a name goes into routes and tables."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text)[:253].strip("._-") or DEFAULT_GROUP


def _controller(metadata: Raw) -> Raw:
    return next(
        (each for each in metadata.get("ownerReferences") or () if each.get("controller")), {}
    )


def _owner(metadata: Raw) -> str:
    controller = _controller(metadata)
    return str(controller.get("uid") or controller.get("name", ""))


def read_finished_member(metadata: Raw) -> MemberFinished | None:
    """What a pod that has succeeded still means to its gang."""
    gang = gang_name(metadata)
    return (
        MemberFinished(metadata["uid"], metadata["namespace"], gang, _owner(metadata))
        if gang
        else None
    )


def _seconds(value: float) -> float:
    return min(max(value, 0), MAX_DURATION)


def read_workload(
    pod: Raw, identity: Identity, settings: KubernetesSettings, placed_by_us: bool
) -> Workload:
    metadata, spec = pod["metadata"], pod["spec"]
    controller = _controller(metadata)
    application = (
        look_up(metadata, settings.application_keys)
        or gang_name(metadata)
        or controller.get("name", metadata["name"])
    )
    name = as_name(look_up(metadata, settings.group_keys) or DEFAULT_GROUP)
    deadline = spec.get("activeDeadlineSeconds")
    queue = look_up(metadata, settings.queue_keys) or DEFAULT_QUEUE
    group = Group(
        name=name,
        shape=read_shape(pod),
        leader=name in settings.leader_groups,
        retries=0,
        preemptible=(metadata.get("annotations") or {}).get(_ALLOW_PREEMPTION) != "false",
        may_preempt=spec.get("preemptionPolicy") != "Never",
        max_runtime=_seconds(deadline or 0) or None,
        grace_period=_seconds(spec.get("terminationGracePeriodSeconds", DEFAULT_GRACE_PERIOD)),
    )
    workload = Workload(
        id=metadata["uid"],
        name=f"{metadata['namespace']}/{metadata['name']}",
        application=as_name(application),
        group=group,
        identity=identity,
        # YuniKorn's queues all lie under `root`.
        queue=queue.removeprefix("root.")[:_LONGEST_QUEUE],
        priority=spec.get("priority") or _BUILT_IN.get(spec.get("priorityClassName"), 0),
        placed_by_us=placed_by_us,
        owner=_owner(metadata),
    )
    return with_gang(workload, metadata)
