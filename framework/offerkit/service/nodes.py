"""Nodes and reservations as the routes show them."""

from typing import Any

import msgspec

from offerkit.core.scheduler import ClusterView
from offerkit.model.errors import NotFoundError, quote
from offerkit.model.nodes import Node
from offerkit.model.resources import GPU
from offerkit.service.gpu_use import gpu_use, gpus_of_others

Data = dict[str, Any]


def describe_reservations(view: ClusterView) -> list[Data]:
    return [reservation._asdict() for reservation in view.reservations]


def holders(view: ClusterView) -> dict[str, str]:
    """The application that room is reserved or nominated for, by node."""
    nominated = {node: each.application for node, each in view.nominated.items()}
    return nominated | {each.node: each.application for each in view.reservations}


def describe_nodes(view: ClusterView) -> list[Data]:
    reserved_for = holders(view)
    return [_describe(view, row, reserved_for) for row in range(len(view.nodes))]


def describe_node(view: ClusterView, name: str) -> Data:
    row = next((row for row, node in enumerate(view.nodes) if node.name == name), None)
    if row is None:
        raise NotFoundError(f"no node is named {quote(name)}")
    node, keys = view.nodes[row], ("application", "group", "index", "gpus", "devices", "gpu")
    described = _describe(view, row, holders(view))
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
    use, counted = gpu_use(view, node), view.gpu_equivalents.counted
    if node.counters:
        listed, *grants = view.device_use(node)
        left = listed.left_of([grant.device for each in grants for grant in each])
        free |= {name: min(free[name], left[name]) for name in left if name in free.keys() - {GPU}}
    total, taken = (amounts.get(GPU, 0) for amounts in view.counted(node))
    parts = total - counted(node.resources).get(GPU, 0)
    free_gpu = counted(free).get(GPU, 0) + max(parts - use.our_parts - use.other_parts, 0)
    others = gpus_of_others(view, node, use)
    # A GPU and its parts may both be free, and are one GPU.
    free_gpu = min(free_gpu, total - taken - (others or 0)) if node.counters else free_gpu
    return msgspec.structs.asdict(node) | {
        "taints": [msgspec.structs.asdict(taint) for taint in node.taints],
        "allocated": {name: allocated.get(name, 0) for name in node.resources},
        "free": free,
        "counted_gpu": {
            "total": total,
            "allocated": taken,
            "free": free_gpu,
            "others": others,
        },
        "gpu_model": node.gpu_names[0] if node.gpu_names else "",
        "devices": _devices(view, node) if node.devices else [],
        "counters": dict(node.counters),
        "set_aside_until": view.quarantined_until.get(node.name),
        "schedulable": node.schedulable and not node.trouble,
        "cordoned": node.name in view.cordoned,
        "gpus": use.ours,
        "gpus_of_others": use.others,
        "offered_at": view.offered_at.get(node.name),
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
            "part_of": listed.splits(device.id),
            "ours": ours[device.id],
            "others": others[device.id],
        }
        for device in node.devices
    ]
