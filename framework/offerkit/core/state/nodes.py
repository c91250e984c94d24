"""The accounts of one node. Only `Accounts` changes them.

reported_free    what the node's last offer said
balance          less our allocations that the offer had not counted
available        by device and port, and less what is nominated
unreserved       less what is reserved
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from offerkit.core.state.asks import Allocation, Ask, Assignment
from offerkit.core.state.capacity import Capacity, Demand, demand_of
from offerkit.core.state.devices.capacity import StockedCapacity
from offerkit.core.state.devices.holdings import stock_left, without_users
from offerkit.core.state.devices.inventory import Inventory
from offerkit.core.state.devices.stock import Stock
from offerkit.core.state.parts import left_by, pools_in, room_in
from offerkit.model.devices import Grant, Holding
from offerkit.model.nodes import Node, Offer
from offerkit.model.ports import Ranges, has_port, merge_ranges, with_ports, without_ports
from offerkit.model.resources import GPU, MAX_AMOUNT, MILLI, PODS, Amounts, add_amounts
from offerkit.model.shapes import make_shape

if TYPE_CHECKING:
    from offerkit.core.state.holds import ReservationGroup
    from offerkit.core.state.queues import Queue

NO_ROW = -1
_UNLIMITED_PODS = {PODS: MAX_AMOUNT}
_NO_AMOUNTS: dict[str, int] = {}


class NodeState:
    """A node as reported (`node`), and what is ours and what is free on it."""

    __slots__ = (
        "_available",
        "_unreserved",
        "absent",
        "allocations",
        "balance",
        "departing",
        "devices",
        "foreign",
        "gpus",
        "holdings",
        "inventory",
        "name",
        "node",
        "nominated",
        "offered",
        "offered_at",
        "planned",
        "pool",
        "port_use",
        "reported_free",
        "reported_ports",
        "reservation",
        "returning",
        "revision",
        "row",
        "seen_by",
        "uncounted",
        "unlimited",
    )

    def __init__(self, name: str) -> None:
        self.name = name
        self.node = Node(name, {})
        self.gpus = 0  # As many as `node` has.
        # What `balance` sets no limit on, as the node has none or its stock has the say.
        self.unlimited = _UNLIMITED_PODS
        self.row = NO_ROW
        self.allocations: dict[str, Allocation] = {}  # By attempt.
        # What our executors leave of each GPU. It never shrinks, as a node may under them.
        self.devices: list[int] = []
        self.port_use: set[int] = set()
        self.inventory: Inventory | None = None  # If it lists devices.
        self.holdings: tuple[Holding, ...] = ()  # As last offered.
        self.absent: frozenset[str] = frozenset()  # Listed devices that have vanished for now.
        # The last known free room, which is ours to use only while `offered`.
        self.reported_free: Amounts = {}
        self.reported_ports: Ranges = ()
        self.offered = False
        self.offered_at: float | None = None  # Kept only of exclusive offers.
        self.pool = ""  # That of the last offer.
        self.foreign: dict[str, Amounts] = {}  # If it is divided: what each pool's offers lacked.
        self.uncounted: set[str] = set()  # Attempts that `reported_free` does not reflect.
        # The next four are tuples, as the empty one is shared and costs no read of memory.
        self.returning: tuple[Demand, ...] = ()  # Of ended attempts. The next offer gives it back.
        self.balance = dict(_UNLIMITED_PODS)
        self.nominated: tuple[Ask, ...] = ()  # One entry for each executor.
        self.reservation: ReservationGroup | None = None
        # What an open transaction assumes.
        self.planned: tuple[tuple[Ask, Assignment], ...] = ()
        self.departing: tuple[Allocation, ...] = ()
        self.seen_by: Queue | None = None  # Its room is that queue's, and not the last offer's.
        self.revision = 0  # Rises with each `invalidate`.
        self._available: Capacity | None = None
        self._unreserved: Capacity | None = None

    @property
    def available(self) -> Capacity:
        """What an ask may take that may also use the node's reservation. Do not change it."""
        if self._available is None:
            # Sharing `balance` lets `add` change both at once.
            shared = not (self.planned or self.departing or self.nominated or self.seen_by)
            shared = shared and not self.inventory
            self._available = self._derive(self.balance if shared else dict(self.balance), ())
        return self._available

    @property
    def unreserved(self) -> Capacity:
        """What any ask may take. Do not change it."""
        if self.reservation is None:
            return self.available
        if self._unreserved is None:
            self._unreserved = self.available.copy()
            for ask in self.reservation.members[self]:
                self._keep(self._unreserved, ask)
        return self._unreserved

    def available_without(self, ended: Sequence[Allocation], planned: bool = True) -> Capacity:
        """What would be available if these had ended, as a copy: with or without the `planned`."""
        return self._derive(dict(self.balance), ended, planned)

    def asks(self) -> list[Ask]:
        """The ask of each of our executors here, with what an open transaction assumes."""
        staying = (each.ask for each in self.allocations.values() if each not in self.departing)
        return [*staying, *(ask for ask, _ in self.planned)]

    def borrowers(self, holder: Ask) -> list[Allocation]:
        """Those that are in room which the holder's run has lent."""
        run = holder.run.record.id
        lent = (each for each in self.allocations.values() if each.attempt.borrowed == run)
        return [each for each in lent if each not in self.departing]

    def total(self) -> Capacity:
        """What the node has when empty, as a copy."""
        room = (_UNLIMITED_PODS | self.node.resources, [MILLI] * self.gpus, self.node.ports)
        return StockedCapacity(*room, Stock(self.inventory)) if self.inventory else Capacity(*room)

    @property
    def lists_gpus(self) -> bool:
        """Whether its stock alone says how much GPU is free."""
        return bool(self.inventory and self.inventory.gpus)

    def stock_without(self, inventory: Inventory, ended: Sequence[Allocation] = ()) -> Stock:
        """Its devices less all holdings and grants, before anything is planned or held."""
        gone = {each.attempt.id for each in (*self.departing, *ended)}
        staying = [each.attempt for each in self._staying(ended)]
        return stock_left(inventory, self.holdings, staying, gone, self.absent)

    def has_claim(self, name: str) -> bool:
        """Whether a shared claim has devices here, or is planned or nominated to."""
        if self.inventory and (stock := self.available.stock):
            return name in stock.shared
        return any(each.claim == name for each in self.holdings)

    def foreign_holdings(self) -> tuple[Holding, ...]:
        """The holdings that our own attempts' grants do not account for, without those users."""
        known = {key for key, each in self.allocations.items() if each.attempt.grants}
        absent = [Holding("absent devices", tuple(map(Grant, sorted(self.absent))))]
        return (*without_users(self.holdings, known), *(absent if self.absent else ()))

    def has_gpu(self, device: str) -> bool:
        """Whether it is listed and present, as a GPU or a part of one."""
        if not self.inventory or device in self.absent or device not in self.inventory.places:
            return False
        return self.inventory.devices[self.inventory.places[device]].gpu > 0

    def is_vacating(self, claim: str, ask: Ask) -> bool:
        """Whether none of our executors keeps a claim, while room here is nominated for another."""
        if all(other is ask or (ask.gang and other.gang is ask.gang) for other in self.nominated):
            return False
        held = [each for each in self.holdings if each.claim == claim]
        users = (self.allocations.get(user) for each in held for user in each.users)
        return bool(held) and not any(each and not each.attempt.stop for each in users)

    def _derive(
        self, amounts: dict[str, int], ended: Sequence[Allocation], planned: bool = True
    ) -> Capacity:
        ports = self._ports_for(self.seen_by) if self.seen_by else self.reported_ports
        ports, devices = ports and self._without_ours(ports), self.devices.copy()
        if ended or self.departing:
            for gone in (*self.departing, *ended):
                add_amounts(amounts, gone.ask.demand.amounts)
                bound = [p for p in gone.ask.demand.host_ports if has_port(self.node.ports, p)]
                if bound or gone.attempt.ports:
                    ports = with_ports(ports, bound + [port for _, port in gone.attempt.ports])
                for device in gone.attempt.gpus:
                    devices[device] += gone.ask.demand.per_device
        amounts = self.room_for(self.seen_by, ended) if self.seen_by else amounts
        del devices[self.gpus :]
        if (foreign := sum(devices) - amounts.get(GPU, 0)) > 0:
            _take_from_top(devices, foreign)
        capacity = (
            StockedCapacity(amounts, devices, ports, self.stock_without(self.inventory, ended))
            if self.inventory
            else Capacity(amounts, devices, ports)
        )
        for ask, assignment in self.planned if planned else ():
            for name in ask.demand.amounts.keys() - amounts.keys():
                amounts[name] = 0  # A plan for the emptied node may take what is not on offer.
            capacity.take(ask.demand, assignment.gpus, assignment.ports, assignment.grants)
        for ask in self.nominated:
            self._keep(capacity, ask, ended)
        return capacity

    def _without_ours(self, ports: Ranges) -> Ranges:
        taken = self.port_use
        for attempt in self.uncounted:
            if host_ports := self.allocations[attempt].ask.demand.host_ports:
                taken = taken.union(host_ports)
        return without_ports(ports, taken) if taken else ports

    @property
    def is_divided(self) -> bool:
        return len(self.node.parts) > 1

    def _pools_of(self, queue: Queue) -> list[str]:
        return list(filter(queue.takes, pools_in(self.node.parts)))

    def _ports_for(self, queue: Queue) -> Ranges:
        usable = (part for part in self.node.parts if any(map(queue.takes, part.pools)))
        return merge_ranges(span for part in usable for span in part.ports)

    def _staying(self, ended: Sequence[Allocation]) -> list[Allocation]:
        gone = {*self.departing, *ended}
        return [each for each in self.allocations.values() if each not in gone]

    def room_for(self, queue: Queue, ended: Sequence[Allocation] = ()) -> dict[str, int]:
        """What a queue's pools could offer of a divided node, whichever has offered last."""
        left, most = left_by(self.node.parts, self._staying(ended)), dict(_UNLIMITED_PODS)
        for pool in self._pools_of(queue):
            room = room_in(left, pool)
            add_amounts(room, self.foreign.get(pool, {}), -1)
            most |= {name: free for name, free in room.items() if free > most.get(name, 0)}
        return dict.fromkeys(self.node.resources, 0) | most

    def see_pools(self, offered: Mapping[str, Amounts]) -> None:
        """Learns from the offers in hand what foreign work has taken of each pool's room."""
        left = left_by(self.node.parts, self.allocations.values())
        for pool, free in offered.items():
            lacking = room_in(left, pool)
            add_amounts(lacking, free, -1)
            for other in offered.keys() - {pool}:  # Shared room may be in its offer.
                apart = room_in(left, other, [pool])
                for name in lacking:
                    lacking[name] -= max(offered[other].get(name, 0) - apart.get(name, 0), 0)
            self.foreign[pool] = {name: amount for name, amount in lacking.items() if amount > 0}

    def _keep(self, capacity: Capacity, holder: Ask, ended: Sequence[Allocation] = ()) -> None:
        """Takes out one executor's held room, but nothing that its holder could never draw on."""
        demand = holder.demand
        if self.is_divided and (self.seen_by or self.pool):
            viewers = self._pools_of(self.seen_by) if self.seen_by else [self.pool]
            theirs = self._pools_of(holder.run.queue)
            if viewers and viewers[0] not in theirs:
                safe = room_in(left_by(self.node.parts, self._staying(ended)), viewers[0], theirs)
                shared = {n: capacity.amounts.get(n, 0) - safe.get(n, 0) for n in demand.amounts}
                amounts = {n: min(max(shared[n], 0), a) for n, a in demand.shape.resources}
                demand = demand_of(make_shape(amounts, dict(demand.shape.ports)))
        capacity.subtract_clamped(demand)

    def invalidate(self) -> None:
        """Has `available` and `unreserved` worked out anew when they are next read."""
        self._available = self._unreserved = None
        self.revision += 1

    def rebalance(self) -> None:
        """Works `balance` out anew, after a change of what was reported."""
        self.balance = balance = {**self.reported_free, **self.unlimited}
        for attempt in self.uncounted:
            add_amounts(balance, self.allocations[attempt].ask.demand.amounts, -1)

    def follow_node(self) -> None:
        """Takes in a change of `node` and `inventory`."""
        self.gpus = self.node.resources.get(GPU, 0) // MILLI
        self.know_devices(self.gpus)
        self.unlimited = _NO_AMOUNTS if PODS in self.node.resources else _UNLIMITED_PODS
        if self.lists_gpus:
            self.unlimited = self.unlimited | {GPU: MAX_AMOUNT}
        self.rebalance()

    def know_devices(self, count: int) -> None:
        self.devices += [MILLI] * (count - len(self.devices))

    def expects(self, offer: Offer) -> bool:
        """Whether a standing offer only confirms what our own accounts had come to."""
        return (
            self.offered
            and not (self.nominated or self.returning or self.inventory)
            and offer.resources.items() <= self.balance.items()
            and len(self.balance) == len(offer.resources) + (PODS not in offer.resources)
            and offer.counted.issuperset(self.allocations)
            and offer.ports == self.available.ports
        )

    def add(self, demand: Demand, allocations: list[Allocation], counted: bool = False) -> bool:
        """Takes room for allocations of one demand. With `counted`, the last offer had done so.

        Returns whether `available` has followed by the same difference. If not, `invalidate`.
        """
        held = self.nominated or self.reservation or self.inventory
        plain = not (counted or held or demand.shape.ports or demand.host_ports)
        following = self._available if plain else None
        devices, per_device = self.devices, demand.per_device
        for allocation in allocations:
            attempt = allocation.attempt
            self.allocations[attempt.id] = allocation
            if not counted:
                self.uncounted.add(attempt.id)
            for device in attempt.gpus:
                if device >= self.gpus:
                    self.know_devices(device + 1)
                devices[device] -= per_device
                if following:
                    following.devices[device] -= per_device
            if attempt.ports:
                self.port_use.update(port for _, port in attempt.ports)
        if not counted:
            add_amounts(self.balance, demand.amounts, -len(allocations))
        return following is not None

    def remove(self, demand: Demand, allocations: list[Allocation]) -> None:
        """Gives back the room of one demand. What an offer had counted returns with the next."""
        for allocation in allocations:
            attempt = allocation.attempt
            del self.allocations[attempt.id]
            for device in attempt.gpus:
                self.devices[device] += demand.per_device
            if attempt.ports:
                self.port_use.difference_update(port for _, port in attempt.ports)
            if self.holdings and not self.offered:
                self.holdings = without_users(self.holdings, {attempt.id})
            if attempt.id in self.uncounted:
                self.uncounted.remove(attempt.id)
                add_amounts(self.balance, demand.amounts)
            elif not self.offered:
                self._expect_back(allocation)
            else:
                self.returning += (demand,)

    def _expect_back(self, allocation: Allocation) -> None:
        """Counts the room as reported free: with no offer in hand, that is the best guess."""
        free, totals = dict(self.reported_free), self.node.resources
        add_amounts(free, allocation.ask.demand.amounts)
        self.reported_free = {name: min(free.get(name, 0), most) for name, most in totals.items()}
        ports = [port for _, port in allocation.attempt.ports]
        self.reported_ports = with_ports(self.reported_ports, ports)
        self.rebalance()


def _take_from_top(devices: list[int], missing: int) -> None:
    """Empties the last untouched devices: GPUs that are neither ours nor offered are foreign."""
    for device in reversed(range(len(devices))):
        if missing > 0 and devices[device] == MILLI:
            devices[device] = 0
            missing -= MILLI
