"""The domains of a level of the topology, such as racks, and those that a run is in."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import NO_DOMAIN, Level, Mask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import forming


def level_of(cluster: ClusterState, label: str) -> Level:
    """The domains of a label. Under `topology.levels`, a rack's name may repeat in each block."""
    levels = cluster.settings.topology.levels
    path = levels[: levels.index(label) + 1] if label in levels else (label,)
    return cluster.table.columns.attributes.level(path)


def required_level(cluster: ClusterState, ask: Ask) -> Level | None:
    label = ask.topology and ask.topology.required
    return level_of(cluster, label) if label else None


def levels_of(cluster: ClusterState, ask: Ask) -> list[Level]:
    """Those of the settings and those that the ask names, the widest first."""
    named = (ask.topology.required, ask.topology.preferred) if ask.topology else ()
    labels = dict.fromkeys([*cluster.settings.topology.levels, *filter(None, named)])
    return sorted((level_of(cluster, each) for each in labels), key=lambda level: len(level.names))


def mates(ask: Ask) -> Iterator[Ask]:
    """The asks that its `topology` holds for: those of its run, or its gang, that have the same."""
    gang = ask.named_gang.members() if ask.named_gang else ()
    others = chain(ask.run.asks.values(), (each for each in gang if each.run is not ask.run))
    if ask.workload is None and ask.named_gang is None:
        return others
    return (each for each in others if each.topology == ask.topology)


def _nodes_of_run(ask: Ask) -> Iterator[str]:
    placed = False
    for member in chain([ask], mates(ask)):  # A trial's variant of an ask is not in its run.
        placed |= bool(member.per_node)
        yield from member.per_node
    # A forming gang may still start anywhere, since it starts whole. A member's nomination may
    # then be left behind in another domain.
    if ask.run.nominated and not (placed or forming(ask)):
        for nomination in filter(None, (each.nomination for each in (ask, *mates(ask)))):
            yield from (node.name for node in nomination.nodes)


def is_placed(ask: Ask) -> bool:
    """Whether any of the ask's run is on a node, or is sure to be."""
    return next(_nodes_of_run(ask), None) is not None


def domains_of_run(cluster: ClusterState, ask: Ask, level: Level, planned: bool = True) -> Mask:
    """For each domain, whether the ask's run is in it; without `planned`, in fact."""
    nodes = filter(None, map(cluster.table.nodes.get, _nodes_of_run(ask)))
    if not planned:
        own = set(mates(ask))
        nodes = filter(lambda n: any(a.ask in own for a in n.allocations.values()), nodes)
    inside: NDArray[np.bool_] = np.zeros(len(level.names), bool)
    inside[level.codes[[node.row for node in nodes]]] = True
    inside[NO_DOMAIN] = False
    return inside
