"""The backend's standing word on the cluster, kept so that a new core can be told it again."""

from collections.abc import Iterable

from offerkit.model.commands import Accept, Command, DeclineOffers
from offerkit.model.events import (
    BudgetChanged,
    BudgetRemoved,
    Connected,
    ControllerChanged,
    ControllerRemoved,
    Disconnected,
    Event,
    ExecutorChanged,
    MemberFinished,
    MemberRemoved,
    NodeChanged,
    NodeRemoved,
    OccupantChanged,
    OccupantRemoved,
    OfferRescinded,
    VolumeChanged,
    VolumeRemoved,
)
from offerkit.model.nodes import Offer


class Mirror:
    """The latest nodes, offers, occupants, volumes, budgets, controllers and finished members.

    It leaves out workloads, which are stored, and statuses, which a new core asks for.
    """

    def __init__(self, exclusive_offers: bool) -> None:
        self._exclusive = exclusive_offers
        self._connected = False
        self._facts: dict[tuple[type, str], Event] = {}
        self._offers: dict[str, dict[str, Offer]] = {}  # By node, then by id.

    def follow(self, inputs: Iterable[object], commands: Iterable[Command]) -> None:
        """Takes in one step."""
        for item in inputs:
            match item:
                # These two first, as a takeover has one of each for every executor.
                case ExecutorChanged():
                    pass
                case OccupantChanged():
                    self._facts[OccupantChanged, item.id] = item
                case Offer(key, node) if self._exclusive:
                    self._offers.setdefault(node, {})[key] = item
                case Offer(key, node):
                    self._offers[node] = {key: item}
                case OfferRescinded(node, key):
                    self._offers.get(node, {}).pop(key, None)
                case Connected() | Disconnected():
                    self._connected = isinstance(item, Connected)
                    if self._exclusive and not self._connected:
                        self._offers.clear()
                case _:
                    self._follow_fact(item)
        for command in commands if self._exclusive else ():
            if isinstance(command, Accept | DeclineOffers):
                for key in command.offers:
                    self._offers.get(command.node, {}).pop(key, None)

    def _follow_fact(self, item: object) -> None:
        match item:
            case NodeChanged(node):
                self._facts[NodeChanged, node.name] = item
            case (
                VolumeChanged(key)
                | BudgetChanged(key)
                | MemberFinished(key)
                | ControllerChanged(key)
            ):
                self._facts[type(item), key] = item
            case NodeRemoved(name):
                self._facts.pop((NodeChanged, name), None)
                self._offers.pop(name, None)
            case OccupantRemoved(key):
                self._facts.pop((OccupantChanged, key), None)
            case VolumeRemoved(key):
                self._facts.pop((VolumeChanged, key), None)
            case MemberRemoved(key):
                self._facts.pop((MemberFinished, key), None)
            case ControllerRemoved(key):
                self._facts.pop((ControllerChanged, key), None)
            case BudgetRemoved(key):
                self._facts.pop((BudgetChanged, key), None)

    def forget(self, events: Iterable[object]) -> None:
        """Drops these very events, if it holds them."""
        gone = set(map(id, events))
        self._facts = {key: fact for key, fact in self._facts.items() if id(fact) not in gone}
        for node, held in self._offers.items():
            self._offers[node] = {key: each for key, each in held.items() if id(each) not in gone}

    def events(self, workloads: frozenset[str]) -> list[Event]:
        """What the backend would report to a core that has just started."""
        offers = [offer for held in self._offers.values() for offer in held.values()]
        return [*self._facts.values(), *offers, *[Connected(workloads)] * self._connected]
