"""Who had how much of each GPU of a node, and of its other resources, and when."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from offerkit.model.device_use import ListedGpus, counted_total, on_last_gpus
from offerkit.model.devices import Grant
from offerkit.model.nodes import Node
from offerkit.model.resources import CPU, GPU, MEMORY, MILLI, PODS, Amounts
from offerkit.model.state import Taken
from offerkit.simulation.history import History, Placement
from offerkit.simulation.waits import seconds

PARTS = "GPU parts"  # Those of which nobody says what GPU they are on. No resource has this name.


class Use(NamedTuple):
    """An even use of some lanes of one band. Times count from the start of the simulation."""

    start: float
    end: float  # Infinite if it goes on.
    placement: int | None  # Its place among the result's. Foreign work has none.
    amounts: dict[int, int] = {}  # By lane.
    sharers: int = 1  # Of its claim, which is divided evenly among them.
    incidental: bool = False  # Its executor is in another band, as a GPU job is for its CPUs.


class Band(NamedTuple):
    """One resource of a node. Whole GPUs have a lane each, and anything else has one in all."""

    resource: str
    lanes: int
    capacity: int  # Of each lane.
    uses: list[Use]


class Occupancy:
    def __init__(self, history: History, others: dict[str, Taken]) -> None:
        self._history, self._others = history, others
        self._placed: dict[str, list[tuple[Use, Placement]]] = defaultdict(list)
        for number, placement in enumerate(history.placements.values()):
            attempt = placement.attempt
            start, end = (seconds(time, history.origin) for time in (attempt.start, attempt.end))
            use = Use(max(start or 0, 0), math.inf if end is None else end, number)
            if use.start < use.end:
                self._placed[attempt.node].append((use, placement))

    def had_work(self, node: str) -> bool:
        return node in self._placed

    def bands(self, node: Node) -> list[Band]:
        """Its GPUs, and then each resource by which some work without a GPU is measured."""
        gpus, taken = _Gpus(node, self._history), self._others.get(node.name, Taken())
        foreign, users = Use(0, math.inf, None), []
        # Work is measured by the first of these that it takes.
        order = (CPU, MEMORY, *sorted(node.resources.keys() - {CPU, MEMORY, PODS, GPU}), PODS)
        names = [name for name in order if node.resources.get(name)]
        for use, placement in self._placed.get(node.name, ()):
            amounts = {PODS: 1} | dict(placement.group.shape.resources)
            on_gpus = gpus.add(use, placement)
            own = next((name for name in names if amounts.get(name) and not on_gpus), None)
            users.append((use, amounts, own))
        gpus.add_foreign(foreign, taken)
        bands = gpus.bands()
        wanted = {own for _, _, own in users}
        wanted.update(name for name in names[:1] if not bands or taken.amounts.get(name))
        for name in (name for name in names if name in wanted):
            uses = [foreign._replace(amounts={0: n}) for n in [taken.amounts.get(name)] if n]
            uses += (
                use._replace(amounts={0: amounts[name]}, incidental=own != name)
                for use, amounts, own in users
                if amounts.get(name)
            )
            bands.append(Band(name, 1, node.resources[name], uses))
        return bands


class _Gpus:
    """The uses of one node's GPUs, whether it counts or lists them."""

    def __init__(self, node: Node, history: History) -> None:
        self._equivalents = history.gpu_equivalents
        self._listed = ListedGpus(node, self._equivalents)
        whole = node.resources.get(GPU, 0)
        self._whole = Band(GPU, whole // MILLI, MILLI, [])
        self._parts = Band(PARTS, 1, counted_total(node, self._equivalents).get(GPU, 0) - whole, [])
        self._claims: dict[str, tuple[Sequence[Grant], list[Use]]] = {}  # The shared ones.

    def add(self, use: Use, placement: Placement) -> bool:
        """Adds an attempt, and says whether it has any GPU."""
        attempt, amounts = placement.attempt, dict(placement.group.shape.resources)
        counted = dict.fromkeys(attempt.gpus, min(amounts.get(GPU, 0), MILLI))
        parts = self._counted_parts(amounts, attempt.grants)
        self._add(use, [grant for grant in attempt.grants if not grant.shared], counted, parts)
        for claim in dict.fromkeys(grant.claim for grant in attempt.grants if grant.shared):
            grants = [grant for grant in attempt.grants if grant.shared and grant.claim == claim]
            self._claims.setdefault(claim, (grants, []))[1].append(use)
        whole, loose = self._listed.use(attempt.grants)
        return bool(counted or parts or loose or any(whole))

    def add_foreign(self, use: Use, taken: Taken) -> None:
        """Adds what others have. It comes last, since counted GPUs go where ours are not."""
        grants: list[Grant] = []
        for holding in taken.holdings:
            if holding.claim in self._claims:
                self._claims[holding.claim][1].append(use)
            else:
                grants += holding.grants
        self._add(use, grants, {}, self._counted_parts(taken.amounts, grants))
        if (amount := taken.amounts.get(GPU)) and not self._listed.whole:
            self._whole.uses.extend(_around(self._whole, amount))

    def bands(self) -> list[Band]:
        for grants, users in self._claims.values():
            whole, loose = self._listed.use(grants)
            self._whole.uses.extend(_divided(users, dict(enumerate(whole))))
            self._parts.uses.extend(_divided(users, {0: loose}))
        return [band for band in (self._whole, self._parts) if band.lanes and band.capacity]

    def _counted_parts(self, amounts: Amounts, grants: Sequence[Grant]) -> int:
        """What `gpu_equivalents` makes of the amounts, but for parts that are on a listed GPU."""
        placed = {g.request for g in grants if not g.claim and self._listed.places([g])}
        return self._equivalents.gpu_in({k: n for k, n in amounts.items() if k not in placed})

    def _add(self, use: Use, grants: list[Grant], counted: dict[int, int], parts: int) -> None:
        whole, loose = self._listed.use(grants)
        amounts = {lane: amount for lane, amount in enumerate(whole) if amount} | counted
        if amounts := {lane: n for lane, n in amounts.items() if lane < self._whole.lanes}:
            self._whole.uses.append(use._replace(amounts=amounts))
        if parts + loose:
            self._parts.uses.append(use._replace(amounts={0: parts + loose}))


def _divided(users: list[Use], amounts: dict[int, int]) -> Iterator[Use]:
    """One claim's amounts, in even parts for those who use it at each time."""
    if not any(amounts.values()):
        return
    arriving, present = sorted(users, key=lambda use: -use.start), list[Use]()
    for start, end in pairwise(sorted({time for use in users for time in (use.start, use.end)})):
        present = [use for use in present if use.end > start]
        while arriving and arriving[-1].start <= start:
            present.append(arriving.pop())
        for place, use in enumerate(present):
            parts = {lane: (n + place) // len(present) for lane, n in amounts.items() if n}
            yield Use(start, end, use.placement, parts, len(present))


def _around(band: Band, amount: int) -> list[Use]:
    """Foreign work on counted GPUs, which makes way for ours over time."""
    changes: dict[float, Counter[int]] = defaultdict(Counter, {0: Counter(), math.inf: Counter()})
    for use in band.uses:
        changes[use.start].update(use.amounts)
        changes[use.end].subtract(use.amounts)
    ours, uses = Counter[int](), list[Use]()
    for start, end in pairwise(sorted(changes)):
        ours.update(changes[start])
        theirs = on_last_gpus([ours[lane] for lane in range(band.lanes)], amount)
        amounts = {lane: part for lane, part in enumerate(theirs) if part}
        since = uses.pop().start if uses and uses[-1].amounts == amounts else start
        uses.append(Use(since, end, None, amounts))
    return uses
