"""The nodes that refuse launches, or fail unrelated applications. Users know it as `set_aside`."""

from functools import partial

from offerkit.core.state.accounts import Accounts
from offerkit.core.state.asks import LiveRun
from offerkit.core.state.blames import Blames
from offerkit.core.state.clock import Clock
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.outbox import Outbox
from offerkit.core.state.table import NodeTable
from offerkit.model import journal
from offerkit.model.settings import FailureSettings
from offerkit.model.state import State


class Quarantine:
    def __init__(
        self,
        clock: Clock,
        outbox: Outbox,
        dirty: Dirty,
        table: NodeTable,
        accounts: Accounts,
        blames: Blames,
    ) -> None:
        self._clock = clock
        self._outbox = outbox
        self._dirty = dirty
        self._table = table
        self._accounts = accounts
        self._blames = blames
        self.failures: dict[str, list[float]] = {}  # Each node's own, since its last success.
        self.until: dict[str, float] = {}

    def dump(self, state: State) -> None:
        state.failures, state.set_aside = self.failures, self.until

    def load(self, state: State, settings: FailureSettings) -> None:
        self.failures = dict(state.failures)
        for name, times in state.failures.items():
            if max(times, default=0) <= state.now - settings.set_aside_for:
                self._forget(name)  # Its node may have gone for good while no server ran.
        for name, until in state.set_aside.items():
            self._begin(name, until)

    def forgive(self, name: str, finished: LiveRun | None = None) -> None:
        """Forgets what speaks against a node, as when an executor of a run has finished there."""
        self._blames.absolve(name, finished)
        self._forget(name)

    def _forget(self, name: str) -> None:
        if self.failures.pop(name, None) is not None:
            self._outbox.note("failures", name, None)

    def blame(self, name: str, settings: FailureSettings) -> None:
        """Counts a fault that is the node's own."""
        recent = [*self._recent(name, settings), self._clock.now][-settings.set_aside_after :]
        self.failures[name] = recent
        self._outbox.note("failures", name, recent)
        self.review(name, settings)

    def _recent(self, name: str, settings: FailureSettings) -> list[float]:
        since = self._clock.now - settings.set_aside_for
        return [at for at in self.failures.get(name, ()) if at > since]

    def review(self, name: str, settings: FailureSettings) -> None:
        """Quarantines a node that has too much against it. Related runs count once."""
        count = len(self._recent(name, settings)) + self._blames.unrelated(name)
        # The cap keeps a fault that all nodes share from closing the cluster node by node.
        has_slot = len(self.until) < self._table.share_of_nodes(settings.set_aside_max_fraction)
        if count >= settings.set_aside_after and has_slot and name in self._table.nodes:
            self.forgive(name)
            self._begin(name, self._clock.now + settings.set_aside_for)
            self._outbox.note("set_aside", name, self.until[name])
            self._outbox.journal.add(journal.set_aside(name, self._clock.now, self.until[name]))

    def _begin(self, name: str, until: float) -> None:
        self.until[name] = until
        self._dirty.changes.add(Change.RULES)
        self._clock.timers.set(("set aside", name), until, partial(self.lift, name))

    def lift(self, name: str) -> None:
        """Trusts a node again, for every run."""
        self._blames.forget_node(name)
        self._forget(name)
        if self.until.pop(name, None) is not None:
            self._outbox.note("set_aside", name, None)
            self._dirty.changes.add(Change.RULES)
            self._clock.timers.cancel(("set aside", name))
            if node := self._table.find(name):
                self._accounts.reopen(node)
