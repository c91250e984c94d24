"""Clearing a node, within the disruption budgets of what runs there."""

from functools import partial

from offerkit.core.lifecycle.attempts import DRAINED, Attempts
from offerkit.core.lifecycle.contact import Contact
from offerkit.core.state.asks import Allocation
from offerkit.core.state.cluster import ClusterState
from offerkit.model.commands import Kill
from offerkit.model.journal import Cause

_ASK_AGAIN_AFTER = 5.0  # As `kubectl drain` does.
_WAITS = "a drain waits for the disruption budget "


class Drains:
    """Only the cluster knows which pods a budget counts as healthy, so it has the last word.

    An executor under a budget is therefore not stopped. The backend is asked to evict it, until it
    leaves or the drain is called off.
    """

    def __init__(self, cluster: ClusterState, attempts: Attempts, contact: Contact) -> None:
        self._cluster = cluster
        self._attempts = attempts
        self._contact = contact
        self._draining = attempts.draining

    def run(self, name: str, cause: Cause) -> None:
        """Nothing is done without a connection, as the budgets may not be known."""
        clock, again = self._cluster.clock, False
        self._draining[name] = cause
        for allocation in self._on(name) if self._contact.connected else ():
            workload = allocation.ask.workload
            if allocation.attempt.stop or (workload and (workload.daemon or workload.leaving)):
                continue
            if budget := self._budget_of(allocation):
                again, grace = True, allocation.ask.group.grace_period
                self._say(allocation, _WAITS + budget)
                self._cluster.outbox.commands.append(Kill(allocation.attempt.id, grace, drain=True))
            else:
                self._attempts.preempt(allocation, cause, DRAINED)
        if again:
            due = clock.now + _ASK_AGAIN_AFTER
            clock.renewals.set(("drain", name), due, partial(self.run, name, cause))

    def connect(self) -> None:
        for name, cause in list(self._draining.items()):
            self.run(name, cause)

    def end(self, name: str) -> None:
        if name in self._draining:
            del self._draining[name]
            self._cluster.clock.renewals.cancel(("drain", name))
            for allocation in self._on(name):
                if (allocation.attempt.reason or "").startswith(_WAITS):
                    self._say(allocation, None)

    def _on(self, name: str) -> list[Allocation]:
        return list(self._cluster.table.ensure(name).allocations.values())

    def _budget_of(self, allocation: Allocation) -> str | None:
        identity, budgets = allocation.ask.presence.identity, self._cluster.budgets.values()
        return min((each.name for each in budgets if each.selector.matches(identity)), default=None)

    def _say(self, allocation: Allocation, reason: str | None) -> None:
        if allocation.attempt.reason != reason:
            allocation.attempt.reason = reason
            self._cluster.outbox.record(allocation.executor)
