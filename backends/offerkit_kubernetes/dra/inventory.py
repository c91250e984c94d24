"""The cluster's devices, from its slices, classes and taint rules. The caller locks."""

import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from offerkit.model.devices import Device
from offerkit.model.nodes import Node
from offerkit.model.resources import GPU
from offerkit.model.selectors import Taint
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.digests import merge
from offerkit_kubernetes.dra import cel
from offerkit_kubernetes.dra.census import Census
from offerkit_kubernetes.dra.classes import DeviceClass, by_resource
from offerkit_kubernetes.dra.listing import Service, Stock, listing_of, services_of
from offerkit_kubernetes.dra.matching import Matcher, Selection, name_of
from offerkit_kubernetes.dra.pools import INVALID, Pools
from offerkit_kubernetes.dra.slices import Published
from offerkit_kubernetes.dra.taints import Tainting, TaintRule, taintings

log = logging.getLogger(__name__)

CLAIMS = "v1/resourceclaims"

# Keys for `Teller.follow`, beside `("selection", name)` and `("resource", name)`.
SETUP = ("devices",)  # The classes, the devices that are left out, or whether any can be read.
ROOM = ("selections",)  # Some have been forgotten.

_LEFT_OUT = ""  # In place of a node, for all the devices that are left out.


def extended_names(amounts: Iterable[tuple[str, int]], gpu_vendor: str) -> list[str]:
    names = (f"{gpu_vendor}/gpu" if name == GPU else name for name, amount in amounts if amount)
    return [name for name in names if "/" in name]


@lru_cache(1 << 16)
def _natural(name: str) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name), name


