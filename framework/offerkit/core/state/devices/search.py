"""Choosing devices on one node for all of an executor's requests together."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from msgspec.structs import replace

from offerkit.core.state.devices.inventory import Alternative, Option, Slot
from offerkit.core.state.devices.needs import DeviceNeeds
from offerkit.core.state.devices.stock import Stock
from offerkit.model.devices import MAX_GRANTS, DeviceClaim, Grant
from offerkit.model.resources import MILLI

MOST_STEPS = 5000  # Devices that are tried in vain, after which a node counts as not fitting.


class Way(NamedTuple):
    grants: tuple[Grant, ...]
    rank: int  # How many alternatives it has passed over.


Frame: TypeAlias = Iterator["Frame | Way"]


def first_way(stock: Stock, needs: DeviceNeeds, remainder: int | None = None) -> Way | None:
    """A share goes to a GPU with `remainder` free if it can, and else to the fullest."""
    return next(DeviceSearch(stock, needs, remainder).ways(), None)


class DeviceSearch:
    """Backtracking that tries one device of each kind. It leaves the given stock as it is."""

    def __init__(self, stock: Stock, needs: DeviceNeeds, remainder: int | None = None) -> None:
        self._stock = stock.copy()
        self._inventory = stock.inventory
        self._remainder, self._cap = remainder, needs.cap
        self._joined = tuple(
            replace(grant, claim=claim.name, gpu=0, shared=True)
            for claim in needs.claims
            if claim.shared
            for grant in stock.shared.get(claim.name, ())
        )
        joined = {grant.claim for grant in self._joined}
        slots = self._inventory.slots(needs)
        self._slots = [each for each in slots if not (each.claim and each.claim.name in joined)]
        self._chosen: list[Option] = []
        self._steps = 0

    def ways(self) -> Iterator[Way]:
        """Each way that leaves something else, with earlier alternatives first."""
        if len(self._slots) > 1 and not all(map(self._is_possible, self._slots)):
            return
        frames: list[Frame] = [self._meet(0, 0)]
        while frames and self._steps - len(self._chosen) < MOST_STEPS:
            found = next(frames[-1], None)
            if found is None:
                frames.pop()
            elif isinstance(found, Way):
                self._steps = 0
                yield found
            else:
                frames.append(found)

    def _is_possible(self, slot: Slot) -> bool:
        return any(len(self._open(each)) >= each.wanted for each in slot.alternatives)

    def _open(self, alternative: Alternative) -> list[Option]:
        stock = self._stock
        options = (o for o in alternative.options if not (alternative.alone and o[0] in stock.uses))
        return [option for option in options if stock.has_room(*option)]

    def _order(self, option: Option) -> tuple[int, ...]:
        """kube-scheduler takes the first free device, so a race is rarest from the other end."""
        place, stock = option.place, self._stock
        free = MILLI - use.gpu if (use := stock.uses.get(place)) else MILLI
        tightness = (free != self._remainder, option.grant.gpu, free, stock.is_untouched(place))
        return *tightness, -self._inventory.commonness[place], -place

    def _meet(self, number: int, rank: int) -> Frame:
        """Meets the requests from this one on."""
        if number == len(self._slots):
            yield Way((*self._joined, *(each.grant for each in self._chosen)), rank)
            return
        claim, alternatives = self._slots[number]
        had = sum(each.grant.claim == claim.name for each in self._chosen) if claim else 0
        for each in alternatives:
            if not claim or had + each.wanted <= MAX_GRANTS:
                options = sorted(self._open(each), key=self._order)
                yield self._choose(number, rank + each.rank, options, each.wanted)

    def _choose(self, number: int, rank: int, options: list[Option], wanted: int) -> Frame:
        """Takes each option in turn as the first of `wanted`."""
        stock, claim = self._stock, self._slots[number].claim
        tried: set[object] = set()
        for first in range(len(options) - wanted + 1):
            place, grant = option = options[first]
            kind = (self._inventory.kinds[place], before := stock.uses.get(place))
            self._steps += 1
            if kind in tried or not (stock.has_room(place, grant) and self._allows(claim, option)):
                continue
            tried.add(kind)
            stock.take_one(place, grant)
            self._chosen.append(option)
            if wanted == 1:
                yield self._meet(number + 1, rank)
            else:
                yield self._choose(number, rank, options[first + 1 :], wanted - 1)
            self._chosen.pop()
            stock.put_back(place, before)

    def _allows(self, claim: DeviceClaim | None, option: Option) -> bool:
        """Whether the claim's constraints, and the cap, hold with one more device."""
        attributes, own = self._inventory.attributes, option.grant
        if self._cap is not None and own.gpu + sum(g.gpu for _, g in self._chosen) > self._cap:
            return False
        for each in claim.constraints if claim else ():
            if each.requests and own.request not in each.requests:
                continue
            others = {
                attributes[place][each.attribute]
                for place, grant in self._chosen
                if grant.claim == own.claim and grant.request in (each.requests or (grant.request,))
            }
            value = attributes[option.place].get(each.attribute)
            if value is None or (others and (value in others) == each.distinct):
                return False
        return True
