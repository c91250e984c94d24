"""Why an ask waits and why an offer goes unused, from the masks that decide placements."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from offerkit.core.asks import Ask
from offerkit.core.filters import Filters
from offerkit.core.nodes import NodeState
from offerkit.core.planner import Planner
from offerkit.core.rules import Check, subject_of
from offerkit.core.table import NodeTable
from offerkit.model.reasons import Obstacle, Reason, Wait
from offerkit.model.resources import GPU


class Obstacles:
    def __init__(self, table: NodeTable, filters: Filters, planner: Planner) -> None:
        self._table = table
        self._filters = filters
        self._planner = planner

    def _room_checks(self, ask: Ask) -> Iterator[Check]:
        table, demand = self._table, ask.demand
        yield from self._filters.changing_checks(ask)
        # GPUs first: on a GPU cluster they are what a user wants to hear about.
        for name in sorted(demand.columns, key=lambda name: subject_of(name) != GPU):
            enough = table.has_enough(table.free, name, demand.columns[name])
            yield Check(Reason.TOO_FULL, subject_of(name), enough)
        view = self._planner.view(ask)
        yield Check(Reason.RESERVED, "", self._planner.fitting(ask, table.all_but([]), view))
        yield Check(Reason.NOT_OFFERED, "", table.offered)

    def count(self, ask: Ask) -> tuple[Obstacle, ...]:
        eligibility = self._filters.eligibility(ask)
        failures = np.bincount(eligibility.failed[~eligibility.mask]).tolist()
        counts = Counter(dict(zip(eligibility.causes, failures, strict=False)))
        left = eligibility.mask
        for reason, subject, passes in self._room_checks(ask):
            counts[reason, subject] += int(np.count_nonzero(left & ~passes))
            left = left & passes
        return tuple(Obstacle(*cause, nodes) for cause, nodes in counts.most_common() if nodes)

    def wait(self, ask: Ask) -> Wait:
        obstacles = self.count(ask)
        nodes, listed = len(self._table.rows), ", ".join(map(str, obstacles))
        blocked = self._filters.blocked(ask)
        if blocked:
            summary = blocked
        elif not nodes:
            summary = "the cluster has no nodes"
        elif not self._filters.eligibility(ask).possible:
            summary = f"no node can ever take it: {listed}"
        elif sum(obstacle.nodes for obstacle in obstacles) < nodes:
            summary = "it fits, but the scheduler is paused or not connected"
        else:
            summary = f"0/{nodes} nodes have room: {listed}"
        if ask.hold:
            summary += f"; room is reserved on {ask.hold.node.name}"
        run = ask.run.record
        count, name = len(ask.indexes), run.application.name
        return Wait(run.id, name, ask.group.name, count, obstacles, summary, not blocked)

    def on_node(self, ask: Ask, node: NodeState) -> Reason:
        """The first reason why `node` does not take `ask`."""
        eligibility = self._filters.eligibility(ask)
        if not eligibility.mask[node.row]:
            return eligibility.causes[int(eligibility.failed[node.row])][0]
        for check in self._filters.changing_checks(ask):
            if not check.passes[node.row]:
                return check.reason
        return Reason.RESERVED if node.hold and node.room.fits(ask.demand) else Reason.TOO_FULL
