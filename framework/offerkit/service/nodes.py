"""Nodes and reservations as the routes show them."""

from typing import Any

import msgspec

from offerkit.core.scheduler import ClusterView
from offerkit.model.errors import NotFoundError, quote
from offerkit.model.nodes import Node
from offerkit.model.resources import CPU, GPU, MAX_DEVICES, MILLI

Data = dict[str, Any]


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
    running = [
        {"application": application, "group": group, "index": index, "gpus": gpus}
        for application, group, index, gpus in view.executors_on(view.nodes[row])
    ]
    return _describe(view, row, _reserved_for(view)) | {"running": running}


def _describe(view: ClusterView, row: int, reserved_for: dict[str, str]) -> Data:
    node = view.nodes[row]
    allocated, free = view.allocated.get(node.name, {}), view.free(row)
    amounts = {"total": node.resources, "allocated": allocated, "free": free}
    counted = view.gpu_equivalents.counted
    return msgspec.structs.asdict(node) | {
        "taints": [msgspec.structs.asdict(taint) for taint in node.taints],
        "allocated": {name: allocated.get(name, 0) for name in node.resources},
        "free": free,
        "counted_gpu": {key: counted(each).get(GPU, 0) for key, each in amounts.items()},
        "set_aside_until": view.quarantined_until.get(node.name),
        "schedulable": node.schedulable and not node.trouble,
        "cordoned": node.name in view.cordoned,
        "gpus": view.devices(node),
        "executors": view.count_on(node),
        "reserved_for": reserved_for.get(node.name),
    }


def _divided_gpus(view: ClusterView, node: Node) -> list[int]:
    """The use of a node's parts of GPUs, as if they filled one GPU after another."""
    gpu_in = view.gpu_equivalents.gpu_in
    if not (total := gpu_in(node.resources)):
        return []
    gpus = min(-(-total // MILLI), MAX_DEVICES)
    used = gpu_in(view.allocated.get(node.name, {})) * gpus * MILLI // total
    return [min(max(used - gpu * MILLI, 0), MILLI) for gpu in range(gpus)]


def tiles(view: ClusterView) -> list[tuple[object, ...]]:
    """For each node: its name, whether it is open, its GPUs, its percent of CPU in use, and whom
    it is reserved for."""
    reserved_for = _reserved_for(view)
    return [
        (
            node.name,
            node.schedulable and not node.trouble and node.name not in view.quarantined_until,
            view.devices(node) + _divided_gpus(view, node),
            100 * view.allocated.get(node.name, {}).get(CPU, 0) // (node.resources.get(CPU) or 1),
            reserved_for.get(node.name),
        )
        for node in view.nodes
    ]
