"""Trying something out on the real accounts, and taking it back."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from offerkit.core.state.asks import Allocation, Ask, Assignment, LiveRun
from offerkit.core.state.assumptions import Assumptions, Undo
from offerkit.core.state.holds import Nomination, nominations_for


class Transaction:
    """A context manager that undoes everything on the way out. It never commits: launching does.

    Transactions nest, as blocks with `nested`, or step by step with `savepoint` and `roll_back`.
    """

    def __init__(self, assume: Assumptions) -> None:
        self._assume = assume
        self._latest: tuple[Ask, list[Assignment]] | None = None
        self._undo: list[Undo] = []
        self._released: set[Nomination] = set()
        self._removed: dict[Allocation | LiveRun, Undo] = {}

    def __enter__(self) -> "Transaction":
        return self

    def __exit__(self, *error: object) -> None:
        self.roll_back(0)

    def savepoint(self) -> int:
        self.flush()
        return len(self._undo)

    def roll_back(self, savepoint: int) -> None:
        self._latest = None
        while len(self._undo) > savepoint:
            self._undo.pop()()

    @contextmanager
    def nested(self) -> Iterator[None]:
        savepoint = self.savepoint()
        try:
            yield
        finally:
            self.roll_back(savepoint)

    def on_undo(self, *undo: Undo) -> None:
        """Has changes that the caller has made taken back with the rest."""
        self._undo += undo

    def add(self, ask: Ask, assignments: list[Assignment]) -> None:
        """Records tentative placements.

        They reach the accounts only at the next `flush`, so a single plan needs no undo.
        """
        self.flush()
        self._latest = (ask, assignments)

    def flush(self) -> None:
        latest, self._latest = self._latest, None
        if latest:
            ask, assignments = latest
            self._undo.extend(self._assume.placed(ask, each) for each in assignments)

    def remove(self, leaving: Iterable[Allocation | LiveRun]) -> None:
        """Assumes that attempts have ended, and that runs have left `max_applications`."""
        self.flush()
        for each in leaving:
            if each not in self._removed:
                self._removed[each] = (
                    self._assume.unseated(each)
                    if isinstance(each, LiveRun)
                    else self._assume.ended(each)
                )
                self._undo.append(partial(self.restore, [each]))

    def restore(self, staying: Iterable[Allocation | LiveRun]) -> None:
        """Takes back part of a `remove`, out of turn."""
        for each in staying:
            if undo := self._removed.pop(each, None):
                undo()

    def release_nominations(self, ask: Ask) -> None:
        """Frees the nominated room that `ask` may use."""
        for nomination in nominations_for(ask):
            if nomination not in self._released:
                self._released.add(nomination)
                if not (ask.run.is_let_in or ask.run.on_nodes):
                    self.remove([ask.run])  # Only the nomination has it count as running.
                self._undo.append(partial(self._released.remove, nomination))
                for holder, node in nomination.places():
                    self._undo.append(self._assume.not_nominated(holder, node))
