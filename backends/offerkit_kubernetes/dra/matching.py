"""Which devices are in which selection. The caller locks, except around `Round.judge`."""

import hashlib
import json
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from offerkit_kubernetes.dra import cel
from offerkit_kubernetes.dra.classes import Expressions
from offerkit_kubernetes.dra.slices import Published

MOST_SELECTIONS = 512
_UNUSED_SECONDS = 600.0
_ROUND_DEVICES = 1000
# These three are seconds of CPU time.
_ROUND_SECONDS = 0.02
_FREE_SECONDS = 0.002  # For each device.
BUDGET_SECONDS = 2.0  # For all that one selection takes beyond that.


@lru_cache(4096)
def name_of(expressions: Expressions) -> str:
    """It is the same after a restart, since stored shapes have it."""
    return hashlib.blake2s(json.dumps(expressions).encode(), digest_size=8).hexdigest()


class Subject:
    """The devices that no expression can tell apart."""

    __slots__ = ("devices", "facts", "number", "selections")

    def __init__(self, facts: cel.Facts, number: int) -> None:
        self.facts = facts
        self.number = number  # Each selection judges them in this order.
        self.devices = Counter[str]()
        self.selections: set[str] = set()


class Selection:
    def __init__(self, expressions: Expressions) -> None:
        self.name = name_of(expressions)
        self.expressions = expressions
        self.next = 0  # The number of the first subject that it has yet to judge.
        self.ready = False  # It has once caught up, and is within its budget.
        self.errors: dict[Subject, str] = {}
        self.excess: dict[Subject, float] = {}  # By subject, so that it goes with the device.
        self.spent = False
        self.used_at = time.monotonic()

    @property
    def trouble(self) -> str | None:
        if self.spent:
            return "take too long to evaluate"
        for subject, error in self.errors.items():
            return f"fail on the device {next(iter(subject.devices))}: {error}"
        return None


class Verdict(NamedTuple):
    subject: Subject
    matches: bool
    error: str | None
    seconds: float


class Round(NamedTuple):
    selection: Selection
    subjects: list[Subject]

    def judge(self) -> list[Verdict]:
        """Of as many subjects as there is time for, and at least one."""
        verdicts, expressions = [], self.selection.expressions
        start = last = cel.cpu_time()
        for subject in self.subjects:
            try:
                matches, error = all(cel.matches(each, subject.facts) for each in expressions), None
            except cel.SelectorError as failure:
                matches, error = False, str(failure)
            now = cel.cpu_time()
            verdicts.append(Verdict(subject, matches, error, now - last))
            if (last := now) - start > _ROUND_SECONDS:
                break
        return verdicts


class Matcher:
    def __init__(self) -> None:
        self.selections: dict[str, Selection] = {}
        self.subjects: dict[cel.Facts, Subject] = {}
        self.due: dict[Selection, None] = {}  # In the order of their turns.
        self.turned: set[str] = set()  # Since the caller cleared it: `ready` or `spent` changed,
        self.troubled: set[str] = set()  # or `trouble` did.
        self._order: list[Subject] = []  # Some may be gone.
        self._numbered = 0

    def want(self, expressions: Expressions) -> Selection:
        if not (selection := self.selections.get(name_of(expressions))):
            selection = Selection(expressions)
            self.selections[selection.name] = selection
            selection.ready = not self.subjects
            self._schedule([selection])
        selection.used_at = time.monotonic()
        return selection

    def has_room_for(self, expressions: Expressions) -> bool:
        return len(self.selections) < MOST_SELECTIONS or name_of(expressions) in self.selections

    def forget_unused(self, is_used: Callable[[str], bool]) -> bool:
        """Returns whether any went. The oldest go sooner while there are many."""
        now = time.monotonic()
        for each in self.selections.values():
            each.used_at = now if is_used(each.name) else each.used_at
        unused = [each for each in self.selections.values() if each.used_at < now]
        unused.sort(key=lambda each: each.used_at)
        old = sum(each.used_at < now - _UNUSED_SECONDS for each in unused)
        gone = unused[: max(old, len(self.selections) - MOST_SELECTIONS * 3 // 4)]
        names = {each.name for each in gone}
        for each in gone:
            del self.selections[each.name]
            self.due.pop(each, None)
        for subject in self.subjects.values() if gone else ():
            subject.selections -= names
        return bool(gone)

    def exchange(self, old: Iterable[Published], new: Iterable[Published]) -> None:
        """The new come first, so that what is known of a device that stays is kept."""
        numbered, gone = self._numbered, set()
        for each in new:
            if not (subject := self.subjects.get(each.facts)):
                self.subjects[each.facts] = subject = Subject(each.facts, self._numbered)
                self._order.append(subject)
                self._numbered += 1
            subject.devices[each.device.id] += 1
        for each in old:
            subject, device = self.subjects[each.facts], each.device.id
            subject.devices[device] -= 1
            if not subject.devices[device]:
                del subject.devices[device]
            if not subject.devices:
                gone.add(self.subjects.pop(each.facts))
        if gone:
            self._drop(gone)
        if gone or numbered != self._numbered:
            self._schedule(self.selections.values())

    def _drop(self, gone: set[Subject]) -> None:
        if len(self._order) > 2 * len(self.subjects):
            self._order = list(self.subjects.values())
        for selection in self.selections.values():
            for subject in selection.excess.keys() & gone:
                del selection.excess[subject]
            for subject in selection.errors.keys() & gone:
                del selection.errors[subject]
                self.troubled.add(selection.name)
            self._review(selection)

    def _schedule(self, selections: Iterable[Selection]) -> None:
        for each in selections:
            if not (each.spent or (each.ready and self._has_caught_up(each))):
                self.due[each] = None

    def _has_caught_up(self, selection: Selection) -> bool:
        return not self._order or selection.next > self._order[-1].number

    def next_round(self) -> Round:
        selection = next(iter(self.due))
        first = bisect_left(self._order, selection.next, key=lambda subject: subject.number)
        return Round(selection, self._order[first : first + _ROUND_DEVICES])

    def take(self, selection: Selection, verdicts: list[Verdict]) -> None:
        if self.selections.get(selection.name) is not selection:
            return
        trouble = selection.trouble
        for subject, matches, error, seconds in verdicts:
            selection.next = subject.number + 1
            if matches:
                subject.selections.add(selection.name)
            if subject.devices and error:
                selection.errors[subject] = error
            if subject.devices and seconds > _FREE_SECONDS:
                selection.excess[subject] = seconds - _FREE_SECONDS
        self.due.pop(selection, None)
        self._review(selection)
        self._schedule([selection])
        if selection.trouble != trouble:
            self.troubled.add(selection.name)

    def _review(self, selection: Selection) -> None:
        spent = sum(selection.excess.values()) > BUDGET_SECONDS
        ready = not spent and (selection.ready or self._has_caught_up(selection))
        if (ready, spent) != (selection.ready, selection.spent):
            selection.ready, selection.spent = ready, spent
            self.turned.add(selection.name)
