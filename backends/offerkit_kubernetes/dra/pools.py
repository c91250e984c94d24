"""Slices put together as pools, and which of their devices can be allocated."""

import logging
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from offerkit_kubernetes.digests import merge
from offerkit_kubernetes.dra.slices import Published, Slice, set_of

log = logging.getLogger(__name__)

INVALID = "are in a pool that is not valid"


class Pool(NamedTuple):
    devices: tuple[Published, ...]
    counters: dict[str, int]
    fault: str | None = None  # Set only once all its slices are there.


NO_POOL = Pool((), {})


def _fault(devices: list[Published], counters: list[tuple[str, int]]) -> str | None:
    known = dict(counters)
    if len({each.device.id for each in devices}) < len(devices):
        return "two of its devices have one name"
    if len(known) < len(counters):
        return "two of its counters have one name"
    unknown = (name for each in devices for name, _ in each.device.counters if name not in known)
    return next((f"it lacks the counter {name}" for name in unknown), None)


def _sets(each: Published) -> set[str]:
    return {set_of(name) for name, _ in each.device.counters}


def _without_overlaps(devices: list[Published]) -> Iterator[Published]:
    """A node's counters can be kept only if all that draws on them is listed on that node."""
    homes: dict[str, set[str]] = {}
    for each in devices:
        for name in _sets(each):
            homes.setdefault(name, set()).add("" if each.left_out else each.node)
    for each in devices:
        if not each.left_out and any(homes[name] != {each.node} for name in _sets(each)):
            each = each._replace(left_out="share counters with devices beyond their node's list")
        yield each


def _assemble(slices: Collection[Slice]) -> Pool:
    newest = max(each.generation for each in slices)
    current = [each for each in slices if each.generation == newest]
    devices = [device for each in current for device in each.devices]
    counters = [counter for each in current for counter in each.counters]
    partial = any(each.slices != len(current) for each in current)
    if fault := _fault(devices, counters):
        unusable = tuple(each._replace(left_out=INVALID) for each in devices)
        return Pool(unusable, {}, None if partial else fault)
    if partial:
        devices = [each._replace(device=replace(each.device, partial=True)) for each in devices]
    return Pool(tuple(_without_overlaps(devices)), dict(counters))


class Pools:
    def __init__(self) -> None:
        self.slices: dict[str, Slice] = {}
        self.by_id: dict[str, Published] = {}  # Those that can be allocated.
        self.on_node: dict[str, dict[str, Pool]] = {}
        self.left_out: dict[str, list[Published]] = {}  # By pool.
        self._members: dict[str, dict[str, Slice]] = {}
        self._pools: dict[str, Pool] = {}

    def apply(self, slices: dict[str, Any], complete: bool) -> list[tuple[Pool, Pool]]:
        """Returns each pool that has changed, as it was and as it is."""
        touched: dict[str, None] = {}
        for name, old in merge(self.slices, slices, complete).items():
            if old:
                del self._members[old.pool][name]
                touched[old.pool] = None
            if new := self.slices.get(name):
                self._members.setdefault(new.pool, {})[name] = new
                touched[new.pool] = None
        return [(old, new) for old, new in map(self._renew, touched) if old != new]

    def _renew(self, name: str) -> tuple[Pool, Pool]:
        old = self._pools.pop(name, NO_POOL)
        self._remove(name, old)
        if not self._members[name]:
            del self._members[name]
            return old, NO_POOL
        self._pools[name] = new = _assemble(self._members[name].values())
        for each in new.devices:
            if each.left_out:
                self.left_out.setdefault(name, []).append(each)
            else:
                self.by_id[each.device.id] = each
            if each.node:
                self.on_node.setdefault(each.node, {})[name] = new
        if new.fault and new.fault != old.fault:
            log.warning("the devices of the pool %s are left out: %s", name, new.fault)
        return old, new

    def _remove(self, name: str, pool: Pool) -> None:
        self.left_out.pop(name, None)
        for each in pool.devices:
            self.by_id.pop(each.device.id, None)
        for node in {each.node for each in pool.devices if each.node}:
            del self.on_node[node][name]
            if not self.on_node[node]:
                del self.on_node[node]
