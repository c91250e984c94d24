"""Packing several shapes by choosing, node after node, the mix of them that it takes.

It knows only amounts and each kind's slots. So the planner must try what it finds against the
filters, while its finding nothing is a proof.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from offerkit.core.place.bounds import ROUNDING
from offerkit.core.place.budget import Budget, GaveUpError
from offerkit.core.place.goal import Floats

Counts = NDArray[np.int64]  # The last index is the kind.

MOST_KINDS = 48
_MOST_MIXES = 40_000  # Of one node.
_CELLS_A_STEP = 6000


class MixSearch:
    """`sizes` is by kind and column, `room` by node and column, and `slots` by node and kind."""

    def __init__(
        self, sizes: Floats, counts: Counts, room: Floats, slots: Counts, budget: Budget
    ) -> None:
        used = sizes.any(axis=0)
        self._sizes, self._counts, self._budget = sizes[:, used], counts, budget
        self._wanted = counts @ self._sizes
        self._room = np.minimum(np.maximum(room[:, used], 0), slots @ self._sizes)
        self._slots = slots
        self._complete = True  # No mix has been left out.
        self._deepest = -1

    def find(self) -> Counts | None:
        """How many of each kind go on each node. Raises `GaveUpError`."""
        size = (self._room / self._wanted).sum(axis=1)
        order = [node for node in np.argsort(-size, kind="stable").tolist() if size[node]]
        if not order:
            return None
        self._mixes = self._mixes_of(order)
        # What the nodes from each place on could take at most.
        most = [(m.max(axis=0), (m @ self._sizes).max(axis=0)) for m in self._mixes]
        self._slots_after, self._room_after = (
            _sums_after(each) for each in zip(*most, strict=True)
        )
        left = self._search()
        if left is None:
            if not self._complete:
                raise GaveUpError
            return None
        taken = np.zeros_like(self._slots)
        taken[order[: len(left) - 1]] = -np.diff(left, axis=0)
        return taken

    def _mixes_of(self, nodes: list[int]) -> list[Counts]:
        known: dict[bytes, Counts] = {}
        slack = self._room.sum(axis=0) * ROUNDING - self._wanted
        mixes = []
        for node in nodes:
            room, slots = self._room[node], self._slots[node]
            if (key := room.tobytes() + slots.tobytes()) not in known:
                known[key] = self._full_mixes(room, slots, slack)
                self._budget.charge(0.5)
            mixes.append(known[key])
        return mixes

    def _full_mixes(self, room: Floats, slots: Counts, slack: Floats) -> Counts:
        """The mixes to which nothing can be added, and that waste no more than all nodes may."""
        mixes, left, every = np.zeros((1, len(slots)), np.int64), room[None], True
        *first, last = [kind for kind in slots.argsort(kind="stable").tolist() if slots[kind]]
        for kind in first:
            ways = self._fit(left, kind, slots[kind]) + 1
            ends = ways.cumsum()
            picks = np.arange(0, ends[-1], ends[-1] // _MOST_MIXES + 1)
            every &= len(picks) == ends[-1]
            parents = ends.searchsorted(picks, "right")
            mixes = mixes[parents]
            mixes[:, kind] = picks - (ends - ways)[parents]
            left = left[parents] - mixes[:, kind, None] * self._sizes[kind]
            self._budget.spend(mixes.size / _CELLS_A_STEP / 4)
        mixes[:, last] = self._fit(left, last, slots[last])
        left = left - mixes[:, last, None] * self._sizes[last]
        keep = (left <= slack).all(axis=1)
        for kind in first if every else ():
            keep &= (mixes[:, kind] == slots[kind]) | (left < self._sizes[kind]).any(axis=1)
        self._complete &= every
        return mixes[keep] if keep.any() else np.zeros((1, len(slots)), np.int64)

    def _fit(self, left: Floats, kind: int, most: int) -> Counts:
        size = self._sizes[kind]
        fit = (left[:, size > 0] * ROUNDING // size[size > 0]).min(axis=1)
        return np.asarray(fit.clip(0, most), np.int64)

    def _search(self) -> list[Counts] | None:
        """What is left to place before the first node, and after each one that is used."""
        path, options = [self._counts], [self._options(0, self._counts)]
        seen: set[tuple[int, bytes]] = set()
        while options:
            left = next(options[-1], None)
            if left is None:
                del path[-1], options[-1]
            elif not left.any():
                return [*path, left]
            elif (key := (len(path), left.tobytes())) not in seen:
                seen.add(key)
                options.append(self._options(len(path), left))
                path.append(left)
        return None

    def _options(self, place: int, before: Counts) -> Iterator[Counts]:
        """What each mix of a node leaves, if the nodes after it might take that. Easiest first."""
        mixes = self._mixes[place]
        again = place <= self._deepest  # One pass over the nodes is free.
        self._deepest = max(place, self._deepest)
        self._budget.charge(0.25 * again + mixes.size / _CELLS_A_STEP)
        left = np.maximum(before - mixes, 0)
        wanted = np.hstack([left, left @ self._sizes])
        supply = np.concatenate([self._slots_after[place + 1], self._room_after[place + 1]])
        possible = (wanted <= supply * ROUNDING).all(axis=1)
        strain = wanted[possible] / np.maximum(supply, 1)
        ordered: Counts = left[possible][(strain**4).sum(axis=1).argsort(kind="stable")]
        return iter(ordered)


def _sums_after(each: tuple[NDArray[np.generic], ...]) -> Floats:
    """For each place, the sum from there on; and zeros for the place after the last."""
    values = np.array([*each, np.zeros_like(each[0])], float)
    sums: Floats = values[::-1].cumsum(axis=0)[::-1]
    return sums
