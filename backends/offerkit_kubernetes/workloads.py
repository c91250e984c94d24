"""Other people's pods as outside workloads. Keys from the settings say where each belongs."""

import re
from collections.abc import Sequence

from offerkit.model.applications import DEFAULT_GRACE_PERIOD, DEFAULT_QUEUE, Group
from offerkit.model.durations import MAX_DURATION
from offerkit.model.neighbours import Identity
from offerkit.model.outside import Workload
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.gangs import gang_name, with_gang
from offerkit_kubernetes.settings import YUNIKORN, Key, KubernetesSettings
from offerkit_kubernetes.shapes import read_shape

DEFAULT_GROUP = "pod"

_ALLOW_PREEMPTION = f"{YUNIKORN}/allow-preemption"
_LONGEST_QUEUE = 1024


def look_up(metadata: Raw, keys: Sequence[Key]) -> str | None:
    labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
    return next(
        filter(None, (labels.get(k.label) or annotations.get(k.annotation) for k in keys)), None
    )


def as_name(text: str) -> str:
    """An annotation may hold anything, and a name goes into routes and tables."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text)[:253].strip("._-") or DEFAULT_GROUP


def _seconds(value: float) -> float:
    return min(max(value, 0), MAX_DURATION)


def read_workload(
    pod: Raw, identity: Identity, settings: KubernetesSettings, placed_by_us: bool
) -> Workload:
    metadata, spec = pod["metadata"], pod["spec"]
    owners = (
        owner["name"] for owner in metadata.get("ownerReferences") or () if owner.get("controller")
    )
    application = (
        look_up(metadata, settings.application_keys)
        or gang_name(metadata)
        or next(owners, metadata["name"])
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
        priority=spec.get("priority") or 0,
        placed_by_us=placed_by_us,
    )
    return with_gang(workload, metadata)
