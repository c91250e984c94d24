"""The one writer of the accounts.

Each method changes the node, the ask's `active` and `per_node`, the queue and the occupancy
together, and records in `Dirty` what that may mean for waiting asks.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import product
from typing import TYPE_CHECKING, TypeVar

from offerkit.core.state.asks import Allocation, Ask, LiveRun
from offerkit.core.state.capacity import Grants
from offerkit.core.state.counts import add_count
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.occupancy import Occupancy
from offerkit.core.state.pools import Pools
from offerkit.core.state.queues import Queue, Queues
from offerkit.core.state.table import NodeTable
from offerkit.model.devices import Holding
from offerkit.model.gpu_equivalents import GpuEquivalents
from offerkit.model.neighbours import Presence
from offerkit.model.nodes import Node, Offer
from offerkit.model.ports import Ranges
from offerkit.model.queues import QueueSettings
from offerkit.model.resources import PODS, Amounts, add_amounts
from offerkit.model.runs import Stop

if TYPE_CHECKING:
    from offerkit.core.state.holds import ReservationGroup
    from offerkit.core.state.limit_holds import LimitHold

T = TypeVar("T")
ByNode = dict[NodeState, list[Allocation]]

# Looking a member up costs as much as a call.
_ALLOCATED, _RELEASED, _FREED = Change.ALLOCATED, Change.RELEASED, Change.FREED


class Accounts:
    def __init__(
        self, table: NodeTable, queues: Queues, occupancy: Occupancy, dirty: Dirty
    ) -> None:
        self._table = table
        self._queues = queues
        self._occupancy = occupancy
        self._dirty = dirty
        self.pools = Pools(table, queues)
        self.allocations: dict[str, Allocation] = {}  # By attempt.
        self.released = 0  # How many allocations have ended, ever.
        self.stopping: dict[str, Allocation] = {}  # Of those.
        self.borrowed: dict[str, dict[Allocation, None]] = {}  # Of those, by `Attempt.borrowed`.
        self.overdrawn = 0  # Placements that did not fit. Any is a fault of the core.

    # Allocations

    def allocate(self, ask: Ask, allocations: list[Allocation]) -> None:
        """Takes room for new attempts of one ask."""
        demand = ask.demand
        for node, here in self._enter(ask, allocations).items():
            if node.inventory:
                stock = node.stock_without(node.inventory)
                self.overdrawn += not all(stock.take(each.attempt.grants) for each in here)
                if demand.shared_claims:
                    self.reopen(node)  # Its other users can join it there, and need no device.
            if node.add(demand, here):
                self._table.rewrite(node)
            else:
                self._touch(node)
            for name in demand.amounts:
                self.overdrawn += node.balance[name] < 0

    def adopt(self, ask: Ask, allocations: list[Allocation], counted: bool) -> None:
        """Takes up attempts of one ask that are on their nodes already, whether or not they fit."""
        for node, here in self._enter(ask, allocations).items():
            self._touch(node)
            node.add(ask.demand, here, counted)
        if ask.run.record.unseated:
            self.seat(ask.run)
        for allocation in allocations:
            if allocation.attempt.stop:
                self.stopping[allocation.attempt.id] = allocation
                _activate(ask, -1)

    def _enter(self, ask: Ask, allocations: list[Allocation]) -> ByNode:
        """Counts allocations in, everywhere but on their nodes."""
        by_node: ByNode = defaultdict(list)
        dirty, queue, attempts = self._dirty, ask.run.queue, []
        for allocation in allocations:
            attempts.append(attempt := allocation.attempt)
            self.allocations[attempt.id] = allocation
            by_node[allocation.node].append(allocation)
            if attempt.borrowed:
                self.borrowed.setdefault(attempt.borrowed, {})[allocation] = None
        self._occupancy.put_ours(attempts, ask.presence, dirty)
        if grants := attempts[0].grants:
            self._charge_for(ask, grants)
        self._count_all(ask, by_node, 1)
        _activate(ask, len(allocations))
        ask.on_nodes += len(allocations)
        ask.run.on_nodes += len(allocations)
        dirty.changes.add(_ALLOCATED)
        if queue.limited_by:
            self._list_under_limits(allocations)
            dirty.charged[queue.limited_by] = None
        if queue.fair:
            dirty.reranked[ask.run] = None
        return by_node

    def _charge_for(self, ask: Ask, grants: Grants) -> None:
        """Only an external workload has claims, and it is counted in no queue at this point."""
        if ask.workload:
            ask.grants = grants
            ask.recharge(self._queues.gpu_equivalents)

    def mark_running(self, ask: Ask, allocations: list[Allocation], now: float) -> None:
        """Starts the run time of attempts, which says by when their room will be free."""
        for allocation in allocations:
            allocation.attempt.running_since = now
            if allocation.node.reservation:
                self._touch(allocation.node)
        if ask.run.queue.limited_by:
            _invalidate_holds(ask.run.queue)

    def mark_stopping(self, allocation: Allocation, stop: Stop) -> None:
        """Takes an attempt out of the active ones. It keeps its room until `release`."""
        allocation.attempt.stop = stop
        _activate(allocation.ask, -1)
        _invalidate_holds(allocation.ask.run.queue)
        self.stopping[allocation.attempt.id] = allocation
        if allocation.node.reservation:
            self._touch(allocation.node)

    def release(self, ask: Ask, allocations: list[Allocation]) -> None:
        """Gives back the room of attempts of one ask that have ended."""
        by_node: ByNode = defaultdict(list)
        dirty, keys, active = self._dirty, [], len(allocations)
        for allocation in allocations:
            keys.append(key := allocation.attempt.id)
            del self.allocations[key]
            by_node[allocation.node].append(allocation)
            if allocation.attempt.borrowed:
                self._end_loan(allocation.attempt.borrowed, allocation)
            if key in self.stopping:
                del self.stopping[key]
                active -= 1
        if active:
            _activate(ask, -active)
        self.released += len(allocations)
        ask.on_nodes -= len(allocations)
        ask.run.on_nodes -= len(allocations)
        if ask.run.record.unseated:
            self.seat(ask.run)
        for node, here in by_node.items():
            node.remove(ask.demand, here)
            self._grow(node)
        self._count_all(ask, by_node, -1)
        if ask.grants:
            self._charge_for(ask, ())
        self._occupancy.remove_ours(keys, dirty)
        dirty.changes.add(_RELEASED)
        if (queue := ask.run.queue).limited_by:
            dirty.ease(queue)
            _invalidate_holds(queue)
            for level, key in product(queue.chain, keys):
                level.allocations.pop(key, None)
        if queue.fair or (ask.topology and not ask.per_node):
            dirty.reranked[ask.run] = None

    def _end_loan(self, lender: str, allocation: Allocation) -> None:
        if lender in self.borrowed:
            self.borrowed[lender].pop(allocation, None)
            if not self.borrowed[lender]:
                del self.borrowed[lender]

    def forgive(self, lender: str) -> list[Allocation]:
        """Lets a run's borrowers keep their room, and returns them."""
        staying = [each for each in self.borrowed.pop(lender) if not each.attempt.stop]
        for each in staying:
            each.attempt.borrowed = None
            self._touch(each.node)
        return staying

    def _list_under_limits(self, allocations: Iterable[Allocation]) -> None:
        for allocation in allocations:
            _invalidate_holds(allocation.ask.run.queue)
            for level in allocation.ask.run.queue.chain:
                if level.limits:
                    level.allocations[allocation.attempt.id] = allocation

    def _count_all(self, ask: Ask, by_node: ByNode, sign: int) -> None:
        if ask.run.queue.by_model:
            for node, here in by_node.items():
                self.count(ask, node, sign * len(here))
            return
        per_node, total = ask.per_node, 0
        for node, here in by_node.items():
            total += (change := sign * len(here))
            add_count(per_node, node.name, change)
        self._count_in_queue(ask, (), total)

    def count(self, ask: Ask, node: NodeState, change: int) -> None:
        """Counts executors on a node in their ask and their queue."""
        add_count(ask.per_node, node.name, change)
        self._count_in_queue(ask, node.node.gpu_names, change)

    def _count_in_queue(self, ask: Ask, models: tuple[str, ...], change: int) -> None:
        queue = ask.run.queue
        queue.count(ask.charge, models, change)
        queue.priorities[ask.priority] += change
        self._queues.priorities[ask.priority] += change
        if queue.fair:
            add_amounts(ask.run.usage, ask.charge, change)

    # Held room. `Holds` is the caller.

    def set_reservation(self, node: NodeState, group: ReservationGroup | None) -> None:
        node.reservation = group
        self.reopen(node)

    def follow_first(self, group: ReservationGroup) -> None:
        """Records that a first gang's rules have begun or ceased to keep others away."""
        self._dirty.changes.add(Change.FIRSTS)
        for ask in group.kinds:
            for term in ask.presence.anti_affinity:
                self._dirty.changes.add(Change.REPULSION)
                self._dirty.terms.add(term.seen_from(ask.presence.identity.namespace))

    def nominate(self, ask: Ask, node: NodeState, change: int) -> None:
        """Keeps room for one executor, or with -1 lets it go. It counts against the queue."""
        self.count_nominated(ask, node, change, self._dirty)
        self.reopen(node)
        queue = ask.run.queue
        _invalidate_holds(queue)
        if change < 0:
            self._dirty.ease(queue)
        elif queue.limited_by:
            self._dirty.charged[queue.limited_by] = None
        ask.run.nominated += change
        if ask.topology and not ask.run.nominated:
            self._dirty.reranked[ask.run] = None  # Its other groups are free of that domain.
        if ask.run.nominated == (change > 0):
            self.seat(ask.run)

    def count_nominated(self, ask: Ask, node: NodeState, change: int, dirty: Dirty | None) -> None:
        """Counts a nominated executor on its node, among the occupants and in its queue."""
        occupancy, others = self._occupancy, node.nominated.count(ask) - (change < 0)
        key = f"nominated {ask.id} {node.name} {others}"
        if change > 0:
            node.nominated += (ask,)
            occupancy.nominated.add(key)
            occupancy.put(key, node.name, ask.presence, dirty)
        else:
            node.nominated = without(node.nominated, ask)
            occupancy.remove(key, dirty)
            occupancy.nominated.discard(key)
        ask.run.queue.count(ask.waiting_charge, node.node.gpu_names, change)
        self._table.mark(node)

    def set_limit_hold(self, level: Queue, hold: LimitHold | None) -> None:
        level.hold = hold
        if hold is None:
            self._dirty.ease(level)
        elif level.limited_by:
            self._dirty.charged[level.limited_by] = None

    # Nodes and offers

    def put_node(self, node: Node) -> None:
        if state := self._table.put(node):
            state.follow_node()
            self.reopen(state)
            self._dirty.changes.add(Change.RULES)

    def set_absent(self, node: NodeState, devices: frozenset[str]) -> None:
        if devices != node.absent:
            node.absent = devices
            self.reopen(node)

    def remove_node(self, name: str) -> None:
        if self._table.remove(name):
            self._dirty.changes.add(Change.RULES)

    def take_standing_offer(self, node: NodeState, offer: Offer) -> None:
        expected, before = node.expects(offer), node.balance
        node.reported_free, node.reported_ports, node.offered = offer.resources, offer.ports, True
        if offer.holdings or node.holdings:
            self.take_holdings(node, offer.holdings)
        if expected:
            node.uncounted.clear()
        else:
            node.uncounted, node.returning = node.allocations.keys() - offer.counted, ()
            node.rebalance()
            self._follow_offer(node, before)

    def take_exclusive_offers(
        self, node: NodeState, pool: str, free: Amounts, ports: Ranges, now: float
    ) -> None:
        """Takes the sum of one pool's offers, which never overlap a launch."""
        node.pool = pool
        node.reported_free, node.reported_ports, before = free, ports, node.balance
        node.offered, node.offered_at, node.uncounted, node.returning = True, now, set(), ()
        node.rebalance()
        self._follow_offer(node, before)

    def take_holdings(self, node: NodeState, holdings: tuple[Holding, ...]) -> None:
        """Takes who has a node's devices, as part of an offer."""
        if holdings != node.holdings:
            if not {each.claim for each in node.holdings} <= {each.claim for each in holdings}:
                self._dirty.changes.add(Change.FREED)
            node.holdings = holdings
            self._grow(node)

    def see_pools(self, node: NodeState, offered: Mapping[str, Amounts]) -> None:
        """Takes the sums of a divided node's offers in hand, by pool."""
        node.see_pools(offered)

    def _follow_offer(self, node: NodeState, before: Amounts) -> None:
        self._grow(node)
        if _FREED not in self._dirty.changes:
            for name, free in node.balance.items():
                if free > before.get(name, 0) and name != PODS:
                    self._dirty.changes.add(_FREED)

    def drop_offer(self, node: NodeState) -> None:
        """Stops placing on a node. It keeps its last known room."""
        node.offered = False
        self._touch(node)

    def reopen(self, node: NodeState) -> None:
        """Records that a node may now take asks that it did not, for a reason other than room."""
        self._grow(node)
        self._dirty.reopened.add(node)

    def _grow(self, node: NodeState) -> None:
        self._touch(node)
        self._dirty.grown.add(node)

    def _touch(self, node: NodeState) -> None:
        self._table.mark(node)
        if node.reservation:
            self._dirty.disturbed.add(node)

    # Occupants, as the backend reports them

    def put_occupant(self, key: str, node: str, presence: Presence) -> None:
        self._occupancy.reported.add(key)
        self._occupancy.put(key, node, presence, self._dirty)

    def remove_occupant(self, key: str) -> None:
        self._occupancy.reported.discard(key)
        self._occupancy.remove(key, self._dirty)

    # Queues

    def seat(self, run: LiveRun) -> None:
        """Counts a run among its queue's running applications or not, as its record now says."""
        leaving = run.record.unseated and run.on_nodes
        running = run.is_let_in or (bool(leaving or run.nominated) and run.record.ended is None)
        if running == (run in run.queue.running):
            if run.queue.counts_runs:
                self._dirty.reranked[run] = None  # `is_let_in` may have changed all the same.
            return
        for queue in run.queue.chain:
            queue.running.add(run) if running else queue.running.discard(run)
        if run.queue.counts_runs:
            self._dirty.ease(run.queue)
            _invalidate_holds(run.queue)
            self._dirty.reranked[run] = None

    def set_gpu_equivalents(self, gpu_equivalents: GpuEquivalents, runs: Iterable[LiveRun]) -> None:
        """Changes what these runs' asks and the nodes count as. The runs then need a `recount`."""
        if gpu_equivalents == self._queues.gpu_equivalents:
            return
        self._queues.gpu_equivalents = gpu_equivalents
        self._table.set_gpu_equivalents(gpu_equivalents)
        asks = [ask for run in runs for ask in run.asks.values()]
        gangs = {gang for ask in asks for gang in (ask.named_gang, ask.run.gang) if gang}
        for ask in (*asks, *(stand_in for gang in gangs for stand_in in gang.expected.values())):
            ask.recharge(gpu_equivalents)

    def recount(self, settings: tuple[QueueSettings, ...], runs: Iterable[LiveRun]) -> None:
        """Builds the queue tree anew, and counts every run and nomination into it."""
        self._queues.build(settings)
        for run in runs:
            run.queue, run.usage = self._queues.join(run.record.application.queue), {}
            self.seat(run)
            for ask in run.asks.values():
                counts, ask.per_node = ask.per_node, {}
                for name, here in counts.items():
                    self.count(ask, self._table.ensure(name), here)
        for node in (*self._table.nodes.values(), *self._table.unreported.values()):
            for ask in node.nominated:
                ask.run.queue.count(ask.waiting_charge, node.node.gpu_names, 1)
        self._list_under_limits(self.allocations.values())
        for node in self._table.divided:  # What is held there may be another pool's now.
            self._table.mark(node)


def _activate(ask: Ask, change: int) -> None:
    ask.active += change
    if ask.named_gang or ask.run.gang:
        ask.follow()


def _invalidate_holds(queue: Queue) -> None:
    for level in queue.chain:
        if level.hold:
            level.hold.invalidate()


def without(items: tuple[T, ...], item: T) -> tuple[T, ...]:
    place = items.index(item)
    return items[:place] + items[place + 1 :]
