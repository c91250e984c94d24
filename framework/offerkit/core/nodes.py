"""The books of one node: what is offered, what is ours, and the room that leaves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from offerkit.core.asks import Ask, Placed
from offerkit.core.room import Demand, Devices, NamedPorts, Room
from offerkit.model.nodes import Node, Offer
from offerkit.model.ports import Ranges, with_ports, without_ports
from offerkit.model.resources import GPU, MAX_AMOUNT, MILLI, PODS, Amounts, add_amounts

if TYPE_CHECKING:
    from offerkit.core.claims import Hold

NO_ROW = -1
_UNLIMITED_PODS = {PODS: MAX_AMOUNT}


class NodeState:
    """`room` and `open` derive from the rest, in `refresh`."""

    __slots__ = (
        "absent",
        "devices",
        "free",
        "free_ports",
        "hold",
        "live",
        "name",
        "node",
        "offered",
        "offered_at",
        "open",
        "port_use",
        "promised",
        "room",
        "row",
        "trial",
        "uncounted",
    )

    def __init__(self, name: str) -> None:
        self.name = name
        self.node = Node(name, {})
        self.row = NO_ROW
        self.live: dict[str, Placed] = {}
        # What our executors leave of each GPU. It never shrinks, as a node may under them.
        self.devices: list[int] = []
        self.port_use: set[int] = set()
        # The last known free room, which is ours to use only while `offered`.
        self.free: Amounts = {}
        self.free_ports: Ranges = ()
        self.offered = False
        self.offered_at: float | None = None  # Kept only of exclusive offers.
        self.uncounted: set[str] = set()  # Live attempts that `free` does not reflect.
        self.trial: list[tuple[Demand, Devices, NamedPorts]] = []  # Planned, not launched.
        self.absent: list[Placed] = []  # Taken to have ended, in a trial.
        self.promised: list[Ask] = []
        self.hold: Hold | None = None
        self.room = Room({}, [], ())
        self.open = self.room  # What the hold leaves to other asks.

    def know_devices(self, count: int) -> None:
        self.devices += [MILLI] * (count - len(self.devices))

    def total(self) -> Room:
        devices = [MILLI] * (self.node.resources.get(GPU, 0) // MILLI)
        return Room(_UNLIMITED_PODS | self.node.resources, devices, self.node.ports)

    def refresh(self) -> None:
        self.room = self.open = self.room_without(())
        if self.hold:
            self.open = self.room.copy()
            for ask in self.hold.members:
                self.open.hold(ask.demand)

    def room_without(self, ended: Sequence[Placed]) -> Room:
        amounts, ports = dict(self.free), self.free_ports
        if PODS not in self.node.resources:
            amounts[PODS] = MAX_AMOUNT
        taken, devices = self.port_use, self.devices[:]
        for attempt in self.uncounted:
            demand = self.live[attempt].ask.demand
            add_amounts(amounts, demand.amounts, -1)
            if demand.host_ports:
                taken = taken.union(demand.host_ports)
        if taken:
            ports = without_ports(ports, taken)
        if ended or self.absent:
            for placed in (*self.absent, *ended):
                add_amounts(amounts, placed.ask.demand.amounts)
                ports = with_ports(ports, [port for _, port in placed.attempt.ports])
                for device in placed.attempt.gpus:
                    devices[device] += placed.ask.demand.per_device
        del devices[self.node.resources.get(GPU, 0) // MILLI :]
        if (missing := sum(devices) - amounts.get(GPU, 0)) > 0:
            _take_from_top(devices, missing)
        room = Room(amounts, devices, ports)
        for planned in self.trial:
            room.take(*planned)
        for ask in self.promised:
            room.hold(ask.demand)
        return room

    def expects(self, offer: Offer) -> bool:
        """Whether a standing offer only confirms the room that our own books had come to."""
        return (
            self.offered
            and not self.promised
            and offer.resources.items() <= self.room.amounts.items()
            and offer.resources.keys() == self.free.keys()
            and offer.ports == self.room.ports
            and offer.counted.issuperset(self.live)
        )

    def add(self, placed: Placed) -> None:
        attempt = placed.attempt
        self.live[attempt.id] = placed
        self.uncounted.add(attempt.id)
        for device in attempt.gpus:
            if device >= len(self.devices):
                self.know_devices(device + 1)
            self.devices[device] -= placed.ask.demand.per_device
        if attempt.ports:
            self.port_use.update(port for _, port in attempt.ports)

    def remove(self, placed: Placed) -> None:
        attempt = placed.attempt
        del self.live[attempt.id]
        for device in attempt.gpus:
            self.devices[device] += placed.ask.demand.per_device
        if attempt.ports:
            self.port_use.difference_update(port for _, port in attempt.ports)
        if attempt.id in self.uncounted:
            self.uncounted.remove(attempt.id)
        elif not self.offered:
            self._expect_back(placed)

    def _expect_back(self, placed: Placed) -> None:
        """With no offer in hand, the best guess is that what we give up is free."""
        free = dict(self.free)
        add_amounts(free, placed.ask.demand.amounts)
        self.free = {
            name: min(free.get(name, 0), most) for name, most in self.node.resources.items()
        }
        self.free_ports = with_ports(self.free_ports, [port for _, port in placed.attempt.ports])


def _take_from_top(devices: list[int], missing: int) -> None:
    """GPUs that are neither ours nor offered are someone else's."""
    for device in reversed(range(len(devices))):
        if missing > 0 and devices[device] == MILLI:
            devices[device] = 0
            missing -= MILLI
