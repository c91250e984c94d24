"""What is left of one node's devices."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from offerkit.core.state.devices.inventory import Inventory
from offerkit.model.devices import Grant
from offerkit.model.resources import MILLI


class Use(NamedTuple):
    """Of a device that somebody has."""

    left: tuple[int, ...] | None  # Of each capacity. `None` if nobody else may have any.
    gpu: int  # The thousandths that are taken.


_CLOSED = Use(None, MILLI)


class Stock:
    """It takes whatever it is told to, since another scheduler can over-commit a device."""

    __slots__ = ("counters", "inventory", "shared", "uses")

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.uses: dict[int, Use] = {}  # By place.
        self.counters = inventory.counters.copy()
        self.shared: dict[str, Sequence[Grant]] = {}  # By claim: what a further user joins.

    def copy(self) -> "Stock":
        other = Stock(self.inventory)
        other.uses, other.shared = self.uses.copy(), self.shared.copy()
        other.counters = self.counters.copy()
        return other

    def signature(self) -> Hashable:
        """Equal for stocks that can meet the same needs, unless those join a shared claim."""
        return self.inventory.layout, frozenset(self.uses.items()), tuple(self.counters.values())

    def has_room(self, place: int, grant: Grant) -> bool:
        if (use := self.uses.get(place)) is None:
            return self._counters_allow(place)
        if use.left is None or not (grant.claim or use.gpu + grant.gpu <= MILLI):
            return False
        return all(left >= each[1] for left, each in zip(use.left, grant.consumed, strict=False))

    def _counters_allow(self, place: int) -> bool:
        drawn = self.inventory.devices[place].counters
        return not drawn or all(self.counters.get(name, 0) >= amount for name, amount in drawn)

    def is_untouched(self, place: int) -> bool:
        """Whether nobody has it, or any device that it overlaps."""
        full, drawn = self.inventory.counters, self.inventory.devices[place].counters
        return place not in self.uses and all(self.counters.get(n) == full.get(n) for n, _ in drawn)

    def take_one(self, place: int, grant: Grant) -> None:
        device = self.inventory.devices[place]
        if (use := self.uses.get(place)) is None:
            self._draw(place, -1)
            use = Use(tuple(each.value for each in device.capacity), 0)
        left, consumed = None, dict(grant.consumed)
        if use.left is not None and device.shareable and (consumed or not device.capacity):
            pairs = zip(use.left, device.capacity, strict=True)
            left = tuple(amount - consumed.get(each.name, 0) for amount, each in pairs)
        worth = MILLI if left is None else max(grant.gpu, device.worth(grant.consumed))
        self.uses[place] = Use(left, use.gpu + worth)

    def put_back(self, place: int, before: Use | None) -> None:
        """Undoes `take_one`, given what `uses` had."""
        if before is None:
            del self.uses[place]
            self._draw(place, 1)
        else:
            self.uses[place] = before

    def _draw(self, place: int, sign: int) -> None:
        for name, amount in self.inventory.devices[place].counters:
            self.counters[name] = self.counters.get(name, 0) + sign * amount

    def take(self, grants: Iterable[Grant]) -> bool:
        """Takes one executor's grants, and returns whether they all had room."""
        had_room = True
        for claim, of_claim in groupby(grants, attrgetter("claim")):
            listed = list(of_claim)
            if not listed[0].shared:
                had_room &= self._take_all(listed)
            elif claim not in self.shared:
                had_room &= self.hold(claim, listed)
        return had_room

    def hold(self, claim: str, grants: Sequence[Grant]) -> bool:
        """As `take`, for one claim that others may join."""
        self.shared[claim] = grants
        return self._take_all(grants)

    def _take_all(self, grants: Iterable[Grant]) -> bool:
        had_room = True
        for grant in grants:
            if (place := self.inventory.places.get(grant.device)) is not None:
                had_room &= self.has_room(place, grant)
                self.take_one(place, grant)
        return had_room

    def close(self, places: Iterable[int]) -> None:
        """Keeps everyone off these devices, and off all that they overlap."""
        for place in places:
            self.uses[place] = _CLOSED
            self.counters.update((name, 0) for name, _ in self.inventory.devices[place].counters)

    def free_gpu(self, place: int) -> int:
        """The thousandths of a whole GPU that someone could still get."""
        if use := self.uses.get(place):
            return max(MILLI - use.gpu, 0)
        return MILLI * self._counters_allow(place)
