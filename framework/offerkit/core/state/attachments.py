"""Which volumes are in use on which node. Nothing is summed up until a filter asks."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from offerkit.core.state.table import Columns, NodeTable
from offerkit.model.events import VolumeChanged

Attachment = tuple[str, str]  # A driver, and its name for the volume.
Key = str | Attachment  # A volume, by its name or as it is attached.


def attachments_of(names: Iterable[str], volumes: Mapping[str, VolumeChanged]) -> set[Attachment]:
    found = (volumes.get(name) for name in names)
    return {(each.driver, each.handle or each.name) for each in found if each and each.driver}


class Attachments:
    """A reported occupant brings the volumes of its presence, and any other those of its shape."""

    def __init__(
        self,
        table: NodeTable,
        volumes: Mapping[str, VolumeChanged],
        occupants: Container[str],
        reported: Container[str],
    ) -> None:
        self._table = table
        self._volumes = volumes
        self._occupants = occupants
        self._reported = reported
        self._present: dict[str, Counter[str]] = {}  # The volumes of presences, by node.
        self.stale: set[str] | None = None  # Nodes to sum up again, once they all have been.
        self._names: dict[str, set[str]] = {}  # By node.
        self._attached: dict[str, set[Attachment]] = {}  # By node.
        self._nodes: dict[Key, set[str]] = {}  # The reverse of both.
        self._counts: dict[str, NDArray[np.int64]] = {}  # By driver, for each row
        self._layout: Columns | None = None  # of this layout of the table.

    def count(self, node: str, names: Iterable[str], sign: int) -> None:
        present = self._present.setdefault(node, Counter())
        for name in names:
            present[name] += sign
            if not present[name]:
                del present[name]
        if not present:
            del self._present[node]

    def follow_volume(self, name: str) -> None:
        if self.stale is not None:
            self.stale.update(self._nodes.get(name, ()))

    def nodes_with(self, volume: Key) -> Collection[str]:
        self._sync()
        return self._nodes.get(volume, ())

    def counts(self, driver: str) -> NDArray[np.int64]:
        """For each row, how many of the driver's volumes are attached. Do not change it."""
        self._sync()
        if driver not in self._counts:
            on_rows = (self._attached.get(row.name, ()) for row in self._table.columns.rows)
            counts = [sum(each == driver for each, _ in here) for here in on_rows]
            self._counts[driver] = np.array(counts, np.int64)
        return self._counts[driver]

    def _sync(self) -> None:
        table = self._table
        if self._layout is not table.columns:
            self._layout, self._counts = table.columns, {}
        if self.stale is None:
            self.stale = {*table.nodes, *table.unreported, *self._present}
        while self.stale:
            names = self._names_on(node := self.stale.pop())
            attached = attachments_of(names, self._volumes)
            for volume in chain[Key](self._names.pop(node, ()), self._attached.pop(node, ())):
                self._nodes[volume].remove(node)
                if not self._nodes[volume]:
                    del self._nodes[volume]
            if names:
                self._names[node], self._attached[node] = names, attached
            for volume in chain[Key](names, attached):
                self._nodes.setdefault(volume, set()).add(node)
            if state := table.nodes.get(node):
                for driver, counts in self._counts.items():
                    counts[state.row] = sum(each == driver for each, _ in attached)

    def _names_on(self, name: str) -> set[str]:
        names = set(self._present.get(name, ()))
        if node := self._table.find(name):
            unreported = (
                each.ask
                for key, each in node.allocations.items()
                if key in self._occupants and key not in self._reported
            )
            for ask in (*unreported, *node.nominated, *(ask for ask, _ in node.planned)):
                names.update(ask.group.shape.rules.volumes)
        return names
