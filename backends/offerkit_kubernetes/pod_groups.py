"""PodGroups, of whichever scheduler, in one form."""

from typing import Any, NamedTuple

import msgspec

from offerkit.model.applications import DEFAULT_QUEUE, MAX_EXECUTORS
from offerkit.model.outside import TIER
from offerkit.model.resources import CPU, GPU, MEMORY
from offerkit.model.shapes import Size, Topology
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.decoding import dig
from offerkit_kubernetes.keys import GroupApi
from offerkit_kubernetes.owners import Reference, controller_of
from offerkit_kubernetes.requests import read_quantities, to_amounts

_MOST_RESOURCES = 8  # Of a total. Each is one more kind for the planner.
_LONGEST_LABEL = 317


class GroupName(NamedTuple):
    api: str  # Its group.
    namespace: str
    name: str


class GroupSpec(NamedTuple):
    minimum: int | None = None
    queue: str | None = None
    total: Size = ()
    topology: Topology | None = None
    priority_class: str | None = None
    trouble: str | None = None  # Why its pods must wait.
    gpu_vendor: str | None = None  # Of the total.


class PodGroup(NamedTuple):
    spec: GroupSpec
    owner: Reference | None = None
    status: Raw = {}
    revision: str = ""
    generation: int = 0


def _field(spec: Raw, path: str, kind: Any) -> Any:
    """A custom resource is validated only as far as its definition says."""
    try:
        return msgspec.convert(dig(spec, path), kind | None) if path else None
    except msgspec.ValidationError as error:
        raise ValueError(f"{path}: {error}") from None


def _total(listed: Raw | None) -> tuple[Size, str | None]:
    """With its GPUs' vendor. Volcano's controllers also list what a ResourceQuota would count."""
    quota = ("requests.", "limits.", "count/")
    wanted = {k: v for k, v in (listed or {}).items() if k != "pods" and not k.startswith(quota)}
    amounts, vendors = to_amounts(read_quantities(wanted))
    names = sorted(amounts, key=lambda name: (name not in (CPU, MEMORY, GPU), name))
    total = tuple((name, amounts[name]) for name in names[:_MOST_RESOURCES])
    return total, next(iter(vendors), None)


def as_label(text: str | None) -> str | None:
    """A node label as someone typed it. It must not pass for a tier, which has a space."""
    return "_".join((text or "").split())[:_LONGEST_LABEL] or None


def network_topology(mode: str | None, tier: int | None, label: str | None) -> Topology | None:
    """Volcano's rule. Where it finds tiers from labels, each is named after its label."""
    level = as_label(label) or (None if tier is None else f"{TIER}{tier}")
    if (mode or "").lower() == "soft":
        return Topology(preferred=level or f"{TIER}1")
    return Topology(required=level) if level else None


def read_pod_group(raw: Raw, api: GroupApi) -> PodGroup:
    spec = raw.get("spec") or {}
    required, preferred = (as_label(_field(spec, at, str)) for at in (api.required, api.preferred))
    topology = network_topology(
        _field(spec, "networkTopology.mode", str),
        _field(spec, "networkTopology.highestTierAllowed", int),
        _field(spec, "networkTopology.highestTierName", str),
    )
    queue, unread = _field(spec, "queue", str), [name for name in api.unread if spec.get(name)]
    total, vendor = _total(_field(spec, "minResources", dict))
    read = GroupSpec(
        min(max(_field(spec, api.minimum, int) or 1, 1), MAX_EXECUTORS),
        None if queue == DEFAULT_QUEUE else queue,  # The definition fills that in.
        total,
        Topology(required, preferred) if required or preferred else topology,
        _field(spec, "priorityClassName", str),
        f"has {unread[0]}, which offerkit cannot honour" if unread else None,
        vendor,
    )
    return _with_spec(raw, read)


def unreadable_pod_group(raw: Raw, cause: str) -> PodGroup:
    """It still gets a status, so that its pods are made and can say why they wait."""
    return _with_spec(raw, GroupSpec(trouble=f"cannot be read: {cause}"))


def _with_spec(raw: Raw, spec: GroupSpec) -> PodGroup:
    metadata, status = raw["metadata"], raw.get("status")
    versions = (metadata.get("resourceVersion", ""), metadata.get("generation", 0))
    status = status if isinstance(status, dict) else {}
    return PodGroup(spec, controller_of(metadata), status, *versions)
