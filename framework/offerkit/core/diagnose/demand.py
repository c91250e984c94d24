"""Telling the backend which submitted executors new nodes would start, for autoscalers."""

import re
from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from offerkit.core.diagnose.diagnosis import Diagnosis
from offerkit.core.diagnose.headroom import Headroom
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.topology import domains_of_run, required_level
from offerkit.model.applications import Group
from offerkit.model.commands import ShowDemand, Unmet
from offerkit.model.gpu_models import dashed
from offerkit.model.nodes import HOSTNAME_LABEL
from offerkit.model.selectors import Requirement, Term

MOST_SHOWN = 1000  # Executors. Each costs the cluster an object.
_REVIEW = ("demand", "")
_REVIEW_AFTER = 1.0  # Seconds from a change, so that a busy cluster costs one pass and not many.
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?)?")


class UnmetDemand:
    def __init__(self, cluster: ClusterState, pending: PendingQueue, diagnosis: Diagnosis) -> None:
        self._cluster = cluster
        self._pending = pending
        self._diagnosis = diagnosis
        self._shown: tuple[Unmet, ...] | None = None
        self._due = False

    def connect(self) -> None:
        self._shown = None  # The last word may have been lost.

    def show(self) -> None:
        clock = self._cluster.clock
        if self._due:
            self._due = False
            if (unmet := tuple(self._unmet())) != self._shown:
                self._shown = unmet
                self._cluster.outbox.commands.append(ShowDemand(unmet))
        elif self._cluster.capabilities.shows_demand and (self._pending or self._shown != ()):
            due = min(clock.renewals.when(_REVIEW), clock.now + _REVIEW_AFTER)
            clock.renewals.set(_REVIEW, due, self._fall_due)

    def _fall_due(self) -> None:
        self._due = True

    def _unmet(self) -> Iterator[Unmet]:
        """In the order of the line, as many as the queues' limits would let start together."""
        headroom, shown = Headroom(self._cluster.clock.now, self._needs_node), 0
        for ask in self._pending.asks():
            if shown >= MOST_SHOWN:
                return
            # A pod shows itself, and only its part of a limit counts here.
            count = headroom.admit(ask) if ask.run.queue.limited_by or not ask.workload else 0
            if count and not ask.workload:
                count, record = min(count, MOST_SHOWN - shown), ask.run.record
                shown += count
                yield Unmet(record.id, record.application, self._group(ask), count, self._term(ask))

    def _needs_node(self, ask: Ask) -> bool:
        rules = ask.group.shape.rules
        volumes = filter(None, map(self._cluster.volumes.get, rules.volumes))
        entries = chain(rules.node_terms, *(volume.node_terms for volume in volumes))
        if any(map(_names_nodes, entries)) or (rules.gpu_models and not self._labels(ask)):
            return False
        return self._diagnosis.wait(ask).needs_node

    def _group(self, ask: Ask) -> Group:
        """Its group, with `gpu_models` as a new node's label would have them."""
        shape = ask.group.shape
        if (labels := self._labels(ask)) == shape.rules.gpu_models:
            return ask.group
        rules = replace(shape.rules, gpu_models=labels)
        return replace(ask.group, shape=replace(shape, rules=rules))

    def _labels(self, ask: Ask) -> tuple[str, ...]:
        """A short name stands for its patterns without wildcards, and for the models of the nodes
        that it covers."""
        wanted = set(map(dashed, ask.group.shape.rules.gpu_models))
        named = self._cluster.settings.gpu_models.items()
        patterns = {dashed(name): own for name, own in named if dashed(name) in wanted}
        values = [*(wanted - patterns.keys()), *chain(*patterns.values())]
        if patterns:
            column = self._cluster.table.columns.attributes.field("gpu_names")
            present = set(column.codes.tolist())
            known = (names for names, code in column.numbers.items() if code in present)
            values += (names[0] for names in known if not wanted.isdisjoint(names))
        return tuple(sorted(filter(_LABEL_VALUE.fullmatch, set(map(dashed, values)))))

    def _term(self, ask: Ask) -> Term:
        """Its constraints and its domain, as labels that a new node must have."""
        wanted = {each.key: each.values for each in ask.group.shape.rules.constraints}
        if level := required_level(self._cluster, ask):
            rows = domains_of_run(self._cluster, ask, level)[level.codes].nonzero()[0]
            labels = self._cluster.table.columns.rows[rows[0]].node.labels if rows.size else {}
            wanted[level.label] = (labels[level.label],) if labels else wanted.get(level.label, ())
        return tuple(Requirement(k, "In" if v else "Exists", v) for k, v in wanted.items())


def _names_nodes(terms: tuple[Term, ...]) -> bool:
    """Whether they take only nodes of given names, which no new node will have."""
    return all(
        any(each.operator == "In" and (each.on_name or each.key == HOSTNAME_LABEL) for each in term)
        for term in terms
    )
