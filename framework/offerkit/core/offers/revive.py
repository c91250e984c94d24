"""When to suppress exclusive offers, and when to revive them."""

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.offers.declines import Ledger
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.state.asks import EquivalenceClass
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.nodes import NodeState
from offerkit.model.commands import Revive, Suppress

_REVIVE = ("revive", "")


class ReviveManager:
    def __init__(
        self, cluster: ClusterState, filters: Pipeline, pending: PendingQueue, ledger: Ledger
    ) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._filters = filters
        self._pending = pending
        self._ledger = ledger
        self._suppressed = False
        self._wanted = False  # A revive is waiting for the rate limit.
        self._repeat = False
        self._last_revive: float | None = None
        # What `note` has been told, and `notice_lapses` has yet to follow.
        self._reopened: set[NodeState] = set()
        self._opened: list[EquivalenceClass] = []
        self._unblocked = False

    def note(self, dirty: Dirty) -> None:
        self._reopened |= dirty.reopened
        self._opened += dirty.opened
        self._unblocked |= Change.UNBLOCKED in dirty.changes

    def want(self) -> None:
        self._wanted = True

    def connect(self) -> None:
        """Wants a revive: suppression ends with a subscription, but earlier refusals may stand."""
        self._suppressed, self._wanted = False, True

    def notice_lapses(self) -> None:
        """Wants a revive if the reason for a refusal has lapsed.

        It comes before a step's own declines, which are judged on what is true now.
        """
        self._wanted = self._wanted or self._reason_lapsed()
        self._reopened, self._opened = set(), []

    def _reason_lapsed(self) -> bool:
        # Freed room needs no revive: a refusal covers only as much as was declined.
        if any(self._ledger.is_refused(node.name) for node in self._reopened):
            return True
        unblocked, self._unblocked = self._unblocked, False
        if unblocked and any(reason.remote for reason in self._ledger.refused().values()):
            return True
        shapes = [each.asks[0].group.shape for each in self._opened if each.asks]
        if not shapes:
            return False
        refused = self._cluster.table.named(self._ledger.refused())
        return any((self._filters.eligibility(shape).mask & refused).any() for shape in shapes)

    def update(self, placing: bool) -> None:
        """Suppresses offers while nothing waits, and otherwise sends a revive that is due."""
        if not (placing and self._pending):
            if not self._suppressed:
                self._cluster.outbox.commands.append(Suppress())
            self._suppressed, self._wanted, self._repeat = True, False, False
        else:
            self._wanted |= self._suppressed
            if (due := self._due()) is not None and due <= self._clock.now:
                self._revive()
        if (due := self._due()) is None:
            self._clock.timers.cancel(_REVIVE)
        else:
            self._clock.timers.set(_REVIVE, due)

    def _due(self) -> float | None:
        settings = self._cluster.settings.offers
        if not (self._wanted or self._repeat):
            return None
        if self._last_revive is None:
            return self._clock.now
        pause = settings.revive_interval if self._wanted else settings.short_refusal
        return self._last_revive + max(pause, settings.revive_interval)

    def _revive(self) -> None:
        self._cluster.outbox.commands.append(Revive())
        self._ledger.lapse_all()
        # Once more if work still waits: a master may apply an earlier decline after the revive.
        self._repeat = self._wanted
        self._suppressed, self._wanted, self._last_revive = False, False, self._clock.now
