"""When an ask or a gang that does not fit yet reserves nodes, and when that ends."""

from collections.abc import Mapping

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.pending.precedence import Precedence
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.place.effort import Efforts
from offerkit.core.place.gates import Gates
from offerkit.core.place.shortfall import shortfall_on
from offerkit.core.reserve.delays import Delays
from offerkit.core.reserve.first_gangs import FirstGangs
from offerkit.core.reserve.groups import Groups
from offerkit.core.reserve.limits import LimitReservations
from offerkit.core.reserve.overtaking import await_overtaking
from offerkit.core.reserve.selection import NodeSelector
from offerkit.core.reserve.slots import SlotFiller
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.gangs import Gang, forming
from offerkit.core.state.holds import ReservationGroup
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.queues import Queue
from offerkit.model.nodes import Node
from offerkit.model.state import State

_SHORTEST_PAUSE = 1.0  # Seconds.
_GO_ON = ("slots", "")
_FREEING = (Change.RELEASED, Change.FREED)


class Reservations:
    def __init__(
        self,
        cluster: ClusterState,
        filters: Pipeline,
        gates: Gates,
        efforts: Efforts,
        pending: PendingQueue,
        selector: NodeSelector,
    ) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._holds = cluster.holds
        self._filters = filters
        self._gates = gates
        self._pending = pending
        self._selector = selector
        self.delays = delays = Delays(cluster, self._fall_due)
        self._groups = Groups(cluster, filters, pending, self._time_out)
        self._firsts = FirstGangs(cluster, gates, efforts, selector, self._groups, delays)
        self._slots = SlotFiller(
            cluster, filters, pending, selector, self._groups, delays, self._firsts
        )
        self.limits = LimitReservations(cluster, gates, pending, selector, delays)
        self.release = self._groups.release
        self._disturbed: set[NodeState] = set()  # Since the last review.
        self._grown: set[NodeState] = set()  # Since the last `follow_room`, as is the next.
        self._released = False
        self.unchanged: dict[str, Node] = {}  # While resuming: hearing of these again is no news.
        self._unserved = False  # The last search left an ask without nodes.
        self._news = False  # Since then, more has happened than that offers came round again.
        self._heir: Queue | None = None  # That of a holder that has just started.
        self._overtaking: object = None  # What the timer for that was set from.

    def dump(self, state: State) -> None:
        for part in (self._groups, self.delays, self.limits):
            part.dump(state)

    def load(self, state: State, asks: Mapping[str, Ask]) -> None:
        for part in (self._groups, self.delays, self.limits):
            part.load(state, asks)

    # Ending

    def end(self, ask: Ask, outcome: str) -> None:
        """Ends the reservation of an ask or its gang, if there is one."""
        if not ask.pending:
            self.forget(ask)
        self.limits.end(ask)
        if group := self._holds.reservation_of(ask):
            if group.first and outcome != "withdrawn":
                self._cluster.fairness.pass_line(group.lead)
            self.release(group, outcome)
            if outcome == "started" and not group.rank.small and self._selector.is_contended():
                self._heir = ask.run.queue

    def forget(self, ask: Ask) -> None:
        """Forgets when an ask that no longer waits would have reserved."""
        self.delays.forget(ask)

    def follow(self, gang: Gang, ask: Ask) -> None:
        """Takes in a change of one member, and ends a reservation for one that is lost."""
        self.limits.touch(ask.run.queue)
        if group := self._holds.reservations.get(gang):
            held = ask is group.lead or ask in group.asks
            if not gang.is_forming() or (held and not gang.wants(ask)):
                self.release(group, "withdrawn")
            elif gang.gate(self._clock.now):
                self._groups.doubted.add(group)

    def note(self, dirty: Dirty) -> None:
        self._disturbed |= dirty.disturbed
        if self._holds.firsts or self.delays.any_stalled:
            known = self.unchanged
            self._grown.update(n for n in dirty.grown if not known or known.get(n.name) != n.node)
            self._released |= not (known or dirty.changes.isdisjoint(_FREEING))
        self._news |= bool(dirty.changes or dirty.watchers or dirty.joined)
        self._groups.search |= self._unserved and Change.EFFORT in dirty.changes
        for queue in (*dirty.eased, *dirty.charged, *(ask.run.queue for ask in dirty.joined)):
            self.limits.touch(queue)
        if not self._holds.reservations:
            return
        groups = self._holds.reservations.values()
        self._groups.doubted.update(
            each for each in dirty.watchers if isinstance(each, ReservationGroup)
        )
        selected = self._pending.selected_by(dirty.terms) if dirty.terms else ()
        self._groups.doubted.update(filter(None, map(self._holds.reservation_of, selected)))
        if (
            dirty.changes & self._filters.regrouped_by - {Change.REPULSION}
            or Change.VOLUMES in dirty.changes
        ):
            self._groups.doubted.update(groups)
        if dirty.charged:
            self._groups.doubted.update(
                g for g in groups if g.lead.run.queue.limited_by in dirty.charged
            )

    def review(self, everything: bool) -> None:
        """Ends the reservations whose node no longer passes, or that the cap no longer allows."""
        self.limits.review(everything)
        if not (everything or self._disturbed or self._groups.doubted or self._groups.far_reaching):
            return
        groups = self._holds.reservations.values()
        doubted = set(groups) if everything else self._groups.doubted | self._groups.far_reaching
        doubted |= {
            g
            for g in self._holds.firsts
            if g.clashing and not self._disturbed.isdisjoint(g.members)
        }
        failed = {
            g for g in doubted if self._holds.reservations.get(g.owner) is g and not self._passes(g)
        }
        for node in self._disturbed:
            if (group := node.reservation) and group not in doubted:
                places = ((ask, node) for ask in group.members[node])
                passes = self._selector.each_passes(places) or (group.first and self._passes(group))
                failed.update(() if passes else [group])
        self._disturbed, self._groups.doubted = set(), set()
        for group in [group for group in groups if group in failed] if failed else ():
            self.release(group, "the node stopped passing")
            if group.since == self._clock.now:  # Or one cycle might choose these nodes for ever.
                self.delays.cool_down(group.lead, at_least=_SHORTEST_PAUSE)
        if everything:
            self._groups.search = True
            for group in groups:
                self._holds.rerank(group, self._groups.rank(group.lead))
            enabled = self._cluster.settings.reservations.enabled
            for group in sorted(groups, key=lambda group: group.rank, reverse=True):
                over = self._holds.slots_taken > self._selector.most() and not group.first
                if over or not enabled:
                    self.release(group, "over the cap")

    def _passes(self, group: ReservationGroup) -> bool:
        """Checks all of a reservation, and has it watch what that rests on."""
        lead, selector, occupancy = group.lead, self._selector, self._cluster.occupancy
        occupancy.read.clear()
        if not group.whole or self._gates.blocked(lead):
            return False
        joint, places = (
            group.owner is lead.gang and selector.has_joint_rules(lead),
            list(group.places()),
        )

        def would_do(anywhere: bool) -> bool:
            with selector.once_cleared(group, anywhere):
                return selector.each_passes(places) and (
                    not joint or selector.all_pass(lead, places)
                )

        # An end on another node can change what its affinity or spread allows.
        if not (would_do(anywhere=False) or (group.first and joint and would_do(anywhere=True))):
            return False
        occupancy.watch(group, occupancy.read)
        if any(map(self._filters.reaches_far, group.asks)):
            self._groups.far_reaching.add(group)
        return True

    def _time_out(self, group: ReservationGroup) -> None:
        """Renews a reservation whose nodes are emptying, or that has patience left."""
        now, lead, members = self._clock.now, group.lead, group.members
        lacking = sum(shortfall_on(node, asks, lead) for node, asks in members.items())
        records, of_gang = group.records.values(), group.owner is lead.gang
        moved = any(record.start < group.since for record in records)
        gained = moved or lacking < sum(record.score for record in records)
        passes, sure = self._passes(group), (group.met_by(now) or 0) > now
        patience: float | None = self._patience_left(group)
        waits_on = patience or (of_gang and self._is_harmless(group))
        self.release(group, "timed out")
        if passes and (gained or sure or waits_on):
            if gained or sure:
                patience = self._firsts.patience(lead, members) if of_gang else None
            self._groups.begin(lead, members, group.first, patience)
            return
        self.limits.end(lead)
        if of_gang:
            self.delays.stall(lead, now - self._firsts.least_patience())
        self.delays.cool_down(lead)

    def _patience_left(self, group: ReservationGroup) -> float:
        """A large ask has some while its queue is behind, or others would refill its node."""
        patience = group.patience
        if group.owner is not group.lead.gang:
            if group.rank.small or not self._cluster.fairness.is_behind(group.lead.run.queue):
                return 0
            patience = self._firsts.least_patience() if patience is None else patience
        return max((patience or 0) - (self._clock.now - group.since), 0)

    def _is_harmless(self, group: ReservationGroup) -> bool:
        """Whether it keeps nothing idle, or nothing else waits."""
        return all(
            each.gang is group.owner or not each.possible for each in self._pending
        ) or not any(
            all(node.available.amounts.get(name, 0) > 0 for name in ask.demand.amounts)
            for ask, node in group.places()
        )

    # Beginning

    def follow_room(self) -> None:
        """Moves the first gangs to better nodes, and lets others become first."""
        grown, released, self._grown, self._released = self._grown, self._released, set(), False
        if grown and self._holds.firsts:
            self._firsts.follow(grown, guess=released)
        # An end may bring a queue under its guarantee, and its gang then goes first.
        owed = (
            self._holds.firsts and self._cluster.queues.reach_out and self._selector.is_contended()
        )
        enabled = self._cluster.settings.reservations.enabled
        if released and enabled and (owed or self.delays.any_stalled):
            self._serve_first_gangs(Precedence(self._cluster, self._pending, self._gates))

    def retry_unserved(self) -> None:
        """Has the next `reserve` search again, if the last left an ask without nodes."""
        self._groups.search |= self._unserved and self._news

    def reserve(self, joined: list[Ask], later: bool) -> None:
        """Serves the asks that have waited long enough: the first gangs, then the free slots.

        With `later`, it leaves that to a step that follows at once.
        """
        if not self._cluster.settings.reservations.enabled:
            return
        for ask in joined:
            if ask.equivalents and not ask.reserving:
                if self.delays.is_due(ask):
                    self._groups.search = True
                else:
                    self.delays.await_due(ask)
        self.limits.reserve()
        if later and self._groups.search and self._pending:
            self._put_off()
        if _GO_ON not in self._clock.timers:
            self._search()
            self._groups.left.clear()
        if self._cluster.queues.short_first:
            self._await_overtaking()

    def hand_over(self) -> None:
        """Lets a queue whose holder has started keep what that had gathered, if it is due more."""
        if heir := self._heir:
            self._heir = None
            precedence = Precedence(self._cluster, self._pending, self._gates, heir)
            self._serve_first_gangs(precedence)
            precedence.keep_to_next()  # Or it would take each node that frees at this moment.
            self._serve_slots(precedence)

    def _search(self) -> None:
        if self._groups.search and self._pending:
            self._news, precedence = False, Precedence(self._cluster, self._pending, self._gates)
            self._unserved = self._serve_first_gangs(precedence) | precedence.leaves_some_out()
            self._serve_slots(precedence)
        self._groups.search = False

    def _await_overtaking(self) -> None:
        leads = [each.lead for each in self._holds.reservations.values()]
        leads += (each.lead for each in self.limits.holds.values())
        holders = [lead for lead in leads if lead.run.queue.short_first]
        heads = self._pending.heads
        basis = (holders, bool(holders) and len(heads.unaged_rows) and heads.version)
        if basis != self._overtaking:
            self._overtaking = basis
            await_overtaking(self._cluster, heads, holders, self._overtaken)

    def _overtaken(self) -> None:
        self._overtaking, self._groups.search = None, True
        for node, group in self._holds.reserved.items():
            if group.lead.run.queue.short_first:
                self._cluster.accounts.reopen(node)
        for hold in self.limits.holds.values():
            self._cluster.dirty.ease(hold.level)

    def _fall_due(self, ask: Ask) -> None:
        self.limits.touch(ask.run.queue)
        if ask.equivalents and not self._groups.search:
            self._groups.search = (
                bool(forming(ask)) or self._selector.slots_for(self._groups.rank(ask)) > 0
            )

    def _serve_first_gangs(self, precedence: Precedence) -> bool:
        gangs = precedence.gangs(above=self._firsts.priority_to_beat())
        return self._firsts.serve(self._pending.heads.at(gangs))

    def _serve_slots(self, precedence: Precedence) -> None:
        self._unserved |= self._slots.serve(precedence)
        if self._slots.cut_short:
            self._put_off()

    def _put_off(self) -> None:
        self._clock.timers.set(_GO_ON, self._clock.now, self._go_on)

    def _go_on(self) -> None:
        self._groups.search = True
