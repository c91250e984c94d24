"""Setting aside, for a while, a node that keeps failing executors."""

from functools import partial

from offerkit.core.journal import Journal
from offerkit.core.nodes import NO_ROW, NodeState
from offerkit.core.table import NodeTable
from offerkit.model.settings import FailureSettings


class SetAside:
    def __init__(self, journal: Journal, table: NodeTable, settings: FailureSettings) -> None:
        self._journal = journal
        self._table = table
        self.settings = settings
        self.failures: dict[str, list[float]] = {}  # Per node, since its last success.
        self.until: dict[str, float] = {}
        self.changes = 0

    def succeeded(self, node: NodeState) -> None:
        self.failures.pop(node.name, None)

    def failed(self, node: NodeState) -> None:
        now, settings = self._journal.now, self.settings
        recent = [
            at for at in self.failures.get(node.name, ()) if at > now - settings.set_aside_for
        ]
        self.failures[node.name] = recent = [*recent, now][-settings.set_aside_after :]
        # The cap keeps a broken application from closing the cluster node by node.
        most = self._table.share_of_nodes(settings.set_aside_max_fraction)
        if (
            len(recent) == settings.set_aside_after
            and len(self.until) < most
            and node.row != NO_ROW
        ):
            del self.failures[node.name]
            self.begin(node.name, now + settings.set_aside_for)

    def begin(self, name: str, until: float) -> None:
        self.until[name] = until
        self.changes += 1
        self._journal.timers.set(("set aside", name), until, partial(self.forget, name))

    def forget(self, name: str) -> None:
        self.failures.pop(name, None)
        if self.until.pop(name, None) is not None:
            self.changes += 1
            self._journal.timers.cancel(("set aside", name))
            self._table.reopen(self._table.node(name))
