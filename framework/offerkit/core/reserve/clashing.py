"""The executors whose ports or anti-affinity keep a gang off nodes, until they end."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.place.transaction import Transaction
from offerkit.core.state.asks import Allocation, Ask
from offerkit.core.state.attributes import Mask
from offerkit.core.state.clashes import has_rules, kept_apart_by
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.nodes import NodeState

Clashing = dict[NodeState, list[Allocation]]


def clashing(
    cluster: ClusterState, filters: Pipeline, asks: Iterable[Ask], among: Mask | None = None
) -> Clashing:
    """For each node that such executors close to one of `asks`, those executors."""
    found: Clashing = {}
    for ask in asks:
        if not (has_rules(ask) or cluster.occupancy.terms_against(ask.presence.identity)):
            continue
        eligible = filters.eligibility(ask.group.shape).mask
        for rule in filters.applying(ask):
            if rule.monotone and rule.lifted_by_eviction(ask):
                failing = eligible & ~filters.passing(ask, [rule])
                for row in (failing if among is None else failing & among).nonzero()[0].tolist():
                    node = cluster.table.columns.rows[row]
                    if others := [a for a in rule.in_the_way(ask, node) if _clashes(ask, a)]:
                        found.setdefault(node, []).extend(others)
    return found


def _clashes(ask: Ask, other: Allocation) -> bool:
    own = other.ask.run is ask.run or other.ask.gang is ask.gang
    return not own and bool(
        kept_apart_by(ask, other.ask, (port for _, port in other.attempt.ports))
    )


@contextmanager
def without(cluster: ClusterState, found: Clashing) -> Iterator[None]:
    """Assumes that they have ended."""
    with Transaction(cluster.assume) as transaction:
        transaction.remove(each for listed in found.values() for each in listed)
        yield
