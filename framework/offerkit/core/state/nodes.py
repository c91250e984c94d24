"""The accounts of one node. Only `Accounts` changes them.

reported_free    what the node's last offer said
balance          less our allocations that the offer had not counted
available        by device and port, and less what is nominated
unreserved       less what is reserved
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from offerkit.core.state.asks import Allocation, Ask, Assignment
from offerkit.core.state.capacity import Capacity, Demand
from offerkit.model.nodes import Node, Offer
from offerkit.model.ports import Ranges, has_port, with_ports, without_ports
from offerkit.model.resources import GPU, MAX_AMOUNT, MILLI, PODS, Amounts, add_amounts

if TYPE_CHECKING:
    from offerkit.core.state.holds import ReservationGroup

NO_ROW = -1
_UNLIMITED_PODS = {PODS: MAX_AMOUNT}


class NodeState:
    """A node as reported (`node`), and what is ours and what is free on it."""

    __slots__ = (
        "_available",
        "_unreserved",
        "allocations",
        "balance",
        "departing",
        "devices",
        "name",
        "node",
        "nominated",
        "offered",
        "offered_at",
        "planned",
        "port_use",
        "reported_free",
        "reported_ports",
        "reservation",
        "returning",
        "revision",
        "row",
        "uncounted",
    )

    def __init__(self, name: str) -> None:
        self.name = name
        self.node = Node(name, {})
        self.row = NO_ROW
        self.allocations: dict[str, Allocation] = {}  # By attempt.
        # What our executors leave of each GPU. It never shrinks, as a node may under them.
        self.devices: list[int] = []
        self.port_use: set[int] = set()
        # The last known free room, which is ours to use only while `offered`.
        self.reported_free: Amounts = {}
        self.reported_ports: Ranges = ()
        self.offered = False
        self.offered_at: float | None = None  # Kept only of exclusive offers.
        self.uncounted: set[str] = set()  # Attempts that `reported_free` does not reflect.
        self.returning: list[Demand] = []  # Of ended attempts, which the next offer will give back.
        self.balance = dict(_UNLIMITED_PODS)
        self.nominated: list[Ask] = []  # One entry for each executor.
        self.reservation: ReservationGroup | None = None
        # What an open transaction assumes.
        self.planned: list[tuple[Ask, Assignment]] = []
        self.departing: list[Allocation] = []
        self.revision = 0  # Rises with each `invalidate`.
        self._available: Capacity | None = None
        self._unreserved: Capacity | None = None

    @property
    def available(self) -> Capacity:
        """What an ask may take that may also use the node's reservation. Do not change it."""
        if self._available is None:
            # Sharing `balance` lets `add` change both at once.
            shared = not (self.planned or self.departing or self.nominated)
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
                self._unreserved.subtract_clamped(ask.demand)
        return self._unreserved

    def available_without(self, ended: Sequence[Allocation]) -> Capacity:
        """What would be available if these had ended, as a copy."""
        return self._derive(dict(self.balance), ended)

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
        devices = [MILLI] * (self.node.resources.get(GPU, 0) // MILLI)
        return Capacity(_UNLIMITED_PODS | self.node.resources, devices, self.node.ports)

    def _derive(self, amounts: dict[str, int], ended: Sequence[Allocation]) -> Capacity:
        ports, taken, devices = self.reported_ports, self.port_use, self.devices.copy()
        for attempt in self.uncounted if ports else ():
            if host_ports := self.allocations[attempt].ask.demand.host_ports:
                taken = taken.union(host_ports)
        if taken:
            ports = without_ports(ports, taken)
        if ended or self.departing:
            for gone in (*self.departing, *ended):
                add_amounts(amounts, gone.ask.demand.amounts)
                bound = [p for p in gone.ask.demand.host_ports if has_port(self.node.ports, p)]
                if bound or gone.attempt.ports:
                    ports = with_ports(ports, bound + [port for _, port in gone.attempt.ports])
                for device in gone.attempt.gpus:
                    devices[device] += gone.ask.demand.per_device
        del devices[self.node.resources.get(GPU, 0) // MILLI :]
        if (missing := sum(devices) - amounts.get(GPU, 0)) > 0:
            _take_from_top(devices, missing)
        capacity = Capacity(amounts, devices, ports)
        for ask, assignment in self.planned:
            for name in ask.demand.amounts.keys() - amounts.keys():
                amounts[name] = 0  # A plan for the emptied node may take what is not on offer.
            capacity.take(ask.demand, assignment.gpus, assignment.ports)
        for ask in self.nominated:
            capacity.subtract_clamped(ask.demand)
        return capacity

    def invalidate(self) -> None:
        """Has `available` and `unreserved` worked out anew when they are next read."""
        self._available = self._unreserved = None
        self.revision += 1

    def rebalance(self) -> None:
        """Works `balance` out anew, after a change of what was reported."""
        self.balance = balance = dict(self.reported_free)
        if PODS not in self.node.resources:
            balance[PODS] = MAX_AMOUNT
        for attempt in self.uncounted:
            add_amounts(balance, self.allocations[attempt].ask.demand.amounts, -1)

    def know_devices(self, count: int) -> None:
        self.devices += [MILLI] * (count - len(self.devices))

    def expects(self, offer: Offer) -> bool:
        """Whether a standing offer only confirms what our own accounts had come to."""
        return (
            self.offered
            and not (self.nominated or self.returning)
            and offer.resources.items() <= self.balance.items()
            and len(self.balance) == len(offer.resources) + (PODS not in offer.resources)
            and offer.counted.issuperset(self.allocations)
            and offer.ports == self.available.ports
        )

    def add(self, demand: Demand, allocations: list[Allocation], counted: bool = False) -> bool:
        """Takes room for allocations of one demand. With `counted`, the last offer had done so.

        Returns whether `available` has followed by the same difference. If not, `invalidate`.
        """
        held = self.nominated or self.reservation
        plain = not (counted or held or demand.shape.ports or demand.host_ports)
        following = self._available if plain else None
        for allocation in allocations:
            attempt = allocation.attempt
            self.allocations[attempt.id] = allocation
            if not counted:
                self.uncounted.add(attempt.id)
            for device in attempt.gpus:
                if device >= len(self.devices):
                    self.know_devices(device + 1)
                self.devices[device] -= demand.per_device
                if following:
                    following.devices[device] -= demand.per_device
            if attempt.ports:
                self.port_use.update(port for _, port in attempt.ports)
        if not counted:
            add_amounts(self.balance, demand.amounts, -len(allocations))
        return following is not None

    def remove(self, allocation: Allocation) -> None:
        """Gives an allocation's room back. What an offer had counted returns with the next."""
        attempt, demand = allocation.attempt, allocation.ask.demand
        del self.allocations[attempt.id]
        for device in attempt.gpus:
            self.devices[device] += demand.per_device
        if attempt.ports:
            self.port_use.difference_update(port for _, port in attempt.ports)
        if attempt.id in self.uncounted:
            self.uncounted.remove(attempt.id)
            add_amounts(self.balance, demand.amounts)
        elif not self.offered:
            self._expect_back(allocation)
        else:
            self.returning.append(demand)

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
