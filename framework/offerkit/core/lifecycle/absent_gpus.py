"""A node's listed GPUs while they have all vanished, as when their driver restarts."""

from msgspec.structs import replace

from offerkit.model.devices import Device
from offerkit.model.nodes import Node
from offerkit.model.resources import GPU


def vanished(node: Node, before: Node) -> list[Device]:
    """The GPUs and parts of GPUs that it listed before, if it has none of any kind now."""
    if node.resources.get(GPU) or any(each.gpu for each in node.devices):
        return []
    return [each for each in before.devices if each.gpu]


def with_vanished(node: Node, before: Node, devices: list[Device]) -> Node:
    """The node as if it still had them, so that what is reserved or counted on it stands."""
    ids, selections = {d.id for d in devices}, {name for d in devices for name in d.selections}
    served = {name: amount for name, amount in before.resources.items() if name in selections}
    return replace(
        node,
        resources=served | node.resources,
        gpu_vendor=before.gpu_vendor,
        gpu_model=before.gpu_model,
        devices=(*devices, *(each for each in node.devices if each.id not in ids)),
        counters=tuple((dict(before.counters) | dict(node.counters)).items()),
    )
