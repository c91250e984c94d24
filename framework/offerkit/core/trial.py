"""Trying something out on the real books, and taking it back."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from offerkit.core.asks import Ask, Placed
from offerkit.core.neighbours import Neighbours
from offerkit.core.nodes import NodeState
from offerkit.core.promises import count_promise, holders_for
from offerkit.core.room import Devices, NamedPorts
from offerkit.core.table import NodeTable


class Spot(NamedTuple):
    node: NodeState
    gpus: Devices
    ports: NamedPorts


class Trial:
    """As a context manager, it undoes everything on the way out."""

    def __init__(self, table: NodeTable, neighbours: Neighbours) -> None:
        self._table = table
        self._neighbours = neighbours
        self._latest: tuple[Ask, list[Spot]] | None = None
        self._undo: list[Callable[[], object]] = []
        self._lifted: set[Ask] = set()
        self._flags = (False, False)

    def __enter__(self) -> "Trial":
        self._flags = (self._neighbours.changed, self._neighbours.terms_changed)
        return self

    def __exit__(self, *error: object) -> None:
        while self._undo:
            self._undo.pop()()
        self._latest, self._lifted = None, set()
        # Sleeping lines sleep on: a trial changes nothing for them.
        self._neighbours.changed, self._neighbours.terms_changed = self._flags

    def add(self, ask: Ask, spots: list[Spot]) -> None:
        """They enter the books at the next `settle`. A last plan is spared that."""
        self.settle()
        self._latest = (ask, spots)

    def settle(self) -> None:
        latest, self._latest = self._latest, None
        if latest:
            ask, spots = latest
            for node, gpus, ports in spots:
                key = f"trial {len(self._undo)}"
                node.trial.append((ask.demand, gpus, ports))
                self._count(ask, node, 1)
                self._neighbours.place(key, node.name, ask, ports)
                undo = partial(self._count, ask, node, -1)
                self._undo += [node.trial.pop, undo, partial(self._neighbours.remove, key)]

    def remove(self, placed: Placed) -> None:
        """As if the attempt had ended."""
        self.settle()
        node, key, neighbours = placed.node, placed.attempt.id, self._neighbours
        node.absent.append(placed)
        self._count(placed.ask, node, -1)
        self._undo += [node.absent.pop, partial(self._count, placed.ask, node, 1)]
        if occupant := neighbours.occupants.get(key):
            restore = neighbours.report if key in neighbours.reported else neighbours.put
            neighbours.remove(key)
            self._undo.append(partial(restore, key, *occupant))

    def lift(self, ask: Ask) -> None:
        """Frees the room that is promised to `ask`."""
        for holder in holders_for(ask):
            if holder not in self._lifted:
                self._lifted.add(holder)
                for node in holder.promised:
                    self._promise(holder, node, -1)
                    self._undo.append(partial(self._promise, holder, node, 1))

    def _promise(self, ask: Ask, node: NodeState, change: int) -> None:
        count_promise(ask, node, change)
        self._table.touch(node)

    def _count(self, ask: Ask, node: NodeState, change: int) -> None:
        ask.count_on(node, change)
        self._table.touch(node)
