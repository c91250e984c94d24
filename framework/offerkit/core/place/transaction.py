"""Trying something out on the real accounts, and taking it back."""

from offerkit.core.state.accounts import Accounts, Undo
from offerkit.core.state.asks import Allocation, Ask, Assignment
from offerkit.core.state.holds import Nomination, nominations_for


class Transaction:
    """A context manager that undoes everything on the way out. It never commits: launching does."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._latest: tuple[Ask, list[Assignment]] | None = None
        self._undo: list[Undo] = []
        self._released: list[Nomination] = []

    def __enter__(self) -> "Transaction":
        return self

    def __exit__(self, *error: object) -> None:
        while self._undo:
            self._undo.pop()()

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
            self._undo.extend(self._accounts.assume_placed(ask, each) for each in assignments)

    def remove(self, allocation: Allocation) -> None:
        """Assumes that an attempt has ended."""
        self.flush()
        self._undo.append(self._accounts.assume_ended(allocation))

    def release_nominations(self, ask: Ask) -> None:
        """Frees the nominated room that `ask` may use."""
        for nomination in nominations_for(ask):
            if nomination not in self._released:
                self._released.append(nomination)
                for holder, node in nomination.places():
                    self._undo.append(self._accounts.assume_not_nominated(holder, node))
