"""A node's devices as the entries that `files/devices.py` reads back."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from msgspec import to_builtins
from msgspec.structs import asdict, replace

from offerkit.model.devices import Consumable, Device, Quantities
from offerkit.model.nodes import Node
from offerkit.model.pod_rules import present
from offerkit.model.resources import GPU, MEMORY, format_amount

Document = dict[str, Any]


def device_keys(node: Node) -> Document:
    """The keys of a node's entry that concern devices, if any does."""
    # A counter that a node lacks has nothing to give, and a file must say so.
    lacking = {name for device in node.devices for name, _ in device.counters}
    lacking.difference_update(name for name, _ in node.counters)
    return present(
        {
            "devices": [_entry(node, *run) for run in _runs(node.devices)],
            "counters": _sizes(node.counters) | dict.fromkeys(sorted(lacking), "0"),
            "whole_gpus": node.whole_gpus or None,
        }
    )


def _runs(devices: tuple[Device, ...]) -> Iterator[tuple[Device, int | None]]:
    """Equal devices that are numbered from 0 come as one, with their count."""
    place = 0
    while place < len(devices):
        first, count = devices[place], 1
        stem = first.id.removesuffix("-0")
        while stem not in ("", first.id) and devices[place + count : place + count + 1] == (
            replace(first, id=f"{stem}-{count}"),
        ):
            count += 1
        yield (replace(first, id=stem), count) if count > 1 else (first, None)
        place += count


def _entry(node: Node, device: Device, count: int | None) -> Document:
    # The reader puts what a device serves before its selections, so only the first ones go there.
    serves = list(takewhile(node.resources.__contains__, device.selections))
    is_part = device.gpu and GPU not in device.selections
    return present(
        {
            "name": device.id,
            "count": count,
            "serves": serves,
            "selections": list(device.selections[len(serves) :]),
            "gpu": format_amount(GPU, device.gpu) if is_part else None,
            "model": next(iter(device.models), None),
            "aliases": list(device.models[1:]),
            "attributes": dict(device.attributes),
            "capacity": {each.name: _capacity(each) for each in device.capacity},
            "shareable": device.shareable or None,
            "taints": [present(asdict(taint)) for taint in device.taints],
            "counters": _sizes(device.counters),
            "partial": device.partial or None,
        }
    )


def _capacity(capacity: Consumable) -> Document | str:
    given = to_builtins(capacity)  # It leaves the defaults out.
    del given["name"]
    values = [_size(each) for each in given.pop("values", ())]
    entry = present({key: _size(amount) for key, amount in given.items()} | {"values": values})
    return entry if len(entry) > 1 else _size(capacity.value)


def _sizes(quantities: Quantities) -> dict[str, str]:
    return {name: _size(amount) for name, amount in quantities}


def _size(amount: int) -> str:
    return format_amount(MEMORY, amount)
