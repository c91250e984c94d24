"""The nodes' labels and other fields as columns, and the rows that match a selector."""

from collections.abc import Callable, Hashable, Iterable
from functools import reduce
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from offerkit.core.state.nodes import NodeState
from offerkit.model.selectors import Requirement, Term

T = TypeVar("T", bound=Hashable)
Mask = NDArray[np.bool_]  # One entry for each row of the node table.

NO_DOMAIN = 0  # The code of the nodes that lack a level's label.

_MOST_LABELS = 1024  # Users choose the keys that are asked for.


class Attribute(Generic[T]):
    """One value per node, numbered so that a test runs once per distinct value."""

    def __init__(self, values: Iterable[T]) -> None:
        self.numbers: dict[T, int] = {}
        codes = [self.numbers.setdefault(value, len(self.numbers)) for value in values]
        self.codes = np.array(codes, np.intp)

    def set(self, row: int, value: T) -> None:
        self.codes[row] = self.numbers.setdefault(value, len(self.numbers))

    def where(self, test: Callable[[T], bool]) -> Mask:
        """The rows whose value passes a test."""
        return self._rows_of([n for value, n in self.numbers.items() if test(value)])

    def among(self, values: Iterable[T]) -> Mask:
        """The rows that have one of these values."""
        return self._rows_of(list({self.numbers[v] for v in values if v in self.numbers}))

    def _rows_of(self, numbers: list[int]) -> Mask:
        if len(numbers) in (0, len(self.numbers)):
            return np.full(len(self.codes), bool(numbers))
        listed = np.zeros(len(self.numbers), bool)
        listed[numbers] = True
        return listed.take(self.codes)


class Level:
    """The domains that a path of labels makes, in order of name. Each row has its domain's code."""

    def __init__(self, path: tuple[str, ...], rows: list[NodeState]) -> None:
        self.label = path[-1] if path else ""
        labelled = (row.node.labels for row in rows)
        names = [
            tuple(each.get(key, "") for key in path) if not path or self.label in each else None
            for each in labelled
        ]
        listed = sorted({name for name in names if name is not None})
        codes = {None: NO_DOMAIN} | {name: code for code, name in enumerate(listed, 1)}
        self.codes = np.array([codes[name] for name in names], np.intp)
        self.names = ["", *("/".join(filter(None, name)) for name in listed)]

    def sums(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """The sum of each domain's rows, and 0 for the nodes that are in none."""
        sums = np.bincount(self.codes, values, len(self.names)).astype(float, copy=False)
        sums[NO_DOMAIN] = 0
        return sums


class NodeAttributes:
    """Each column is made when it is first asked for."""

    def __init__(self, rows: list[NodeState]) -> None:
        self._rows = rows
        self._fields: dict[str, Attribute[Any]] = {}
        self._labels: dict[str, Attribute[str | None]] = {}
        self._levels: dict[tuple[str, ...], Level] = {}

    def update(self, state: NodeState) -> None:
        """Follows a change of one node."""
        self._levels.clear()
        for name, column in self._fields.items():
            column.set(state.row, getattr(state.node, name))
        for key, column in self._labels.items():
            column.set(state.row, state.node.labels.get(key))
        for columns in (self._fields, self._labels):
            # A value that keeps changing leaves its old numbers behind.
            for key in [k for k, c in columns.items() if len(c.numbers) > 2 * len(self._rows)]:
                del columns[key]

    def field(self, name: str) -> Attribute[Any]:
        """The column of a field of `Node`."""
        if name not in self._fields:
            self._fields[name] = Attribute(getattr(row.node, name) for row in self._rows)
        return self._fields[name]

    def label(self, key: str) -> Attribute[str | None]:
        """The column of a label, with `None` where a node lacks it."""
        if key not in self._labels:
            if len(self._labels) >= _MOST_LABELS:
                self._labels.clear()
            self._labels[key] = Attribute(row.node.labels.get(key) for row in self._rows)
        return self._labels[key]

    def level(self, path: tuple[str, ...]) -> Level:
        """The domains of the last label, inside the others'. No label makes all nodes one."""
        if path not in self._levels:
            if len(self._levels) >= _MOST_LABELS:
                self._levels.clear()
            self._levels[path] = Level(path, self._rows)
        return self._levels[path]

    def has_label(self, key: str) -> Mask:
        return ~self.label(key).among([None])

    def matching_term(self, term: Term) -> Mask:
        return reduce(np.logical_and, map(self._meeting, term), np.ones(len(self._rows), bool))

    def matching(self, node_terms: Iterable[tuple[Term, ...]]) -> Mask:
        """The rows that match one term of every entry."""
        mask = np.ones(len(self._rows), bool)
        for terms in node_terms:
            mask &= reduce(np.logical_or, map(self.matching_term, terms), np.zeros_like(mask))
        return mask

    def _meeting(self, requirement: Requirement) -> Mask:
        attribute = self.field("name") if requirement.on_name else self.label(requirement.key)
        if requirement.operator in ("In", "NotIn"):
            # A host name label has as many values as there are nodes: look them up instead.
            listed = attribute.among(requirement.values)
            return listed if requirement.operator == "In" else ~listed
        return attribute.where(requirement.matches)
