"""The three kinds of gang, and what each needs before any of it may start."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable
from heapq import nlargest
from typing import Any

from offerkit.core.state.asks import BY_ORDER, Ask, EquivalenceClass, LiveRun, Needs
from offerkit.core.state.slices import slices
from offerkit.model.applications import MAX_EXECUTORS, Group
from offerkit.model.errors import quote
from offerkit.model.resources import say_amount
from offerkit.model.shapes import Size


class Gang(ABC):
    """It keeps its counts as its members change, so that a large one is cheap to ask about."""

    def __init__(self) -> None:
        self.version = 0  # Rises with each `follow`.
        self.classes: dict[EquivalenceClass, None] = {}  # Those of its waiting members.
        self.parked: tuple[object, EquivalenceClass, list[int]] | None = None  # See `PendingQueue`.
        self.memo: dict[Hashable, Any] = {}  # What `place` has worked out about it.
        self.expected: dict[str, Ask] = {}  # The stand-ins for members that do not exist yet.
        self.timeout: float | None = None  # For their room, if the gang has its own.

    def follow(self, ask: Ask) -> None:
        """Takes in a change of a member's active, finished or pending executors."""
        self.version += 1

    @abstractmethod
    def members(self) -> Iterable[Ask]: ...

    @abstractmethod
    def needs(self) -> Needs:
        """The executors that may make up its minimum. Empty once the gang has formed."""

    def first_needs(self) -> Needs:
        """As many of `needs` as make its minimum."""
        return self.needs()

    def missing(self) -> int:
        """How many of `needs` must start together."""
        return sum(count for _, count in self.needs())

    def is_forming(self) -> bool:
        """Whether it is below its minimum."""
        return self.missing() > 0

    def wants(self, ask: Ask) -> bool:
        """Whether the ask is among `needs`."""
        return any(member is ask for member, _ in self.needs())

    def in_words(self) -> str:
        """What must start together."""
        return f"its gang of {self.missing()}"

    def is_stand_in(self, ask: Ask) -> bool:
        return bool(self.expected) and ask.workload is None

    def gate(self, now: float) -> str | None:
        """Why it cannot start yet, however much room there is."""
        return None

    @abstractmethod
    def spare(self, ask: Ask) -> tuple[Hashable, float]:
        """The part of the gang that the ask counts in, and how many executors that may lose."""

    def stand_ins(self, ask: Ask) -> list[Ask]:
        """The asks whose nominations are meant for `ask`."""
        return []


class SubmittedGang(Gang):
    """The groups of an application, of which some have a `min`."""

    def __init__(self, run: LiveRun) -> None:
        super().__init__()
        self._run = run
        self._lacking: dict[Ask, int] = {}
        self._missing = 0
        self._backing_off: set[Ask] = set()  # Too few of their executors are pending.
        for ask in self.members():
            self.follow(ask)

    def follow(self, ask: Ask) -> None:
        super().follow(ask)
        lacking = max(ask.group.min - ask.active - ask.done, 0)
        self._missing += lacking - self._lacking.pop(ask, 0)
        if lacking:
            self._lacking[ask] = lacking
        short = len(ask.pending) < lacking
        self._backing_off.add(ask) if short else self._backing_off.discard(ask)

    def members(self) -> Iterable[Ask]:
        return self._run.asks.values()

    def needs(self) -> Needs:
        return sorted(self._lacking.items(), key=lambda need: need[0].order.place)

    def missing(self) -> int:
        return self._missing

    def wants(self, ask: Ask) -> bool:
        return ask in self._lacking

    def gate(self, now: float) -> str | None:
        record = self._run.record
        if record.restarting:
            return "the gang is restarting, and some of it has yet to stop"
        if (record.not_before or 0) > now or self._backing_off:
            return "the gang is backing off after a failure"
        return None

    def spare(self, ask: Ask) -> tuple[Hashable, float]:
        return ask, ask.active + ask.done - ask.group.min


