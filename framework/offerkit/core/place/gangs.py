"""Finding places for all that a gang needs, or for none of it."""

from collections import Counter
from collections.abc import Iterator

from offerkit.core.place.empty_fit import orders
from offerkit.core.place.planner import Planner
from offerkit.core.state.asks import Ask, Needs, Plan
from offerkit.core.state.attributes import Mask
from offerkit.core.state.cluster import ClusterState


class GangPlanner:
    def __init__(self, cluster: ClusterState, planner: Planner) -> None:
        self._cluster = cluster
        self._planner = planner

    def plan(self, needs: Needs, among: Mask | None = None) -> Plan | None:
        """A place for every member, or `None`. It changes nothing."""
        for attempt in self._attempts(needs, among):
            plan: Plan = []
            with self._planner.transaction() as transaction:
                for ask, count, where in attempt:
                    plan.append((ask, self._planner.plan(transaction, ask, count, where)))
                    if len(plan[-1][1]) < count:
                        break
                else:
                    return plan
        return None

    def _attempts(
        self, needs: Needs, among: Mask | None
    ) -> Iterator[list[tuple[Ask, int, Mask | None]]]:
        """Yields the orders to try, since placing greedily can fail where another would not."""
        table = self._cluster.table
        for order in orders(needs, table.totals):
            yield [(ask, count, among) for ask, count in order]
        # Last, exactly as it is held, which is known to fit once it is free.
        holds = (self._cluster.holds.reservation_of(needs[0][0]), *(a.nomination for a, _ in needs))
        held = Counter(place for hold in holds if hold for place in hold.places())
        if Counter(ask for ask, _ in held.elements()) == Counter(dict(needs)):
            columns = table.columns
            offered = columns.offered if among is None else among
            yield [(ask, n, offered & columns.only([node])) for (ask, node), n in held.items()]
