"""Nodes and reservations as the routes show them."""

from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec

from offerkit.core.scheduler import ClusterView
from offerkit.model.device_use import counted_total
from offerkit.model.errors import NotFoundError, quote
from offerkit.model.nodes import Node
from offerkit.model.resources import CPU, GPU, MAX_DEVICES, MILLI

Data = dict[str, Any]


class _GpuUse(NamedTuple):
    """In thousandths. Who has which GPU of others is known only where they are listed."""

    ours: list[int]  # Of each whole GPU.
    others: list[int]
    our_parts: int = 0  # Of the listed parts that are on none of those.
    other_parts: int = 0


def describe_reservations(view: ClusterView) -> list[Data]:
    return [reservation._asdict() for reservation in view.reservations]


def _reserved_for(view: ClusterView) -> dict[str, str]:
    return {reservation.node: reservation.application for reservation in view.reservations}


def describe_nodes(view: ClusterView) -> list[Data]:
    reserved_for = _reserved_for(view)
    return [_describe(view, row, reserved_for) for row in range(len(view.nodes))]


def describe_node(view: ClusterView, name: str) -> Data:
    row = next((row for row, node in enumerate(view.nodes) if node.name == name), None)
    if row is None:
        raise NotFoundError(f"no node is named {quote(name)}")
    node, keys = view.nodes[row], ("application", "group", "index", "gpus", "devices", "gpu")
    described = _describe(view, row, _reserved_for(view))
    for entry, device in zip(described["devices"], node.devices, strict=True):
        entry["attributes"] = dict(device.attributes)
        entry["capacity"] = {each.name: each.value for each in device.capacity}
    running = [dict(zip(keys, each, strict=True)) for each in view.executors_on(node)]
    return described | {"running": running}


def why_closed(view: ClusterView, name: str) -> str | None:
    """Why a node that offerkit has no cordon on takes no work."""
    node = next((node for node in view.nodes if node.name == name), None)
    if node is None:
        return "it is not in the cluster now"
    causes = {
        f"it is {node.trouble}": node.trouble,
        "the cluster itself has cordoned it": name in view.cordoned,
        "it is closed for its maintenance": node.closed and node.maintenance,
    }
    return "; ".join(cause for cause, holds in causes.items() if holds) or None


def _describe(view: ClusterView, row: int, reserved_for: dict[str, str]) -> Data:
    node = view.nodes[row]
    allocated, free = view.allocated.get(node.name, {}), view.free(row)
    use, counted = _gpu_use(view, node), view.gpu_equivalents.counted
    total, taken = (amounts.get(GPU, 0) for amounts in view.counted(node))
    parts = total - counted(node.resources).get(GPU, 0)
    free_gpu = counted(free).get(GPU, 0) + max(parts - use.our_parts - use.other_parts, 0)
    return msgspec.structs.asdict(node) | {
        "taints": [msgspec.structs.asdict(taint) for taint in node.taints],
        "allocated": {name: allocated.get(name, 0) for name in node.resources},
        "free": free,
        "counted_gpu": {"total": total, "allocated": taken, "free": free_gpu},
        "gpu_model": node.gpu_names[0] if node.gpu_names else "",
        "devices": _devices(view, node) if node.devices else [],
        "counters": dict(node.counters),
        "set_aside_until": view.quarantined_until.get(node.name),
        "schedulable": node.schedulable and not node.trouble,
        "cordoned": node.name in view.cordoned,
        "gpus": use.ours,
        "gpus_of_others": use.others,
        "executors": view.count_on(node),
        "reserved_for": reserved_for.get(node.name),
    }


def _devices(view: ClusterView, node: Node) -> list[Data]:
    listed, *grants = view.device_use(node)
    ours, others = map(listed.shares, grants)
    return [
        {
            "id": device.id,
            "model": next(iter(device.models), ""),
            "gpu": device.gpu,
            "shareable": device.shareable,
            "taints": [msgspec.structs.asdict(taint) for taint in device.taints],
            "ours": ours[device.id],
            "others": others[device.id],
        }
        for device in node.devices
    ]


def _gpu_use(view: ClusterView, node: Node) -> _GpuUse:
    counted = view.devices(node)
    if not node.devices:
        return _GpuUse(counted, [])
    listed, *grants = view.device_use(node)
    (ours, our_parts), (others, other_parts) = map(listed.use, grants)
    # What began while the node still counted its GPUs has no grants.
    ours = [min(sum(pair), MILLI) for pair in zip_longest(ours, counted, fillvalue=0)]
    return _GpuUse(ours, others or [0] * len(ours), our_parts, other_parts)


def _with_parts(view: ClusterView, node: Node) -> tuple[list[int], list[int]]:
    """Our and others' use of each GPU. Parts are drawn as if they filled one after another."""
    use = _gpu_use(view, node)
    total = counted_total(node, view.gpu_equivalents).get(GPU, 0) - node.resources.get(GPU, 0)
    if not total:
        return use.ours, use.others
    gpus = min(-(-total // MILLI), MAX_DEVICES)

    def filled(amount: int) -> list[int]:
        scaled = amount * gpus * MILLI // total
        return [min(max(scaled - gpu * MILLI, 0), MILLI) for gpu in range(gpus)]

    taken = view.gpu_equivalents.gpu_in(view.allocated.get(node.name, {})) + use.our_parts
    ours, both = filled(taken), filled(taken + use.other_parts)
    others = [each - own for each, own in zip(both, ours, strict=True)] if node.devices else []
    return use.ours + ours, use.others + others


def tiles(view: ClusterView) -> list[tuple[object, ...]]:
    """For each node: its name, whether it is open, its GPUs, its percent of CPU in use, whom it
    is reserved for, and what others have of its GPUs."""
    reserved_for = _reserved_for(view)
    return [
        (
            node.name,
            node.schedulable and not node.trouble and node.name not in view.quarantined_until,
            ours,
            100 * view.allocated.get(node.name, {}).get(CPU, 0) // (node.resources.get(CPU) or 1),
            reserved_for.get(node.name),
            others,
        )
        for node in view.nodes
        for ours, others in [_with_parts(view, node)]
    ]
