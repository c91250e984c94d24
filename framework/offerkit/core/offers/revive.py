"""When to suppress exclusive offers, and when to revive them. Each lane does so by itself."""

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.offers.declines import Ledger
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.state.asks import EquivalenceClass
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.pools import Lane
from offerkit.model.commands import Revive, RevivePools, Suppress, SuppressPools


class _Flow:
    """Whether one lane's offers are coming."""

    def __init__(self, lane: Lane, pools: tuple[str, ...], wanted: bool) -> None:
        self.lane = lane
        self.pools = pools  # Empty for all.
        self.timer = ("revive", lane or "")
        self.suppressed = False
        self.wanted = wanted  # A revive is waiting for the rate limit.
        self.repeat = False
        self.last_revive: float | None = None
        self.passed_on = False  # Since then, it has declined an offer that another lane may want.


class ReviveManager:
    def __init__(
        self, cluster: ClusterState, filters: Pipeline, pending: PendingQueue, ledger: Ledger
    ) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._pools = cluster.accounts.pools
        self._filters = filters
        self._pending = pending
        self._ledger = ledger
        self._layout: dict[Lane, tuple[str, ...]] = {None: ()}
        self._flows: dict[Lane, _Flow] = {None: _Flow(None, (), wanted=False)}
        # What `note` has been told, and `notice_lapses` has yet to follow.
        self._reopened: set[NodeState] = set()
        self._opened: list[EquivalenceClass] = []
        self._unblocked = False

    def note(self, dirty: Dirty) -> None:
        self._reopened |= dirty.reopened
        self._opened += dirty.opened
        self._unblocked |= Change.UNBLOCKED in dirty.changes

    def want(self, lane: Lane) -> None:
        if flow := self._flows.get(lane):
            flow.wanted = True

    def want_all(self) -> None:
        for flow in self._flows.values():
            flow.wanted = True

    def connect(self) -> None:
        """Wants a revive: suppression ends with a subscription, but earlier refusals may stand."""
        for flow in self._flows.values():
            flow.suppressed, flow.wanted = False, True

    def _busy(self) -> set[Lane]:
        """The lanes in which work waits."""
        if not self._pools.are_named:
            return {None} if self._pending else set()
        return {queue.pool for queue in self._pending.queues}

    def round_time(self) -> float:
        """How long a master needs to offer a node in every pool that has work, if lanes compete.

        It offers the same room to one pool at a time, and starts again with the first whose refusal
        has ended. So a lane that comes back sooner could keep the last from ever getting it.
        """
        if not self._pools.are_named:
            return 0.0
        busy = self._busy()
        counts = [len(pools) for lane, pools in self._pools.by_lane().items() if lane in busy]
        interval = self._cluster.settings.offers.revive_interval
        return (sum(counts) + 1) * interval if len(counts) > 1 else 0.0

    def pass_on(self, lane: Lane) -> None:
        """Has the lane's next revive wait for a round."""
        if flow := self._flows.get(lane):
            flow.passed_on = True

    def notice_lapses(self) -> None:
        """Wants a revive if the reason for a refusal has lapsed.

        It comes before a step's own declines, which are judged on what is true now.
        """
        if (layout := self._pools.by_lane()) != self._layout:
            self._begin_anew(layout)
        wanting = [flow for flow in self._flows.values() if not flow.wanted]
        looking = [flow for flow in wanting if not self._reopened_for(flow.lane)]
        for flow in wanting:
            flow.wanted = flow not in looking or self._reason_lapsed(flow.lane)
        self._unblocked &= not looking
        self._reopened, self._opened = set(), []

    def _begin_anew(self, layout: dict[Lane, tuple[str, ...]]) -> None:
        """Has every new lane either suppressed or revived, whatever its pools were before."""
        for flow in self._flows.values():
            self._clock.timers.cancel(flow.timer)
            self._ledger.lapse_all(flow.lane)
        self._layout = layout
        self._flows = {lane: _Flow(lane, pools, wanted=True) for lane, pools in layout.items()}

    def _reopened_for(self, lane: Lane) -> bool:
        # Freed room needs no revive: a refusal covers only as much as was declined.
        return any(self._ledger.is_refused(node.name, lane) for node in self._reopened)

    def _reason_lapsed(self, lane: Lane) -> bool:
        if self._unblocked and any(why.remote for why in self._ledger.refused(lane).values()):
            return True
        own = (each for each in self._opened if self._pools.lane_for(each.queue) == lane)
        shapes = [each.asks[0].group.shape for each in own if each.asks]
        if not shapes:
            return False
        refused = self._cluster.table.named(self._ledger.refused(lane))
        return any((self._filters.eligibility(shape).mask & refused).any() for shape in shapes)

    def update(self, placing: bool) -> None:
        """Suppresses a lane while nothing waits in it, and otherwise sends a revive that is due."""
        busy, round_time = self._busy() if placing else set(), self.round_time()
        for lane, flow in self._flows.items():
            if lane not in busy:
                self._suppress(flow)
            else:
                flow.wanted |= flow.suppressed
                if (due := self._due(flow, round_time)) is not None and due <= self._clock.now:
                    self._revive(flow)
            if (due := self._due(flow, round_time)) is None:
                self._clock.timers.cancel(flow.timer)
            else:
                self._clock.timers.set(flow.timer, due)

    def _due(self, flow: _Flow, round_time: float) -> float | None:
        settings = self._cluster.settings.offers
        if not (flow.wanted or flow.repeat):
            return None
        if flow.last_revive is None:
            return self._clock.now
        pause = settings.revive_interval if flow.wanted else settings.short_refusal
        return flow.last_revive + max(pause, settings.revive_interval, round_time * flow.passed_on)

    def _suppress(self, flow: _Flow) -> None:
        if not flow.suppressed:
            command = SuppressPools(flow.pools) if flow.pools else Suppress()
            self._cluster.outbox.commands.append(command)
        flow.suppressed, flow.wanted, flow.repeat, flow.passed_on = True, False, False, False

    def _revive(self, flow: _Flow) -> None:
        self._cluster.outbox.commands.append(RevivePools(flow.pools) if flow.pools else Revive())
        self._ledger.lapse_all(flow.lane)
        # Once more if work still waits: a master may apply an earlier decline after the revive.
        flow.repeat = flow.wanted
        flow.suppressed = flow.wanted = flow.passed_on = False
        flow.last_revive = self._clock.now
