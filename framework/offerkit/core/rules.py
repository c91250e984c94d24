"""The rules that depend only on a shape and a node, as masks cached per shape."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache, lru_cache, partial, reduce
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from offerkit.core.room import GPU_SHARE, PORTS, WHOLE_GPUS, Demand
from offerkit.core.table import Costs, Mask, NodeTable
from offerkit.model.ports import has_port
from offerkit.model.reasons import Reason
from offerkit.model.resources import GPU
from offerkit.model.selectors import Requirement, Taint, Term
from offerkit.model.shapes import Rules, Shape

T = TypeVar("T", bound=Hashable)

CORDON_TAINT = Taint("node.kubernetes.io/unschedulable")
SOFT_TAINT = "PreferNoSchedule"
# kube-scheduler's weights, against 1 for the packing score.
PREFERENCE_WEIGHT = 2.0
SOFT_TAINT_WEIGHT = 3.0

_CACHE_BYTES = 64 << 20
_SUBJECTS = {WHOLE_GPUS: GPU, GPU_SHARE: GPU, PORTS: "ports"}


class Check(NamedTuple):
    reason: Reason
    subject: str
    passes: Mask


class Eligibility(NamedTuple):
    """Which nodes pass a shape's rules, and the first rule that each other node fails."""

    mask: Mask
    possible: bool
    large: bool  # It needs over half of some resource on every node that passes.
    failed: NDArray[np.int32]  # Per row, an index into `causes`.
    causes: tuple[tuple[Reason, str], ...]


def subject_of(column: str) -> str:
    return _SUBJECTS.get(column, column)


class Attribute(Generic[T]):
    """One value per node, numbered so that a test runs once per distinct value."""

    def __init__(self, values: Iterable[T]) -> None:
        self.numbers: dict[T, int] = {}
        codes = [self.numbers.setdefault(value, len(self.numbers)) for value in values]
        self.codes = np.array(codes, np.intp)

    def where(self, test: Callable[[T], bool]) -> Mask:
        return np.array([test(value) for value in self.numbers], bool)[self.codes]

    def among(self, values: Iterable[T]) -> Mask:
        listed = np.zeros(len(self.numbers), bool)
        listed[[self.numbers[value] for value in values if value in self.numbers]] = True
        return listed[self.codes]


class RuleMasks:
    """Valid for one version of the table."""

    def __init__(self, table: NodeTable) -> None:
        self.version = table.version
        self._table = table
        self._nodes = nodes = [row.node for row in table.rows]
        self._schedulable = np.array([node.schedulable for node in nodes], bool)
        self._not_closed = np.array([not node.closed for node in nodes], bool)
        self._names: Attribute[str | None] = Attribute(node.name for node in nodes)
        self._taints = Attribute(node.taints for node in nodes)
        self._vendors = Attribute(node.gpu_vendor for node in nodes)
        self._ports = Attribute(node.ports for node in nodes)
        self.models = Attribute(node.gpu_model for node in nodes)
        size = _CACHE_BYTES // max(len(nodes), 1024)
        self.label = cache(self._label)
        self.eligibility = lru_cache(size // 2)(self._eligibility)
        self.penalty = lru_cache(size // 32)(self._penalty)

    def _label(self, key: str) -> Attribute[str | None]:
        return Attribute(node.labels.get(key) for node in self._nodes)

    def has_label(self, key: str) -> Mask:
        return ~self.label(key).among([None])

    def _meets(self, requirement: Requirement) -> Mask:
        attribute = self._names if requirement.on_name else self.label(requirement.key)
        if requirement.operator in ("In", "NotIn"):
            # A host name label has as many values as there are nodes: look them up instead.
            listed = attribute.among(requirement.values)
            return listed if requirement.operator == "In" else ~listed
        return attribute.where(requirement.matches)

    def _matches(self, term: Term) -> Mask:
        return reduce(np.logical_and, map(self._meets, term), np.ones(len(self._nodes), bool))

    def selected(self, rules: Rules) -> Mask:
        """The nodes that match the selector and the required node affinity."""
        return self.matching(rules.node_terms)

    def matching(self, node_terms: Iterable[tuple[Term, ...]]) -> Mask:
        mask = np.ones(len(self._nodes), bool)
        for terms in node_terms:
            mask &= reduce(np.logical_or, map(self._matches, terms), np.zeros_like(mask))
        return mask

    def tolerated(self, rules: Rules) -> Mask:
        return self._taints.where(
            lambda taints: all(t.effect == SOFT_TAINT or _tolerates(rules, t) for t in taints)
        )

    def _checks(self, demand: Demand) -> Iterator[Check]:
        rules, table = demand.shape.rules, self._table
        if rules.blocked:
            yield Check(Reason.BLOCKED, rules.blocked, np.zeros(len(self._nodes), bool))
        passes = self._not_closed if _tolerates(rules, CORDON_TAINT) else self._schedulable
        yield Check(Reason.UNSCHEDULABLE, "", passes)
        yield Check(Reason.LABELS, "", self.selected(rules))
        for constraint in rules.constraints:
            yield Check(
                Reason.CONSTRAINTS, "", self.label(constraint.key).where(constraint.matches)
            )
        yield Check(Reason.TAINTS, "", self.tolerated(rules))
        if GPU in demand.amounts:
            yield Check(Reason.TOO_SMALL, GPU, table.has_enough(table.total, GPU, 1))
            yield Check(Reason.GPU_VENDOR, "", self._vendors.among([rules.gpu_vendor]))
            if rules.gpu_models:
                yield Check(Reason.GPU_MODEL, "", self.models.among(rules.gpu_models))
        for port in demand.fixed_ports:
            yield Check(
                Reason.PORT_RANGE, str(port), self._ports.where(partial(has_port, port=port))
            )
        for name, amount in demand.columns.items():
            enough = table.has_enough(table.total, name, amount)
            yield Check(Reason.TOO_SMALL, subject_of(name), enough)

    def _eligibility(self, shape: Shape) -> Eligibility:
        mask = np.ones(len(self._nodes), bool)
        failed = np.zeros(len(self._nodes), np.int32)
        causes: dict[tuple[Reason, str], int] = {}
        demand = Demand(shape)
        for reason, subject, passes in self._checks(demand):
            failed[mask & ~passes] = causes.setdefault((reason, subject), len(causes))
            mask &= passes
        twice = mask.copy()
        for name, amount in shape.resources:
            twice &= self._table.has_enough(self._table.total, name, 2 * amount)
        return Eligibility(mask, bool(mask.any()), not twice.any(), failed, tuple(causes))

    def _penalty(self, rules: Rules) -> Costs | None:
        """What unmet preferences and soft taints add to each node's cost."""
        penalty = np.zeros(len(self._nodes))
        total = sum(preference.weight for preference in rules.preferences)
        for preference in rules.preferences:
            penalty += ~self._matches(preference.term) * (
                PREFERENCE_WEIGHT * preference.weight / total
            )
        soft = [
            sum(taint.effect == SOFT_TAINT and not _tolerates(rules, taint) for taint in taints)
            for taints in self._taints.numbers
        ]
        if any(soft):
            penalty += np.array(soft)[self._taints.codes] * (SOFT_TAINT_WEIGHT / max(soft))
        return penalty if penalty.any() else None


def _tolerates(rules: Rules, taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in rules.tolerations)
