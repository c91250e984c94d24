"""Why an ask waits and why a node does not take it, from the masks that decide placements."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.filter.quota import Quota
from offerkit.core.filter.topology import OneDomain
from offerkit.core.place.effort import Efforts, Purpose
from offerkit.core.place.free import FreeRoom
from offerkit.core.place.gates import Gates
from offerkit.core.place.locality import able_domains
from offerkit.core.reserve.reservations import Reservations
from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import subject_of
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import forming
from offerkit.core.state.holds import Hold
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.reasons import (
    DEVICES_TAKEN,
    GANG,
    NOT_OFFERED,
    RESERVED,
    TOO_FULL,
    Cause,
    Reason,
)
from offerkit.core.state.topology import is_placed, required_level
from offerkit.model.pipelines import why_held
from offerkit.model.reasons import Covers, Obstacle, Wait
from offerkit.model.resources import GPU

_NO_USE = OneDomain.reason._replace(phrase="in a {} where another of its groups cannot run")


class Diagnosis:
    def __init__(
        self,
        cluster: ClusterState,
        filters: Pipeline,
        gates: Gates,
        efforts: Efforts,
        free: FreeRoom,
        reservations: Reservations,
    ) -> None:
        self._cluster = cluster
        self._filters = filters
        self._gates = gates
        self._efforts = efforts
        self._free = free
        self._delays = reservations.delays

    def _checks(self, ask: Ask) -> Iterator[tuple[Cause, Mask]]:
        """All that a node must pass after the static filters, in the order that counts."""
        yield from self._filters.dynamic_checks(ask)
        columns, needs = self._cluster.table.columns, ask.demand.columns
        if (level := required_level(self._cluster, ask)) and not is_placed(ask):
            yield Cause(_NO_USE, level.label), able_domains(self._filters, ask, level)[level.codes]
        # GPUs first: on a GPU cluster they are what a user wants to hear about.
        for name in sorted(needs, key=lambda name: subject_of(name) != GPU):
            enough = columns.has_enough(columns.available, name, needs[name])
            yield Cause(TOO_FULL, subject_of(name)), enough
        eligible = self._filters.eligibility(ask.group.shape).mask
        for subject, passes in columns.device_checks(ask.demand, eligible):
            yield Cause(DEVICES_TAKEN, subject), passes
        yield (
            Cause(RESERVED),
            self._free.fitting(ask, eligible, self._free.view(ask)),
        )
        yield Cause(NOT_OFFERED), self._cluster.accounts.pools.offered_to(ask)

    def obstacles(self, ask: Ask) -> tuple[Obstacle, ...]:
        """The nodes that do not take an ask, counted by their first reason, commonest first."""
        eligibility = self._filters.eligibility(ask.group.shape)
        failures = np.bincount(eligibility.failed[~eligibility.mask]).tolist()
        counts = Counter[Cause]()
        for cause, nodes in zip(eligibility.causes, failures, strict=False):
            counts[cause] += nodes
        left = eligibility.mask
        for cause, passes in self._checks(ask):
            counts[cause] += int(np.count_nonzero(left & ~passes))
            left = left & passes
        return tuple(
            Obstacle(cause.reason.code, cause.subject, nodes, f"{nodes} {cause}")
            for cause, nodes in counts.most_common()
            if nodes
        )

    def wait(self, ask: Ask) -> Wait:
        whose = (ask.run.record.id, ask.run.record.application.name, ask.group.name)
        if ask.suspended:
            return Wait(*whose, ask.count - ask.active - ask.done, (), ask.suspended, False)
        if held := why_held(ask.run.record):
            return Wait(*whose, ask.held_back, (), held, False)
        obstacles, blocked = self.obstacles(ask), self._gates.blocked(ask)
        needs_node = blocked is None or blocked.needs_node
        for_now = blocked and blocked.by_quota and not blocked.never
        if for_now and not self._filters.eligibility(ask.group.shape).possible:
            blocked = None  # That no node could take it matters more.
        covers: Covers = "queue_limit" if blocked and blocked.by_quota else None
        summary, covers = (blocked.text, covers) if blocked else self._describe(ask, obstacles)
        if ask.nomination:
            summary = f"it waits for room that is being freed on {_some(ask.nomination)}"
            needs_node, covers, obstacles = False, None, ()  # They would count its own room.
        elif group := self._cluster.holds.reservation_of(ask):
            summary += f"; room is reserved on {_some(group)}"
        elif forming(ask) and not blocked:
            summary += self._without_reservation(ask)
        if not blocked:
            summary += self._cluster.accounts.pools.in_words(ask.run.queue)
        return Wait(*whose, len(ask.pending), obstacles, summary, needs_node, covers)

    def _without_reservation(self, ask: Ask) -> str:
        """Why a gang that has waited long enough holds no room, to follow its summary."""
        mask = self._filters.eligibility(ask.group.shape).mask
        firsts = (g for g in self._cluster.holds.firsts if any(mask[n.row] for n in g.members))
        if ahead := min((g.lead.run.record.application.name for g in firsts), default=None):
            return f"; it reserves after the gang {ahead}"
        if self._delays.stalled(ask) is not None and mask.any():
            return "; it reserves again when work without a time limit has left its way"
        return ""

    def _describe(self, ask: Ask, obstacles: tuple[Obstacle, ...]) -> tuple[str, Covers]:
        nodes, listed = len(self._cluster.table.nodes), ", ".join(map(str, obstacles))
        fitting = nodes - sum(obstacle.nodes for obstacle in obstacles)
        if not nodes:
            return "the cluster has no nodes", None
        if not self._filters.eligibility(ask.group.shape).possible:
            return f"no node can ever take it: {listed}", "obstacles"
        room = f"{fitting}/{nodes} nodes have room" + (f": {listed}" if listed else "")
        if gang := forming(ask):
            why = f"{gang.in_words()} does not fit at once"
            if ask.topology and ask.topology.required:
                why += f" in one {ask.topology.required}"
            if self.gave_up(ask):
                why = f"the search for {gang.in_words()} gave up, and will be repeated"
            return f"{why}; {room}", "obstacles"
        if fitting:
            return "it fits, and waits for an offer or for the scheduler to resume", None
        return room, "obstacles"

    def gave_up(self, ask: Ask) -> bool:
        """Whether the last search for a place for the ask's gang ended without an answer."""
        gang = forming(ask)
        return gang is not None and self._efforts.gave_up(gang, Purpose.PLACING)

    def on_nodes(self, ask: Ask, nodes: list[NodeState]) -> Iterator[Reason]:
        """For each node, the first reason why it does not take `ask`."""
        eligibility = self._filters.eligibility(ask.group.shape)
        checks = self._filters.dynamic_checks(ask)
        if ask.nomination:  # Its queue's limits count its own room already.
            checks = [each for each in checks if each[0].reason is not Quota.reason]
        for node in nodes:
            if cause := eligibility.first_failure(node, checks):
                yield cause.reason
            elif ask.gang and node.unreserved.fits(ask.demand):
                yield GANG
            else:
                yield RESERVED if node.reservation and node.available.fits(ask.demand) else TOO_FULL


def _some(hold: Hold) -> str:
    names = hold.node_names()
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
