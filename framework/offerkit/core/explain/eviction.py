"""Why nobody is evicted for an ask. Each reason is proved by a search in which it is waived."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from offerkit.core.engine.wiring import Wiring
from offerkit.core.place.goal import places_of
from offerkit.core.preempt.pieces import Bar
from offerkit.core.preempt.rights import Objection
from offerkit.core.preempt.search import Round, spans_queues
from offerkit.core.preempt.sparing import Eviction
from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.holds import nominations_for
from offerkit.model.durations import show_duration
from offerkit.model.errors import quote
from offerkit.model.explanations import counted

_MOST_REASONS = 4


def about_preemption(wiring: Wiring, ask: Ask) -> list[str]:
    """What comes of the ask's right to preempt. Empty where it waits for something else."""
    cluster = wiring.cluster
    if nominations_for(ask) or not (cluster.accounts.allocations and wiring.gates.could_start(ask)):
        return []
    if not cluster.settings.preemption.enabled:
        return ["none, as preemption.enabled is false"]
    if not ask.group.may_preempt:
        return ["none, as its preemptionPolicy is Never"]
    if ask.run.record.id in cluster.blames.bans:
        return ["none while a node is closed to it; an admin's uncordon opens that node"]
    if spans_queues(wiring.goals.of(ask)):
        return ["none, as its gang's pods are in different queues"]
    with wiring.new_round() as round_:
        eviction, gave_up = round_.find(ask)
        if eviction is None:
            reasons = list(dict.fromkeys(_reasons(wiring, round_, ask)))[:_MOST_REASONS]
            if gave_up:
                guesses = [f"the search gave up; perhaps none, as {each}" for each in reasons]
                return guesses or ["the search for victims gave up, and will be repeated"]
            proved = [f"none, as {reason}" for reason in reasons]
            return proved or ["none would help: it would not fit with all other work evicted"]
    if not eviction.pieces:
        return []
    victims = counted(sum(len(piece.allocations) for piece in eviction.pieces), "executor")
    left = ask.waiting_since + cluster.settings.preemption.delay - cluster.clock.now
    when = f"in {show_duration(left)}, after preemption.delay" if left > 0 else "at the next search"
    return [f"it may evict {victims} {when}"]


def _reasons(wiring: Wiring, round_: Round, ask: Ask) -> Iterator[str]:
    """Each bar that is enough by itself, or failing that, those that stand together."""
    among = round_.open_to(ask)
    in_the_way, _ = round_.find(ask, waived=set(Bar), among=among)
    if in_the_way is None and not among.all():
        open_nodes, among = among, np.ones_like(among)
        in_the_way, _ = round_.find(ask, waived=set(Bar), among=among)
        if in_the_way:
            yield from islice(_closed_by_reservations(in_the_way, open_nodes), 1)
            if round_.find(ask, among=among)[0]:
                return
    if in_the_way is None:
        return
    found = [
        each for bar in _bars(wiring) if (each := round_.find(ask, waived={bar}, among=among)[0])
    ]
    for eviction in found or [in_the_way]:
        objections = sorted(eviction.rights.objections(), key=lambda each: each.bar.value)
        # Without any claim, the other queue's guarantee is beside the point.
        no_claim = any(each.bar is Bar.NO_CLAIM and not each.subject for each in objections)
        for objection in objections:
            if not (no_claim and objection.bar is Bar.GUARANTEE):
                yield _in_words(wiring, ask, eviction, objection)


def _bars(wiring: Wiring) -> list[Bar]:
    """Those that may hold for some work. Waiving another would repeat the search that failed."""
    asks = [ask for run in wiring.runs.by_id.values() for ask in run.asks.values()]
    pods = any(ask.workload for ask in asks)
    may_hold = {
        Bar.BUDGET: bool(wiring.cluster.budgets),
        Bar.PROTECTED: bool(wiring.evictions),
        Bar.UNWILLING: not all(ask.group.preemptible for ask in asks),
        Bar.CRITICAL: pods,
        Bar.FOREIGN: pods,
    }
    return [bar for bar in Bar if may_hold.get(bar, True)]


def _closed_by_reservations(eviction: Eviction, open_nodes: Mask) -> Iterator[str]:
    for _, node in places_of(eviction.plan):
        if node.reservation and not open_nodes[node.row]:
            holder = node.reservation.records[node].application
            yield f"{node.name} is reserved for {holder}"


def _in_words(wiring: Wiring, ask: Ask, eviction: Eviction, objection: Objection) -> str:
    bar, subject = objection.bar, objection.subject
    resources = " and ".join(sorted(objection.resources))
    victims = [each for piece in eviction.pieces for each in piece.allocations]
    match bar:
        case Bar.BUDGET:
            return f"the disruption budget {quote(subject)} allows too few evictions"
        case Bar.PROTECTED:
            until = {each: wiring.evictions.protected_until(each) or 0 for each in victims}
            last = max(until, key=until.__getitem__)
            left = show_duration(until[last] - wiring.cluster.clock.now)
            name = last.ask.run.record.application.name
            return f"{name} was evicted lately, and is protected for another {left}"
        case Bar.UNWILLING:
            return "what is in the way is not preemptible"
        case Bar.GUARANTEE:
            return f"queue {subject} has too little {resources or 'work'} beyond its guarantee"
        case Bar.NO_CLAIM if subject:
            return f"it would take queue {subject} past its guarantee of {resources}"
        case Bar.NO_CLAIM if resources:
            short = " or ".join(sorted(objection.resources))
            own = f"queue {ask.run.queue.path} has no guarantee of {short}"
            return f"other queues' work is in the way, and {own}"
        case Bar.NO_CLAIM:
            return (
                "other queues' work is in the way, and a guarantee wins back only resources, "
                "not a port, a rule or a place under max_applications"
            )
        case Bar.PRIORITY:
            return f"what is in the way in queue {subject} has a priority of {ask.priority} or more"
        case Bar.CRITICAL:
            return "a system-critical pod is in the way"
        case Bar.FOREIGN:
            return "a pod that offerkit did not place is in the way"
