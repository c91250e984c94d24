"""When to suppress offers and when to revive them, where holding one starves others."""

from msgspec import Struct

from offerkit.core.declines import Ledger
from offerkit.core.filters import Filters
from offerkit.core.journal import Journal
from offerkit.core.lines import Lines
from offerkit.core.nodes import NO_ROW
from offerkit.core.table import NodeTable
from offerkit.model.commands import Revive, Suppress
from offerkit.model.reasons import Reason
from offerkit.model.settings import OfferSettings

_REVIVE = ("revive", "")
_DEPENDING_ON_OTHERS = (Reason.QUEUE_LIMIT, Reason.AFFINITY, Reason.ANTI_AFFINITY, Reason.SPREAD)


class InterestState(Struct):
    suppressed: bool = False
    wanted: bool = False  # A revive is waiting for the rate limit.
    last_revive: float | None = None
    repeat: bool = False


class Interest:
    def __init__(
        self,
        journal: Journal,
        table: NodeTable,
        filters: Filters,
        lines: Lines,
        ledger: Ledger,
        settings: OfferSettings,
    ) -> None:
        self._journal = journal
        self._table = table
        self._filters = filters
        self._lines = lines
        self._ledger = ledger
        self.settings = settings
        self.state = InterestState()

    def connect(self) -> None:
        """Suppression ends with a subscription, but refusals from before it may stand."""
        self.state.suppressed, self.state.wanted = False, True

    def notice_lapses(self) -> None:
        """Comes before a step's own declines, which were judged on what is true now."""
        self.state.wanted = self.state.wanted or self._reason_lapsed()

    def update(self, placing: bool) -> None:
        state = self.state
        if not (placing and self._lines):
            if not state.suppressed:
                self._journal.commands.append(Suppress())
            state.suppressed, state.wanted, state.repeat = True, False, False
        else:
            state.wanted |= state.suppressed
            if (due := self._due()) is not None and due <= self._journal.now:
                self._revive()
        due = self._due()
        if due is None:
            self._journal.timers.cancel(_REVIVE)
        else:
            self._journal.timers.set(_REVIVE, due)

    def _due(self) -> float | None:
        state, settings = self.state, self.settings
        if not (state.wanted or state.repeat):
            return None
        if state.last_revive is None:
            return self._journal.now
        pause = settings.revive_interval if state.wanted else settings.short_refusal
        return state.last_revive + max(pause, settings.revive_interval)

    def _revive(self) -> None:
        state = self.state
        self._journal.commands.append(Revive())
        self._ledger.lapse_all()
        # Once more if work still waits: a master may apply an earlier decline after the revive.
        state.repeat = state.wanted
        state.suppressed, state.wanted, state.last_revive = False, False, self._journal.now

    def _limit_eased(self) -> bool:
        """An executor's end on one node can lift a queue's limit, or a neighbour's, on another."""
        woken, self._lines.woken = self._lines.woken, False
        return woken and bool(self._ledger.refused(_DEPENDING_ON_OTHERS))

    def _reason_lapsed(self) -> bool:
        """Freed room needs no revive: a refusal covers only as much as was declined."""
        if any(self._ledger.is_refused(node.name) for node in self._table.reopened):
            return True
        if self._limit_eased():
            return True
        heads = [line.asks[0] for line in self._lines.opened if line.asks]
        if not heads:
            return False
        self._table.sync()
        rows = [self._table.node(name).row for name in self._ledger.refused()]
        rows = [row for row in rows if row != NO_ROW]
        return any(self._filters.eligibility(ask).mask[rows].any() for ask in heads)