class Inventory:
    def __init__(self) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self.serving: dict[str, str] = {}  # The class that names each extended resource.
        self.advertised = Counter[str]()  # The nodes whose kubelets have each extended resource.
        self.opening = False  # The backend has yet to see all that it starts with judged.
        self.matcher = Matcher()
        self.census = Census()
        self._pools = Pools()
        self._rules: dict[str, dict[str, TaintRule]] = {}  # By API version.
        # The causes, by path. Until claims have been read, every device would look free.
        self._unread = {CLAIMS: "ResourceClaims have yet to be read"}
        self._services: tuple[Service, ...] = ()
        self._tainting: list[Tainting] = []
        self._needed: set[Selection] = set()  # By those two.
        self._stale: set[str] = set()  # Nodes, since the last `restock`.
        self._unjudged: dict[str, int] = {}  # Each node's last subject, until that is judged.
        self._stocks: dict[str, Stock] = {}
        self._listed: dict[str, dict[str, Device]] = {}  # By node, as is the next.
        self._classes_on: dict[str, dict[str, str]] = {}
        self._left_out: dict[str, list[str]] = {}  # A cache, by selection.
        self._keys: list[Hashable] = []
        self._logged: set[str] = set()

    @property
    def trouble(self) -> str | None:
        """Why no device is listed."""
        return next(iter(self._unread.values()), cel.MISSING)

    def device(self, device_id: str) -> tuple[str, Device] | None:
        """A listed device and its node, as its slice has it now."""
        now = self._pools.by_id.get(device_id)
        if not (now and (listed := self._listed.get(now.node, {}).get(device_id))):
            return None
        if now.node in self._unjudged:
            judged = {"selections": listed.selections, "gpu": listed.gpu, "models": listed.models}
            listed = replace(now.device, taints=self._taints(now), **judged)
        return now.node, listed

    def config_of(self, class_name: str) -> list[Raw] | None:
        return found.config if (found := self.classes.get(class_name)) else None

    def class_for(self, node: str, resource: str) -> str | None:
        return self._classes_on.get(node, {}).get(resource)

    def left_out(self, selection: str) -> list[str]:
        """Why devices of a selection are left out, if any are."""
        if selection not in self._left_out:
            every = self._published(_LEFT_OUT)
            matching = (each for each in every if selection in self._selections(each))
            self._left_out[selection] = sorted({each.left_out or "" for each in matching})
        return self._left_out[selection]

    def set_unread(self, path: str, cause: str | None) -> None:
        """While a kind cannot be read nothing is listed: a device might look free or untainted."""
        before = self.trouble
        self._unread.update({path: cause}) if cause else self._unread.pop(path, None)
        if self.trouble != before:
            self._stale.update(self._pools.on_node)
            self._keys.append(SETUP)

    def apply_slices(self, slices: dict[str, Any], complete: bool) -> None:
        changes = self._pools.apply(slices, complete)
        old, new = ([each for pair in changes for each in pair[n].devices] for n in (0, 1))
        self.matcher.exchange(old, new)
        self._stale.update(each.node for each in (*old, *new) if each.node)
        if any(each.left_out for each in (*old, *new)):
            self._stale.add(_LEFT_OUT)
        if cel.MISSING and self._pools.slices:
            self._log_once(f"no device of any ResourceSlice is listed: {cel.MISSING}")

    def apply_classes(self, classes: dict[str, Any], complete: bool) -> None:
        if merge(self.classes, classes, complete):
            before, self.serving = self.serving, by_resource(self.classes)
            self._keys += (("resource", name) for name in before.keys() ^ self.serving.keys())
            self._keys.append(SETUP)
            for each in self.classes.values():
                self.matcher.want(each.expressions)
            self._follow_setup()

    def apply_rules(self, version: str, rules: dict[str, Any], complete: bool) -> None:
        if merge(self._rules.setdefault(version, {}), rules, complete):
            self._follow_setup()

    def _follow_setup(self) -> None:
        rules = (rule for rules in self._rules.values() for rule in rules.values())
        services = tuple(services_of(self.classes))
        tainting = list(taintings(rules, self.classes, self.matcher))
        if (services, tainting) != (self._services, self._tainting):
            self._services, self._tainting = services, tainting
            self._needed = {self.matcher.selections[each.selection] for each in services}
            self._needed.update(selection for _, selection in tainting if selection)
            self._stale.update(self._pools.on_node)

    def forget_unused(self, is_used: Callable[[Hashable], bool]) -> None:
        kept = {name_of(each.expressions) for each in self.classes.values()}
        kept.update(each.name for each in self._needed)
        if self.matcher.forget_unused(lambda name: name in kept or is_used(("selection", name))):
            self._left_out.clear()
            self._keys.append(ROOM)

    def follow_node(self, old: Node | None, new: Node | None) -> None:
        """Takes a node as its object has it, without devices."""
        before = {name for name in self.serving if self.advertised[name]}
        for node, count in ((old, self.advertised.subtract), (new, self.advertised.update)):
            if node:
                count(extended_names(node.resources.items(), node.gpu_vendor))
        now = {name for name in self.serving if self.advertised[name]}
        self._keys += (("resource", name) for name in sorted(before ^ now))

    def with_devices(self, name: str, node: Node | None) -> Node | None:
        """Lists a node's devices, or none if it is gone."""
        self._classes_on.pop(name, None)
        if node and (stock := self._stocks.get(name)):
            node, self._classes_on[name], yielded = listing_of(node, stock)
            if yielded:
                self._log_once(
                    f"on nodes whose device plugin advertises GPUs of {yielded}, "
                    "those of the ResourceSlices are left out"
                )
        devices = node.devices if node else ()
        if self._listed.pop(name, None) or devices:
            self._keys += (("selection", each) for each in self.census.put(name, devices))
        if devices:
            self._listed[name] = {each.id: each for each in devices}
        return node

    def restock(self) -> list[str]:
        """Returns the nodes whose devices have changed. One that is not judged gains none."""
        if self.opening and self.matcher.due:
            return []
        self._follow_turns()
        subjects, stocks = self.matcher.subjects, dict[str, Stock | None]()
        for node in sorted(self._stale):
            numbers = (subjects[each.facts].number for each in self._published(node))
            self._unjudged[node], stocks[node] = max(numbers, default=-1), self._what_remains(node)
        self._stale.clear()
        awaited = (each.next for each in self.matcher.due if each.ready or each in self._needed)
        horizon = math.inf if self.trouble else min(awaited, default=math.inf)
        for node in [node for node, last in self._unjudged.items() if last < horizon]:
            del self._unjudged[node]
            if node == _LEFT_OUT:
                self._left_out.clear()
                self._keys.append(SETUP)
            else:
                stocks[node] = self._stock(node)
        return list(merge(self._stocks, stocks, False))

    def open(self) -> None:
        self.opening = False
        self._keys.append(SETUP)

    def take_keys(self) -> list[Hashable]:
        keys, self._keys = self._keys, []
        return keys

    def _follow_turns(self) -> None:
        matcher, turned = self.matcher, self.matcher.turned
        self._keys += (("selection", name) for name in sorted(turned | matcher.troubled))
        if turned:
            self._left_out.clear()
            everywhere = any(each.name in turned for each in self._needed)
            for each in self._pools.by_id.values():
                if everywhere or not turned.isdisjoint(self._selections(each)):
                    self._stale.add(each.node)
        matcher.turned, matcher.troubled = set(), set()

    def _selections(self, each: Published) -> set[str]:
        return self.matcher.subjects[each.facts].selections

    def _published(self, node: str) -> list[Published]:
        if node == _LEFT_OUT:
            return [each for pool in self._pools.left_out.values() for each in pool]
        pools = self._pools.on_node.get(node, {}).values()
        return [each for pool in pools for each in pool.devices if each.node == node]

    def _taints(self, each: Published) -> tuple[Taint, ...]:
        added = (
            t.rule.taint for t in self._tainting if t.covers(each.device, self._selections(each))
        )
        return tuple(dict.fromkeys((*each.device.taints, *added)))

    def _stock(self, node: str) -> Stock | None:
        published = self._published(node)
        usable = [each for each in published if not each.left_out]
        if self.trouble or not usable:
            return None
        known, devices = self.matcher.selections, []
        unsure = any(each.left_out == INVALID for each in published)
        for each in sorted(usable, key=lambda each: _natural(each.device.id)):
            names = tuple(sorted(name for name in self._selections(each) if known[name].ready))
            changes = {"taints": self._taints(each), "partial": each.device.partial or unsure}
            devices.append(replace(each.device, selections=names, **changes))
        pools = self._pools.on_node[node].values()
        counters = {name: total for pool in pools for name, total in pool.counters.items()}
        return Stock(tuple(devices), counters, self._services)

    def _what_remains(self, node: str) -> Stock | None:
        """A device that has gone need not wait for those that have come."""
        if not (stock := self._stocks.get(node)):
            return None
        return stock._replace(devices=tuple(d for d in stock.devices if d.id in self._pools.by_id))

    def _log_once(self, message: str) -> None:
        if message not in self._logged:
            self._logged.add(message)
            log.warning("%s", message)
