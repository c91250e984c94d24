"""Asking the core, as a simulation goes, why the applications that were named wait."""

import re
from collections.abc import Hashable, Iterator

from msgspec import Struct

from offerkit.core.scheduler import Core, Step
from offerkit.model.errors import NotFoundError
from offerkit.model.explanations import Explanation, Waiting
from offerkit.model.runs import Executor, Run

# An answer can cost as much as a hundred steps. The first so many changes each get one; from then
# on an answer stands for up to this share of the wait so far.
_EXACT_ANSWERS = 100
_SPACING = 0.05


class Cause(Struct):
    """One kind of reason, over all the time for which it held."""

    summary: str  # As the core put it for the longest stretch.
    since: float
    by_queue: bool
    seconds: float = 0.0
    longest: float = 0.0


class Watch:
    """What one application or pod has waited for."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.causes: dict[Hashable, Cause] = {}
        self.spans: list[tuple[float, float]] = []  # In which any of it waited.
        self._run: str | None = None
        self._now: tuple[Hashable, str, bool] | None = None
        self._changed = True  # Its own records have, since the last answer.
        self._news = False  # Any record has.
        self._answers = 0
        self._waited = 0.0
        self._stands_until = 0.0

    def see(self, step: Step) -> None:
        for record in step.records:
            self._news = True
            if isinstance(record, Run) and record.application.name == self.name:
                self._run, self._changed = record.id, True
            elif isinstance(record, Executor):
                if record.workload and is_named(record.workload.name, self.name):
                    self._run = record.run
                self._changed |= record.run == self._run

    def rest(self, core: Core, now: float, until: float) -> None:
        """Counts a stretch in which nothing happens."""
        due = self._now is not None and self._news and until > self._stands_until
        if self._run and (self._changed or due):
            self._ask(core, now)
        if self._now is None:
            return
        (kind, summary, by_queue), length = self._now, until - now
        cause = self.causes.setdefault(kind, Cause(summary, now, by_queue))
        cause.seconds += length
        self._waited += length
        if length > cause.longest:
            cause.summary, cause.longest = summary, length
        joins = self.spans and self.spans[-1][1] == now
        self.spans.append((self.spans.pop()[0] if joins else now, until))

    def _ask(self, core: Core, now: float) -> None:
        try:
            self._now = next(_reasons(core.explain([self.name])[0]), None)
        except NotFoundError:  # It has ended.
            self._now = None
        self._answers += 1
        self._changed = self._news = False
        self._stands_until = now + _SPACING * self._waited * (self._answers > _EXACT_ANSWERS)


def is_named(pod: str, name: str) -> bool:
    """A pod goes by its name, with or without its namespace."""
    return name in (pod, pod.rpartition("/")[2])


def _reasons(explanation: Explanation) -> Iterator[tuple[Hashable, str, bool]]:
    """Each as its kind, its words, and whether a queue's limit is it."""
    for ask in explanation.waiting:
        yield _kind(ask), ask.summary, ask.summary_covers == "queue_limit"
    if explanation.backing_off:
        yield "backoff", "it backs off before another attempt", False


def _kind(ask: Waiting) -> Hashable:
    """The same for reasons that differ only in their counts and their nodes."""
    if ask.summary_covers == "obstacles":
        commonest = [(each.reason, each.subject) for each in ask.obstacles[:1]]
        return (*commonest, bool(ask.reserved), ask.summary.count(";"))
    # Only to keep the list short: the beginning names the queue, or what else is in the way.
    return re.sub(r"\b\d[\d.,]*", "", ask.summary.partition(" on ")[0].partition(";")[0])
