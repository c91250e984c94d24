"""The answers to "why is it waiting?" and "where would it go?", as data and in words."""

from collections.abc import Iterator

from msgspec import Struct

from offerkit.model.durations import show_bound, show_duration
from offerkit.model.errors import listed, printable
from offerkit.model.reasons import Covers, Obstacle
from offerkit.model.resources import say_amount
from offerkit.model.state import RoomAge

PAUSED = "The server is paused. Nothing starts until it is started without --paused."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


class Near(Struct):
    node: str
    lacks: dict[str, int]
    hindrance: str | None  # A rule, or another's reservation.

    def __str__(self) -> str:
        lacks = " and ".join(say_amount(name, amount) for name, amount in self.lacks.items())
        facts = filter(None, [lacks and f"lacks {lacks}", self.hindrance])
        return f"{self.node}: {'; '.join(facts) or 'has room'}"


class NearDomain(Struct):
    label: str
    name: str
    fits: int  # Executors, now.
    fits_when_empty: int
    needs: int
    reserved_for: list[str]

    def __str__(self) -> str:
        facts = [f"room for {self.fits:,} of {counted(self.needs, 'executor')}"]
        if self.fits_when_empty < self.needs:
            facts[0] += f", and for {self.fits_when_empty:,} when empty"
        facts += [f"reserved for {listed(self.reserved_for, 3)}"] if self.reserved_for else []
        return f"{self.label} {self.name}: {'; '.join(facts)}"


class Suggestion(Struct):
    change: str
    nodes: int  # Where one executor would then fit.


class Start(Struct):
    text: str
    seconds: float | None = None  # From now.
    never: bool = False


class Waiting(Struct):
    """One ask, or the outside workloads of one group and shape."""

    group: str
    count: int
    waited: float
    summary: str
    obstacles: tuple[Obstacle, ...]
    queue_limit: str | None
    place: int  # From 1, among the `in_line` asks of its queue.
    in_line: int
    gang_missing: dict[str, int]
    nearest: list[Near]
    reserved: list[str]
    suggestions: list[Suggestion]
    start: Start
    summary_covers: Covers = None
    preemption: list[str] = []  # Whom it may evict, or each reason why nobody.
    reserved_under: list[str] = []  # The queues under whose limits its place is kept.
    domains: list[NearDomain] = []  # With a required topology.
    queues_ahead: list[str] = []  # Those that wait too, and whose turn comes first.


class Placement(Struct):
    application: str
    group: str
    index: int
    node: str
    gpus: tuple[int, ...]
    ports: dict[str, int]
    devices: tuple[str, ...] = ()
    gpu: int = 0  # In thousandths.

    def __str__(self) -> str:
        return f"{self.application}/{self.group}/{self.index} on {self.node}"


class Explanation(Struct):
    application: str
    queue: str
    state: str
    waiting: list[Waiting] = []
    backing_off: int = 0  # Executors that wait out a pause after a failure.
    declined: dict[str, int] = {}
    preempts: list[Placement] = []
    room_age: RoomAge | None = None
    placements: list[Placement] | None = None  # Only of a dry run.
    text: str = ""
    set_aside: str | None = None  # Why the scheduler does not try to place some of it.
    after: list[str] = []  # In words, each run that it still waits for, or why that failed.
    held_back: int = 0  # Executors that wait for their turn under `parallelism`.
    paused: bool = False  # The server is, and the rest says what would happen if it were not.
    stopping: int = 0  # Of `preempts`, those that are being evicted already.


def _facts(ask: Waiting, queue: str) -> Iterator[tuple[str, str]]:
    yield "Why", ask.summary
    if ask.obstacles and ask.summary_covers != "obstacles":
        yield "Nodes", ", ".join(map(str, ask.obstacles))
    if ask.queue_limit and not ask.summary.startswith(ask.queue_limit):
        yield "Queue", ask.queue_limit
    behind = f", whose turn comes after {listed(ask.queues_ahead, 3)}" if ask.queues_ahead else ""
    yield "In line", f"number {ask.place:,} of {ask.in_line:,} in queue {queue}{behind}"
    if ask.gang_missing:
        missing = [f"{count:,} of {group}" for group, count in ask.gang_missing.items()]
        yield "Gang", f"needs {listed(missing)} to start together"
    for place, domain in enumerate(ask.domains):
        yield "" if place else "Domains", str(domain)
    for place, near in enumerate(ask.nearest):
        yield "" if place else "Nearest", str(near)
    places = [f"its place under queue {path}'s limits" for path in ask.reserved_under]
    yield "Reserved", listed([*places, *ask.reserved]) or "nothing"
    for place, text in enumerate(ask.preemption):
        yield "" if place else "Preemption", text
    yield "Start", ask.start.text
    for place, suggestion in enumerate(ask.suggestions):
        yield (
            "" if place else "Starts now",
            f"{suggestion.change}: {counted(suggestion.nodes, 'node')}",
        )


def _opening(explanation: Explanation) -> Iterator[str]:
    name, placements = explanation.application, explanation.placements
    if placements is not None:
        yield f"{name} would start {counted(len(placements), 'executor')} now."
    else:
        held = explanation.set_aside or explanation.after or explanation.held_back
        waits = explanation.waiting or explanation.backing_off or held
        yield f"{name} is {explanation.state}{'.' if waits else ', and none of it waits.'}"
    if explanation.paused:
        yield PAUSED
    if explanation.set_aside:
        yield f"{explanation.set_aside}."
    yield from explanation.after
    if explanation.held_back:
        yield f"Waiting for a turn under parallelism: {counted(explanation.held_back, 'executor')}."
    if explanation.backing_off:
        yield f"Backing off before another attempt: {counted(explanation.backing_off, 'executor')}."


def _closing(explanation: Explanation) -> Iterator[str]:
    if explanation.preempts:
        verb = "is preempting" if explanation.stopping else "would preempt"
        yield f"It {verb} {listed(list(map(str, explanation.preempts)))}."
    if explanation.waiting and explanation.declined:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in explanation.declined.items())
        yield f"Offers declined on its account: {reasons}."
    if (age := explanation.room_age) and (explanation.waiting or explanation.placements):
        unseen = f"; never offered, and counted as free: {counted(age.never_offered, 'node')}"
        yield (
            f"This rests on the last known free room, up to {show_bound(age.seconds)} old"
            f"{unseen if age.never_offered else ''}."
        )


def paragraphs(explanation: Explanation) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Each sentence, and the labelled facts under it. A fact with no label goes on the last."""
    yield from ((line, []) for line in _opening(explanation))
    is_trial = explanation.placements is not None
    for ask in explanation.waiting:
        since = "would wait" if is_trial else f"waiting for {show_duration(ask.waited)}"
        who = f"{explanation.application}/{ask.group}: {counted(ask.count, 'executor')}"
        yield f"{who} {since}", list(_facts(ask, explanation.queue))
    yield from ((line, []) for line in _closing(explanation))


def in_words(explanation: Explanation) -> Explanation:
    lines = []
    for sentence, facts in paragraphs(explanation):
        lines += [sentence, *(f"  {label:<12}{text}" for label, text in facts)]
    explanation.text = "\n".join(map(printable, lines))
    return explanation
