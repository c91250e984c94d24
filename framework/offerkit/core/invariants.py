"""What must hold between steps. Tests check it after each one, and the service periodically."""

from collections import Counter
from collections.abc import Iterator

from offerkit.core.asks import Ask
from offerkit.core.exclusive_offers import ExclusiveOffers
from offerkit.core.nodes import NodeState
from offerkit.core.parts import Parts
from offerkit.model.resources import MILLI, add_amounts
from offerkit.model.runs import ON_NODE, ExecutorState


def violations(parts: Parts) -> list[str]:
    parts.table.sync()
    nodes = [*parts.table.nodes.values(), *parts.table.unreported.values()]
    asks = [ask for run in parts.runs.by_id.values() for ask in run.asks.values()]
    found = [f"node {node.name}: {text}" for node in nodes for text in _check_node(node)]
    found += [f"ask {ask.id}: {text}" for ask in asks for text in _check_ask(parts, ask)]
    if sum(len(node.live) for node in nodes) != len(parts.attempts.live):
        found.append("the nodes and the runs disagree on the live attempts")
    return [*found, *_check_holds(parts, set(asks)), *_check_offers(parts), *_check_queues(parts)]


def _check_node(node: NodeState) -> Iterator[str]:
    devices: Counter[int] = Counter()
    ports: Counter[int] = Counter()
    for placed in node.live.values():
        for device in placed.attempt.gpus:
            devices[device] += placed.ask.demand.per_device
        for _, port in placed.attempt.ports:
            ports[port] += 1
    if any(used > MILLI for used in devices.values()):
        yield "a GPU is given twice"
    if any(count > 1 for count in ports.values()):
        yield "a port is given twice"
    booked = Counter({device: MILLI - left for device, left in enumerate(node.devices)})
    if devices != booked or set(ports) != node.port_use:
        yield "its books of devices and ports do not match its attempts"
    if not node.uncounted <= node.live.keys():
        yield "room is subtracted for an attempt that has ended"


def _check_ask(parts: Parts, ask: Ask) -> Iterator[str]:
    on_node = [e.attempts[-1] for e in ask.executors if e.state in ON_NODE]
    if any(attempt.id not in parts.attempts.live for attempt in on_node):
        yield "a running executor takes no room"
    if Counter(attempt.node for attempt in on_node) != Counter(ask.per_node):
        yield "its count per node is wrong"
    if ask.up != sum(attempt.stop is None for attempt in on_node):
        yield "its count of running executors is wrong"
    most = ask.group.shape.rules.max_per_node
    if most is not None and max(ask.per_node.values(), default=0) > most:
        yield "it is over max_per_node"
    pending = [e for e in ask.executors if e.state is ExecutorState.PENDING]
    ready = [ask.slot(e) for e in pending if (e.not_before or 0) <= parts.journal.now]
    if sorted(ask.indexes) != ready:
        yield "its pending executors and those in line differ"
    if bool(ask.indexes) != (ask.line is not None):
        yield "it is in line without waiting, or waiting without a line"
    if pending and ask.run.record.ended is not None:
        yield "it waits though its run has ended"


def _check_holds(parts: Parts, asks: set[Ask]) -> Iterator[str]:
    holds = parts.reservations.holds
    for name, hold in holds.items():
        if hold.claim.lead not in asks or not hold.claim.lead.indexes:
            yield f"node {name} is held for a dead ask"
        if (
            hold.node.hold is not hold
            or parts.reservations.claim_of(hold.claim.lead) is not hold.claim
        ):
            yield f"the reservation on {name} is not linked to its node and ask"
    for ask in parts.promises.records:
        waiting = len(ask.indexes) if ask in asks else ask.group.min
        if ask.run.record.ended is not None or len(ask.promised) > waiting:
            yield f"room is promised to the dead ask {ask.id}"
    most = parts.table.share_of_nodes(parts.settings.reservations.max_fraction)
    if parts.attempts.connected and len(holds) > most:
        yield "more nodes are reserved than max_fraction allows"


def _check_offers(parts: Parts) -> Iterator[str]:
    if parts.attempts.launches:
        yield "a launch was counted and never sent"
    if parts.attempts.overdrawn:
        yield f"{parts.attempts.overdrawn} placements exceeded what was free"
    if isinstance(parts.offers, ExclusiveOffers) and parts.attempts.connected:
        for offer in parts.offers.in_hand():
            node = parts.table.node(offer.node)
            if not (node.hold or node.promised or offer.node in parts.offers.kept):
                yield f"offer {offer.id} is neither answered nor gathered for a reservation"


def _check_queues(parts: Parts) -> Iterator[str]:
    """A queue may be over its max after a reload or an adoption, so only its books are checked."""
    counts = Counter(placed.ask for placed in parts.attempts.live.values())
    counts.update({ask: len(ask.promised) for ask in parts.promises.records})
    usage: dict[str, dict[str, int]] = {}
    for ask, count in counts.items():
        for queue in ask.run.queue.chain:
            add_amounts(usage.setdefault(queue.path, {}), ask.demand.amounts, count)
    for path, queue in parts.queues.by_path.items():
        if Counter(queue.usage) != Counter(usage.get(path, {})):
            yield f"queue {path}: its usage does not match its executors"
