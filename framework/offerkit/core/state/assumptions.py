"""Changes of the accounts for a transaction. Each records nothing, and returns its own undo."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import count

from offerkit.core.state.accounts import Accounts, without
from offerkit.core.state.asks import Allocation, Ask, Assignment, LiveRun
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.occupancy import Occupancy, with_ports
from offerkit.core.state.queues import APPLICATIONS, Queue
from offerkit.core.state.table import NodeTable
from offerkit.model.nodes import Offer

Undo = Callable[[], None]


class Assumptions:
    def __init__(self, accounts: Accounts, table: NodeTable, occupancy: Occupancy) -> None:
        self._accounts = accounts
        self._table = table
        self._occupancy = occupancy
        self._assumed = count()

    def placed(self, ask: Ask, assignment: Assignment) -> Undo:
        node, key = assignment.node, f"assumed {next(self._assumed)}"
        node.planned += ((ask, assignment),)
        self._accounts.count(ask, node, 1)
        self._occupancy.put(key, node.name, with_ports(ask.presence, assignment.ports))
        self._table.mark(node)

        def undo() -> None:
            node.planned = node.planned[:-1]
            self._accounts.count(ask, node, -1)
            self._occupancy.remove(key)
            self._table.mark(node)

        return undo

    def ended(self, allocation: Allocation) -> Undo:
        node, key = allocation.node, allocation.attempt.id
        occupant = self._occupancy.occupants.get(key)
        node.departing += (allocation,)
        self._accounts.count(allocation.ask, node, -1)
        self._occupancy.remove(key)
        self._table.mark(node)

        def undo() -> None:
            node.departing = without(node.departing, allocation)
            self._accounts.count(allocation.ask, node, 1)
            if occupant:
                self._occupancy.put(key, *occupant)
            self._table.mark(node)

        return undo

    def not_nominated(self, ask: Ask, node: NodeState) -> Undo:
        place = node.nominated.index(ask)
        self._accounts.count_nominated(ask, node, -1, None)

        def undo() -> None:
            self._accounts.count_nominated(ask, node, 1, None)
            others = node.nominated[:-1]
            node.nominated = (*others[:place], ask, *others[place:])  # Their order decides devices.

        return undo

    def unseated(self, run: LiveRun) -> Undo:
        """Assumes that a run no longer counts against `max_applications`."""
        levels = [level for level in run.queue.chain if run in level.running]
        for level in levels:
            level.running.remove(run)

        def undo() -> None:
            for level in levels:
                level.running.add(run)

        return undo

    def pools_of(self, queue: Queue) -> Undo:
        """Assumes that each divided node has the room that the queue's pools could offer."""
        nodes = list(self._table.divided) if self._accounts.pools.are_named else []

        def show(viewer: Queue | None) -> None:
            for node in nodes:
                node.seen_by = viewer
                self._table.mark(node)

        show(queue)
        return partial(show, None)

    def offered(self, instead: Mapping[NodeState, Offer]) -> list[Undo]:
        """Assumes that all last known room is on offer, or `instead` one with ours in it."""
        table = self._table
        withheld = [node for node in table.columns.rows if not node.offered]
        undo: list[Undo] = [partial(table.set_offered, withheld, False)]
        table.set_offered(withheld, True)
        for node, offer in instead.items():
            room = {"reported_free": offer.resources, "reported_ports": offer.ports}
            ours = {"uncounted": set(node.allocations), "balance": node.balance}
            undo += (partial(table.mark, node), _replace(node, **room, **ours))
            node.rebalance()
            table.mark(node)
        return undo

    def no_limit_hold(self, level: Queue) -> Undo:
        return _replace(level, hold=None)

    def any_applications(self, level: Queue) -> Undo:
        limits = {name: most for name, most in level.limits.items() if name != APPLICATIONS}
        return _replace(level, limits=limits)

    def unused(self, level: Queue) -> Undo:
        """Assumes that nothing counts against a queue's limits."""
        return _replace(level, usage={}, gpus_by_model=Counter(), running=set(), hold=None)

    def vacant(self, asks: Iterable[Ask]) -> list[Undo]:
        """Assumes that nobody is on any node, as the rules of these asks see it."""
        return [self._occupancy.vacate(), *(_replace(ask, per_node={}) for ask in asks)]


def _replace(holder: object, **fields: object) -> Undo:
    before = {name: getattr(holder, name) for name in fields}

    def put(values: dict[str, object]) -> None:
        for name, value in values.items():
            setattr(holder, name, value)

    put(fields)
    return partial(put, before)
