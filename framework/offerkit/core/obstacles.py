"""Why an ask waits and why an offer goes unused, from the masks that decide placements."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from offerkit.core.asks import Ask
from offerkit.core.filters import NEVER_FORMS, Filters
from offerkit.core.gangs import forming
from offerkit.core.nodes import NodeState
from offerkit.core.planner import Planner
from offerkit.core.reservations import Reservations
from offerkit.core.rules import Check, subject_of
from offerkit.core.table import NodeTable
from offerkit.model.reasons import Obstacle, Reason, Wait
from offerkit.model.resources import GPU


class Obstacles:
    def __init__(
        self, table: NodeTable, filters: Filters, reservations: Reservations, planner: Planner
    ) -> None:
        self._reservations = reservations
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
        obstacles, run = self.count(ask), ask.run.record
        blocked = self._filters.blocked(ask)
        summary = blocked or self._describe(ask, obstacles)
        if ask.promised:
            summary, blocked = (
                f"it waits for room that is being freed on {_some(ask.promised)}",
                "promised",
            )
        elif claim := self._reservations.claim_of(ask):
            summary += f"; room is reserved on {_some([hold.node for hold in claim.holds])}"
            if not claim.whole:
                summary += ", and reservations.max_fraction allows no more"
        needs_node = blocked in (None, NEVER_FORMS)
        return Wait(
            run.id,
            run.application.name,
            ask.group.name,
            len(ask.indexes),
            obstacles,
            summary,
            needs_node,
        )

    def _describe(self, ask: Ask, obstacles: tuple[Obstacle, ...]) -> str:
        nodes, listed = len(self._table.rows), ", ".join(map(str, obstacles))
        fitting = nodes - sum(obstacle.nodes for obstacle in obstacles)
        if not nodes:
            return "the cluster has no nodes"
        if not self._filters.eligibility(ask).possible:
            return f"no node can ever take it: {listed}"
        room = f"{fitting}/{nodes} nodes have room" + (f": {listed}" if listed else "")
        if gang := forming(ask):
            size = sum(count for _, count in gang.needs())
            return f"its gang of {size} does not fit at once; {room}"
        return "it fits, and waits for an offer or for the scheduler to resume" if fitting else room

    def on_nodes(self, ask: Ask, nodes: list[NodeState]) -> Iterator[Reason]:
        """For each node, the first reason why it does not take `ask`."""
        eligibility = self._filters.eligibility(ask)
        checks = list(self._filters.changing_checks(ask))
        for node in nodes:
            if not eligibility.mask[node.row]:
                yield eligibility.causes[int(eligibility.failed[node.row])][0]
            elif checks and (failed := [c for c in checks if not c.passes[node.row]]):
                yield failed[0].reason
            elif ask.gang and node.open.fits(ask.demand):
                yield Reason.GANG
            else:
                held = node.hold and node.room.fits(ask.demand)
                yield Reason.RESERVED if held else Reason.TOO_FULL


def _some(nodes: list[NodeState]) -> str:
    names = sorted({node.name for node in nodes})
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
