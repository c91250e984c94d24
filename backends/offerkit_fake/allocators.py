"""The two ways of offering free room: standing as on Kubernetes, and exclusive as on Mesos."""

import heapq
from itertools import count

from offerkit.model.events import Event, OfferRescinded
from offerkit.model.nodes import Offer
from offerkit.model.ports import each_port, merge_ranges, without_ports
from offerkit.model.resources import add_amounts
from offerkit_fake.machine import Machine, Task, covers


class StandingAllocator:
    """Each change to a node gives a new offer of all that is free there."""

    def __init__(self, machines: dict[str, Machine]) -> None:
        self._machines = machines
        self._numbers = count()
        self.changed: dict[str, None] = dict.fromkeys(machines)

    def offers(self, now: float) -> list[Offer]:
        names, self.changed = self.changed, {}
        machines = filter(None, map(self._machines.get, names))
        return [offer for machine in machines if (offer := self._offer(machine, now))]

    def _offer(self, machine: Machine, now: float) -> Offer | None:
        name, counted = machine.node.name, frozenset(machine.tasks)
        number, held = f"o{next(self._numbers)}", machine.devices.held
        return Offer(number, name, dict(machine.free), machine.free_ports, counted, holdings=held)

    def restart(self) -> None:
        """The scheduler has connected anew and knows no offer."""
        self.changed = dict.fromkeys(self._machines)


class ExclusiveAllocator(StandingAllocator):
    """What is offered is nobody else's until it is answered."""

    def __init__(self, machines: dict[str, Machine]) -> None:
        super().__init__(machines)
        self.suppressed = False
        self.held: dict[str, dict[str, Offer]] = {}
        self.refusals: dict[str, list[tuple[float, Offer]]] = {}
        self.answered_twice: list[str] = []
        self._rescinded: set[str] = set()
        self._expiries: list[tuple[float, str]] = []

    def offers(self, now: float) -> list[Offer]:
        while self._expiries and self._expiries[0][0] <= now:
            self.changed[heapq.heappop(self._expiries)[1]] = None
        return [] if self.suppressed else super().offers(now)

    def unoffered(self, machine: Machine) -> Offer:
        amounts, ports = dict(machine.free), machine.free_ports
        for offer in self.held.get(machine.node.name, {}).values():
            add_amounts(amounts, offer.resources, -1)
            ports = without_ports(ports, each_port(offer.ports))
        amounts = {name: amount for name, amount in amounts.items() if amount > 0}
        number, held = f"o{next(self._numbers)}", machine.devices.held
        return Offer(number, machine.node.name, amounts, ports, holdings=held)

    def _is_news(self, machine: Machine, offer: Offer) -> bool:
        """Devices have no amount, so it is the last offer of a node that says who has them."""
        if offer.resources or offer.ports:
            return True
        held = list(self.held.get(offer.node, {}).values())
        return bool(machine.node.devices) and not (held and held[-1].holdings == offer.holdings)

    def _offer(self, machine: Machine, now: float) -> Offer | None:
        offer = self.unoffered(machine)
        standing = [pair for pair in self.refusals.pop(offer.node, ()) if pair[0] > now]
        if standing:
            self.refusals[offer.node] = standing
        # As in Mesos, a refusal stops applying once there is more to offer than was declined.
        if not self._is_news(machine, offer) or any(
            covers(refused.resources, refused.ports, offer.resources, offer.ports)
            and refused.holdings == offer.holdings
            for _, refused in standing
        ):
            return None
        self.held.setdefault(offer.node, {})[offer.id] = offer
        return offer

    def answer(self, node: str, ids: tuple[str, ...]) -> Offer | None:
        """Takes the offers back, and returns their sum if all were valid."""
        held = self.held.get(node, {})
        self.answered_twice += [i for i in ids if i not in held and i not in self._rescinded]
        offers = [held.pop(offer) for offer in ids if offer in held]
        self.changed[node] = None
        if len(offers) < len(ids) or not offers:
            return None
        amounts: dict[str, int] = {}
        for offer in offers:
            add_amounts(amounts, offer.resources)
        ports = merge_ranges(span for offer in offers for span in offer.ports)
        return Offer("", node, amounts, ports, holdings=offers[-1].holdings)

    def decline(self, node: str, ids: tuple[str, ...], until: float) -> None:
        if offer := self.answer(node, ids):
            self.refusals.setdefault(node, []).append((until, offer))
            heapq.heappush(self._expiries, (until, node))

    def revive(self) -> None:
        self.suppressed = False
        self.refusals, self._expiries = {}, []
        self.changed = dict.fromkeys(self._machines)

    def rescind(self, node: str) -> list[Event]:
        offers = self.held.pop(node, {})
        self._rescinded.update(offers)
        self.changed[node] = None
        return [OfferRescinded(node, offer) for offer in offers]

    def restart(self) -> None:
        for node in list(self.held):
            self.rescind(node)
        self.suppressed = False
        super().restart()

    def next_expiry(self) -> float | None:
        return self._expiries[0][0] if self._expiries and not self.suppressed else None


def within(offer: Offer, tasks: list[Task]) -> bool:
    amounts: dict[str, int] = {}
    for task in tasks:
        add_amounts(amounts, task.amounts)
    ports = tuple((port, port) for task in tasks for port in task.ports)
    return covers(offer.resources, offer.ports, amounts, ports)
