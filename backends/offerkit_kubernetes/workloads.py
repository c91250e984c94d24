"""Other people's pods as outside workloads. Keys from the settings say where each belongs."""

import re
from collections.abc import Sequence

from offerkit.model.applications import DEFAULT_GRACE_PERIOD, DEFAULT_QUEUE, Group
from offerkit.model.neighbours import Identity
from offerkit.model.outside import Workload
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.settings import Key, KubernetesSettings
from offerkit_kubernetes.shapes import read_shape

DEFAULT_GROUP = "pod"


def look_up(metadata: Raw, keys: Sequence[Key]) -> str | None:
    labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
    return next(
        filter(None, (labels.get(k.label) or annotations.get(k.annotation) for k in keys)), None
    )


def as_name(text: str) -> str:
    """An annotation may hold anything, and a name goes into routes and tables."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text)[:253].strip("._-") or DEFAULT_GROUP


def read_workload(pod: Raw, identity: Identity, settings: KubernetesSettings) -> Workload:
    metadata, spec = pod["metadata"], pod["spec"]
    owners = (
        owner["name"] for owner in metadata.get("ownerReferences") or () if owner.get("controller")
    )
    application = look_up(metadata, settings.application_keys) or next(owners, metadata["name"])
    name = as_name(look_up(metadata, settings.group_keys) or DEFAULT_GROUP)
    group = Group(
        name=name,
        shape=read_shape(pod),
        leader=name in settings.leader_groups,
        retries=0,
        max_runtime=spec.get("activeDeadlineSeconds"),
        grace_period=spec.get("terminationGracePeriodSeconds", DEFAULT_GRACE_PERIOD),
    )
    return Workload(
        id=metadata["uid"],
        name=f"{metadata['namespace']}/{metadata['name']}",
        application=as_name(application),
        group=group,
        identity=identity,
        # YuniKorn's queues all lie under `root`.
        queue=(look_up(metadata, settings.queue_keys) or DEFAULT_QUEUE).removeprefix("root."),
        priority=spec.get("priority") or 0,
    )
