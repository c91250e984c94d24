"""Drives a backend by hand, with no core in between."""

import uuid

from offerkit.backend import Bounds
from offerkit.model.commands import Accept, Acknowledge, Launch
from offerkit.model.events import Connected, ExecutorChanged, NodeChanged, OfferRescinded
from offerkit.model.nodes import Offer
from offerkit.model.runs import Attempt
from tests.support.waiting import eventually


def make_launch(application, node, gpus=(), ports=()):
    run, group = f"{application.name}-{uuid.uuid4().hex[:8]}", application.groups[0]
    attempt = Attempt(f"{run}.{group.name}.0.0", 0, node, node, gpus, ports, 0.0)
    return Launch(run, application, group, 0, 1, attempt)


class MemoryStore(dict):
    def read(self):
        return {key: value for key, value in self.items() if value is not None}

    write = dict.update


class Probe:
    def __init__(self, backend, store):
        self.backend = backend
        self.exclusive = backend.capabilities.exclusive_offers
        self.events = []
        self.answered = set()
        self.acknowledging = True
        backend.start(self._receive, store)
        eventually(lambda: self.of(Connected))

    def _receive(self, events):
        self.events += events
        receipts = [event.receipt for event in events if getattr(event, "receipt", None)]
        if receipts and self.acknowledging:
            self.send(*map(Acknowledge, receipts))

    def send(self, *commands):
        self.backend.send(commands)

    def of(self, kind):
        return [event for event in list(self.events) if isinstance(event, kind)]

    def node(self, name):
        found = eventually(lambda: [e.node for e in self.of(NodeChanged) if e.node.name == name])
        return found[-1]

    def offers(self, node):
        """Those that could be accepted now."""
        made = [offer for offer in self.of(Offer) if offer.node == node]
        gone = self.answered | {event.offer for event in self.of(OfferRescinded)}
        return [offer for offer in made if offer.id not in gone] if self.exclusive else made[-1:]

    def free(self, node, resource="cpu"):
        return sum(offer.resources.get(resource, 0) for offer in self.offers(node))

    def answer(self, node):
        ids = tuple(offer.id for offer in eventually(lambda: self.offers(node)))
        self.answered.update(ids)
        return ids

    def make_launch(self, application, *place):
        return make_launch(self.backend.prepare(application, Bounds()), *place)

    def launch(self, application, node, gpus=(), ports=()):
        launch = self.make_launch(application, node, gpus, ports)
        self.send(Accept(node, self.answer(node), (launch,)))
        return launch.attempt.id

    def news(self, attempt, state):
        def look():
            return [e for e in self.of(ExecutorChanged) if (e.attempt, e.state) == (attempt, state)]

        return eventually(look)[0]
