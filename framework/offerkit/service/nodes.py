"""Nodes and reservations as the routes show them."""

from typing import Any

import msgspec

from offerkit.core.scheduler import ClusterView
from offerkit.model.errors import NotFoundError, quote
from offerkit.model.resources import CPU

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
    allocated = view.allocated.get(node.name, {})
    return msgspec.structs.asdict(node) | {
        "taints": [msgspec.structs.asdict(taint) for taint in node.taints],
        "allocated": {name: allocated.get(name, 0) for name in node.resources},
        "free": view.free(row),
        "set_aside_until": view.quarantined_until.get(node.name),
        "schedulable": node.schedulable and not node.trouble,
        "cordoned": node.name in view.cordoned,
        "gpus": view.devices(node),
        "executors": view.count_on(node),
        "reserved_for": reserved_for.get(node.name),
    }


def tiles(view: ClusterView) -> list[tuple[object, ...]]:
    """For each node: its name, whether it is open, its GPUs, its percent of CPU in use, and whom
    it is reserved for."""
    reserved_for = _reserved_for(view)
    return [
        (
            node.name,
            node.schedulable and not node.trouble and node.name not in view.quarantined_until,
            view.devices(node),
            100 * view.allocated.get(node.name, {}).get(CPU, 0) // (node.resources.get(CPU) or 1),
            reserved_for.get(node.name),
        )
        for node in view.nodes
    ]
