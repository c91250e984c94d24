"""The devices of one node, and which of them each request could have if all were free."""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from offerkit.core.state.devices.needs import DeviceNeeds
from offerkit.model.devices import Device, DeviceClaim, DeviceRequest, Grant
from offerkit.model.nodes import Node
from offerkit.model.resources import GPU, MILLI

_NEEDS_KEPT = 64


class Option(NamedTuple):
    """A device that suits a request, and what the request would get."""

    place: int
    grant: Grant


class Alternative(NamedTuple):
    """One way to meet a request."""

    options: list[Option]
    wanted: int
    rank: int = 0  # Its place among its request's.
    alone: bool = False  # It takes only devices that nobody has any part of.

    def gpu_range(self) -> tuple[int, int]:
        """The least and the most thousandths of a GPU that it can come to."""
        worth = sorted(option.grant.gpu for option in self.options)
        return sum(worth[: self.wanted]), sum(worth[-self.wanted :])


class Slot(NamedTuple):
    """One request. One for a served resource has no claim."""

    claim: DeviceClaim | None
    alternatives: list[Alternative]


class Layout(Struct, frozen=True, cache_hash=True):
    """A node's devices without what only names them. Nodes with equal ones can meet the same."""

    devices: tuple[Device, ...]
    rest: Hashable


@lru_cache(1024)
def _interned(layout: Layout) -> Layout:
    return layout


class Inventory:
    """A device is known by its place in `devices`."""

    def __init__(self, node: Node) -> None:
        self.devices = devices = node.devices
        self.counters = dict(node.counters)
        self.places = {device.id: place for place, device in enumerate(devices)}
        self.served = frozenset(node.resources.keys() & {s for d in devices for s in d.selections})
        in_gpus = (place for place, device in enumerate(devices) if GPU in device.selections)
        self.gpus = list(in_gpus) if GPU in self.served else []
        self.shares_gpus = any(devices[g].shareable and devices[g].capacity for g in self.gpus)
        products = Counter(device.models for device in devices if device.gpu)
        self.commonness = [products[device.models] for device in devices]  # Of each one's model.
        self.attributes = [dict(device.attributes) for device in devices]
        anonymous = tuple(self._anonymous())
        self.layout = _interned(Layout(anonymous, (self.served, tuple(self.counters.values()))))
        numbers: dict[Device, int] = {}
        # Devices of one kind can swap places in any choice.
        self.kinds = [numbers.setdefault(device, len(numbers)) for device in anonymous]
        self._slots: dict[DeviceNeeds, list[Slot]] = {}

    def _anonymous(self) -> Iterator[Device]:
        """A value that no other device has, such as a serial number, matches as any such does."""
        counts = Counter(item for device in self.devices for item in device.attributes)
        numbers = {name: str(number) for number, name in enumerate(self.counters)}
        for device in self.devices:
            shown = (item if counts[item] > 1 else (f"{item[0]} ", 0) for item in device.attributes)
            counters = tuple((numbers.get(name, ""), amount) for name, amount in device.counters)
            yield replace(device, id="", attributes=tuple(shown), counters=counters)

    def whole_of(self, device: str) -> Hashable:
        """Equal for devices that overlap, as far as the first counter of each tells."""
        drawn = self.devices[self.places[device]].counters if device in self.places else ()
        return drawn[0][:1] if drawn else device

    def slots(self, needs: DeviceNeeds) -> list[Slot]:
        if needs not in self._slots:
            if len(self._slots) >= _NEEDS_KEPT:
                self._slots.clear()
            self._slots[needs] = [
                Slot(claim, [self._alternative(needs, claim, *each) for each in enumerate(entry)])
                for claim in needs.claims
                for entry in claim.requests
            ] + [
                Slot(None, [self._serving(needs, name, amount)])
                for name, amount in needs.amounts
                if name in self.served
            ]
        return self._slots[needs]

    def most_gpu(self, needs: DeviceNeeds, limit: int) -> int:
        """A bound on the GPU of any way that stays within `limit`. It is 0 where there is none."""
        total = 0
        for slot in self.slots(needs):
            ranges = (a.gpu_range() for a in slot.alternatives if len(a.options) >= a.wanted)
            if not (within := [most for least, most in ranges if least <= limit]):
                return 0
            total += max(within)
        return min(total, limit)

    def _selected(self, selection: str) -> Iterator[tuple[int, Device]]:
        return (each for each in enumerate(self.devices) if selection in each[1].selections)

    def _alternative(
        self, needs: DeviceNeeds, claim: DeviceClaim, rank: int, request: DeviceRequest
    ) -> Alternative:
        asked, options, suitable = dict(request.capacity), [], 0
        for place, device in self._selected(request.selection):
            if (consumed := device.consumed_by(asked)) is None:
                continue
            suitable += 1
            taints = () if needs.tolerant else device.taints
            if all(any(each.tolerates(taint) for each in request.tolerations) for taint in taints):
                worth = device.worth(consumed)
                grant = Grant(device.id, request.name, claim.name, consumed, worth, claim.shared)
                options.append(Option(place, grant))
        if request.count is not None:
            return Alternative(options, request.count, rank)
        known = not any(device.partial for device in self.devices)
        return Alternative(options if known else [], suitable or 1, rank)

    def _serving(self, needs: DeviceNeeds, name: str, amount: int) -> Alternative:
        count, share = divmod(amount, MILLI) if name == GPU else (amount, 0)
        options = []
        for place, device in self._selected(name):
            if name != GPU:
                consumed, worth = device.consumed_by({}), 0
            elif needs.models and device.models and set(needs.models).isdisjoint(device.models):
                continue
            else:
                consumed, worth = device.consumed_by_part(share or MILLI), share or MILLI
            if consumed is not None and (needs.tolerant or not device.taints):
                options.append(Option(place, Grant(device.id, name, "", consumed, worth)))
        return Alternative(options, count or 1, alone=name == GPU and not share)
