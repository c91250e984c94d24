"""A place under a queue's limits that is kept for an ask, and what that leaves to the others."""

from collections.abc import Iterator
from typing import NamedTuple

from offerkit.core.state.asks import Ask
from offerkit.core.state.gangs import Gang
from offerkit.core.state.queues import APPLICATIONS, Queue, model_in, of_model, resource_in
from offerkit.model.errors import quote
from offerkit.model.nodes import Node
from offerkit.model.reservations import LimitReservation
from offerkit.model.resources import GPU, MILLI, Amounts, show_amount


class LimitHold:
    """The reservation of one ask, or of the gang that it leads, at one level of the tree."""

    def __init__(
        self, lead: Ask, owner: Ask | Gang | None, level: Queue, record: LimitReservation
    ) -> None:
        self.lead = lead
        self.owner = owner
        self.level = level
        self.record = record
        self._met_by: tuple[float, float | None] | None = None  # With when it was worked out.

    def invalidate(self) -> None:
        self._met_by = None

    def lacking(self) -> dict[str, int]:
        """What must end before the limits admit it."""
        level, amounts = self.level, self.record.amounts
        over = {n: level.used(n) + amounts.get(n, 0) - most for n, most in level.limits.items()}
        return {name: amount for name, amount in over.items() if amount > 0 and name in amounts}

    def met_by(self, now: float) -> float | None:
        """When the limits will admit it at the latest, if run times say so."""
        if self._met_by is None or self._met_by[0] != now:
            self._met_by = (now, self._work_out(now))
        return self._met_by[1]

    def _work_out(self, now: float) -> float | None:
        lacking, at = self.lacking(), now
        if APPLICATIONS in lacking:
            return None  # An application may have more executors to come.
        timed = ((each.ends_by(now), key) for key, each in self.level.allocations.items())
        for end, key in sorted((end, key) for end, key in timed if end is not None):
            if max(lacking.values(), default=0) <= 0:
                break
            each, at = self.level.allocations[key], end
            freed = charge_of(each.ask.charge, each.node.node)
            lacking = {name: amount - freed.get(name, 0) for name, amount in lacking.items()}
        return at if max(lacking.values(), default=0) <= 0 else None

    def is_for(self, ask: Ask) -> bool:
        return self.owner is not None and self.owner in (ask, ask.gang)

    def usable_by(self, ask: Ask, now: float) -> bool:
        """Whether the ask may take the place: by right, or as backfill."""
        ours, theirs = ask.run.queue, self.lead.run.queue
        stand_ins = ask.gang.stand_ins(ask) if ask.gang else ()
        if self.is_for(ask) or any(each.nomination for each in (ask, *stand_ins)):
            return True
        # The running applications may need the room to come to their end.
        if self._lacks_a_seat():
            return True
        if ours is theirs and (ask.priority > self.lead.priority or ask.overtakes(self.lead, now)):
            return True
        kept = set(map(resource_in, self.record.amounts))
        asked = ask.charge
        contended = {name: asked[name] for name in kept & asked.keys()} or asked
        levels = ours.apart_from(theirs)
        if any(q.is_owed(contended) or self._cannot_go_before(q, contended) for q in levels):
            return True
        # Holders at two levels must not wait for each other.
        if any(own.seniority() < self.seniority() for own in holds_of(ask)):
            return True
        time = ask.max_hold_time
        return time is not None and now + time <= (self.met_by(now) or -1)

    def _lacks_a_seat(self) -> bool:
        """Whether `max_applications` keeps the holder out, whatever else is free."""
        run = self.lead.run
        return run.queue.counts_runs and any(
            run not in level.running and level.used(APPLICATIONS) >= level.limits[APPLICATIONS]
            for level in run.queue.chain
            if APPLICATIONS in level.limits
        )

    def _cannot_go_before(self, other: Queue, asked: Amounts) -> bool:
        """Whether that queue will be owed this much before the limit admits the holder."""
        return any(
            asked[name] <= other.guaranteed.get(name, 0)
            and amount + other.guaranteed[name] - asked[name] >= self.level.limits[name]
            for name, amount in self.record.amounts.items()
            if name in asked and name in self.level.limits
        )

    def seniority(self) -> tuple[float, str]:
        return self.record.since, self.lead.id


def holds_of(ask: Ask) -> list[LimitHold]:
    """The places that are kept for an ask or its gang."""
    holds = (level.hold for level in ask.run.queue.chain)
    return [hold for hold in holds if hold and hold.is_for(ask)]


def charge_of(amounts: Amounts, node: Node) -> dict[str, int]:
    """What limits count of these amounts on a node, under every name that its GPUs have."""
    return {**amounts, **dict.fromkeys(map(of_model, node.gpu_names), amounts.get(GPU, 0))}


class Limit(NamedTuple):
    """One limit of one level, as an ask sees it."""

    level: Queue
    counted: str
    most: int
    used: int
    held: int  # For another ask.

    @property
    def left(self) -> int:
        return max(self.most - self.used - self.held, 0)

    def __str__(self) -> str:
        whose = f"queue {self.level.path}'s"
        if self.counted == APPLICATIONS:
            return f"{whose} limit of {self.most} running applications"
        if (model := model_in(self.counted)) is not None:
            return f"{whose} max of {self.most / MILLI:g} gpu of the model {quote(model)}"
        return f"{whose} max of {show_amount(self.counted, self.most)} {self.counted}"


def limits_on(ask: Ask, now: float) -> Iterator[Limit]:
    """The limits of the ask's queue and those above it, but for any that has let its run in."""
    for level in ask.run.queue.chain:
        hold = level.hold
        held = hold.record.amounts if hold and not hold.usable_by(ask, now) else {}
        for counted, most in level.limits.items():
            if counted != APPLICATIONS or not ask.run.is_let_in:
                yield Limit(level, counted, most, level.used(counted), held.get(counted, 0))