class NamedGang(Gang):
    """External workloads that name the same gang, of which any so many must start together.

    Where it needs more in all than those take, stand-ins ask for the rest when it first starts.
    """

    def __init__(self, namespace: str, name: str) -> None:
        super().__init__()
        self.namespace = namespace
        self.name = name
        self.minimum: int | None = None
        self.asks: dict[str, Ask] = {}
        self.finished: set[str] = set()  # The ids of the workloads that count as finished members.
        self._active: set[Ask] = set()
        self._waiting: set[Ask] = set()
        self.total: Size = ()  # See `Workload.min_resources`.
        self._rest: tuple[int, Needs] = (-1, [])  # With the version that it is of.

    def set_total(self, lead: Ask, total: Size) -> None:
        """Makes the stand-ins anew, in the run of `lead`."""
        self.total = total
        self.expected = {name: slices(lead, self.name, name, amount) for name, amount in total}
        for stand_in in self.expected.values():
            stand_in.named_gang = self
        self.version += 1

    def rest(self) -> Needs:
        """The slices of the total that even its largest minimum would leave."""
        if not self.total or self._active or self.finished or not self.lacking():
            return []
        if self._rest[0] != self.version:
            needs = []
            for name, total in self.total:
                sizes = (ask.demand.amounts.get(name, 0) for ask in self._waiting)
                left, stand_in = total - sum(nlargest(self.lacking(), sizes)), self.expected[name]
                needs.append((stand_in, min(left // stand_in.demand.amounts[name], MAX_EXECUTORS)))
            self._rest = (self.version, [need for need in needs if need[1] > 0])
        return self._rest[1]

    def follow(self, ask: Ask) -> None:
        super().follow(ask)
        member = self.asks.get(ask.id) is ask
        able = member and not (ask.workload and ask.workload.leaving)
        for counted, belongs in ((self._active, ask.active), (self._waiting, ask.pending)):
            counted.add(ask) if able and belongs else counted.discard(ask)

    def members(self) -> Iterable[Ask]:
        return self.asks.values()

    def _beyond_minimum(self) -> int:
        return len(self.finished) + len(self._active) - (self.minimum or 0)

    def lacking(self) -> int:
        """How many members must start together."""
        return max(-self._beyond_minimum(), 0)

    def missing(self) -> int:
        return self.lacking() + sum(count for _, count in self.rest())

    def is_forming(self) -> bool:
        return self._beyond_minimum() < 0

    def needs(self) -> Needs:
        members = sorted(self._waiting, key=BY_ORDER) if self.is_forming() else []
        return [(ask, 1) for ask in members] + self.rest()

    def first_needs(self) -> Needs:
        return self.needs()[: min(self.lacking(), len(self._waiting))] + self.rest()

    def wants(self, ask: Ask) -> bool:
        return self.is_forming() and (ask in self._waiting or ask in dict(self.rest()))

    def in_words(self) -> str:
        words = f"its gang of {self.lacking()}"
        if not self.rest():
            return words
        return f"{words}, with {' and '.join(say_amount(*each) for each in self.total)} in all,"

    def stand_ins(self, ask: Ask) -> list[Ask]:
        return list(self.expected.values())

    def gate(self, now: float) -> str | None:
        if self.minimum is None:
            return f"the size of its gang {quote(self.name)} is not given; is its PodGroup missing?"
        if len(self._waiting) < self.lacking():
            return f"its gang {quote(self.name)} has fewer than its {self.minimum} members"
        return None

    def spare(self, ask: Ask) -> tuple[Hashable, float]:
        return self, self._beyond_minimum()


class DeclaredGang(Gang):
    """An external workload that says which others will follow, as a Spark driver may.

    Those exist only once it runs, so it starts alone, and stand-ins are nominated for them.
    """

    def __init__(self, run: LiveRun, groups: Iterable[Group], timeout: float | None) -> None:
        super().__init__()
        self._run = run
        self.timeout = timeout
        self.expected = {group.name: Ask(run, group, -1) for group in groups}
        self._active: dict[str, set[Ask]] = {}  # By group.
        for ask in self.members():
            self.follow(ask)

    def follow(self, ask: Ask) -> None:
        super().follow(ask)
        active = self._active.setdefault(ask.group.name, set())
        active.add(ask) if ask.active else active.discard(ask)

    def members(self) -> Iterable[Ask]:
        return self._run.asks.values()

    def is_forming(self) -> bool:
        started = any(self._active.values()) or self._run.record.result
        return not started and any(each.group.min for each in self.expected.values())

    def gate(self, now: float) -> str | None:
        if self.is_forming() and not any(ask.workload for ask, _ in self.needs()):
            return "it waits for the first pod of its gang's minimum"
        return None

    def needs(self) -> Needs:
        if not self.is_forming():
            return []
        missing = Counter({name: ask.group.min for name, ask in self.expected.items()})
        needs: Needs = []
        for ask in self.members():
            name = ask.group.name
            leads = ask.workload and ask.workload.declares and name not in self.expected
            held = ask.workload and ask.workload.held
            if ask.pending and not held and (missing[name] > 0 or leads):
                needs.append((ask, 1))
                missing[name] -= 1
        return needs + [(self.expected[name], count) for name, count in (+missing).items()]

    def spare(self, ask: Ask) -> tuple[Hashable, float]:
        name = ask.group.name
        if name not in self.expected:
            return ask, float("inf")
        return self.expected[name], len(self._active[name]) - self.expected[name].group.min

    def stand_ins(self, ask: Ask) -> list[Ask]:
        """The stand-in of the ask's group, or all of them if that group was not declared."""
        own = self.expected.get(ask.group.name)
        return [own] if own else list(self.expected.values())


def forming(ask: Ask) -> Gang | None:
    """The ask's gang, while that is below its minimum."""
    gang = ask.gang
    return gang if gang and gang.is_forming() else None
