"""The three kinds of gang, and what each needs before any of it may start."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable

from offerkit.core.state.asks import BY_ORDER, Ask, LiveRun, Needs
from offerkit.model.applications import Group
from offerkit.model.errors import quote


class Gang(ABC):
    # The cache of `Gates.can_ever_form`: a question and its answer.
    verdict: tuple[object, bool] = (None, True)

    @abstractmethod
    def members(self) -> Iterable[Ask]: ...

    @abstractmethod
    def needs(self) -> Needs:
        """What must start together. Empty once the gang has formed."""

    def gate(self, now: float) -> str | None:
        """Why it cannot start yet, however much room there is."""
        return None

    def would_break(self, losses: Counter[Ask]) -> bool:
        """Whether losing these running executors takes it below its minimum."""
        return False

    def stand_ins(self, ask: Ask) -> list[Ask]:
        """The asks whose nominations are meant for `ask`."""
        return []


class SubmittedGang(Gang):
    """The groups of an application, of which some have a `min`."""

    def __init__(self, run: LiveRun) -> None:
        self._run = run

    def members(self) -> Iterable[Ask]:
        return self._run.asks.values()

    def needs(self) -> Needs:
        missing = ((ask, ask.group.min - ask.active - ask.finished) for ask in self.members())
        return [(ask, count) for ask, count in missing if count > 0]

    def gate(self, now: float) -> str | None:
        record = self._run.record
        if record.restarting:
            return "the gang is restarting, and some of it has yet to stop"
        if (record.not_before or 0) > now or any(len(a.pending) < n for a, n in self.needs()):
            return "the gang is backing off after a failure"
        return None

    def would_break(self, losses: Counter[Ask]) -> bool:
        return any(
            a.active + a.finished - losses[a] < a.group.min for a in self.members() if losses[a]
        )


class NamedGang(Gang):
    """External workloads that name the same gang, of which a number must start together."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.minimum: int | None = None
        self.asks: dict[str, Ask] = {}
        self.finished = 0

    def members(self) -> Iterable[Ask]:
        return self.asks.values()

    def missing(self) -> int:
        return (self.minimum or 0) - self.finished - sum(ask.active for ask in self.members())

    def needs(self) -> Needs:
        missing = self.missing()
        if missing <= 0:
            return []
        waiting = sorted((ask for ask in self.members() if ask.pending), key=BY_ORDER)
        return [(ask, 1) for ask in waiting[:missing]]

    def gate(self, now: float) -> str | None:
        if self.minimum is None:
            return f"the size of its gang {quote(self.name)} is not given; is its PodGroup missing?"
        if len(self.needs()) < self.missing():
            return f"its gang {quote(self.name)} has fewer than its {self.minimum} members"
        return None

    def would_break(self, losses: Counter[Ask]) -> bool:
        return self.missing() + sum(losses[ask] for ask in self.members()) > 0


class DeclaredGang(Gang):
    """An external workload that says which others will follow, as a Spark driver may.

    Those exist only once it runs, so it starts alone, and stand-ins are nominated for them.
    """

    def __init__(self, run: LiveRun, groups: Iterable[Group], timeout: float | None) -> None:
        self._run = run
        self.timeout = timeout
        self.expected = {group.name: Ask(run, group, -1) for group in groups}  # The stand-ins.

    def members(self) -> Iterable[Ask]:
        return self._run.asks.values()

    def needs(self) -> Needs:
        if any(ask.active for ask in self.members()) or self._run.record.result:
            return []
        missing = Counter({name: ask.group.min for name, ask in self.expected.items()})
        needs: Needs = []
        for ask in self.members():
            name = ask.group.name
            if ask.pending and (missing[name] > 0 or (ask.workload and ask.workload.declares)):
                needs.append((ask, 1))
                missing[name] -= 1
        return needs + [(self.expected[name], count) for name, count in (+missing).items()]

    def would_break(self, losses: Counter[Ask]) -> bool:
        left: Counter[str] = Counter()
        for ask in self.members():
            left[ask.group.name] += ask.active - losses[ask]
        hit = {ask.group.name for ask in self.members() if losses[ask]}
        return any(
            left[name] < self.expected[name].group.min for name in hit & self.expected.keys()
        )

    def stand_ins(self, ask: Ask) -> list[Ask]:
        """The stand-in of the ask's group, or all of them if that group was not declared."""
        own = self.expected.get(ask.group.name)
        return [own] if own else list(self.expected.values())


def needs_of(ask: Ask) -> Needs:
    """What the ask's gang needs, or else one executor of the ask."""
    gang = ask.gang
    return (gang and gang.needs()) or [(ask, 1)]


def forming(ask: Ask) -> Gang | None:
    """The ask's gang, while that is below its minimum."""
    gang = ask.gang
    return gang if gang and gang.needs() else None
