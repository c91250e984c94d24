"""Sums over the nodes that share a label's value, for the filters that mind racks and zones."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from offerkit.core.state.asks import Allocation
from offerkit.core.state.attributes import Mask, NodeAttributes
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.table import Columns
from offerkit.model.neighbours import Presence

Numbers = NDArray[np.integer]


def by_domain(attributes: NodeAttributes, counts: Numbers | Mask, key: str) -> NDArray[np.intp]:
    """The sum of `counts` for each value's code. A node without the key is in no domain."""
    label = attributes.label(key)
    sums = np.bincount(label.codes, counts * attributes.has_label(key), len(label.numbers))
    return sums.astype(np.intp)


def in_domain(attributes: NodeAttributes, counts: Numbers | Mask, key: str) -> NDArray[np.intp]:
    """For each node, the sum of `counts` over its domain."""
    return by_domain(attributes, counts, key)[attributes.label(key).codes]


def domain_trait(attributes: NodeAttributes, key: str) -> Numbers:
    """Each node's domain. Those that are a domain by themselves all get the same number."""
    codes = attributes.label(key).codes
    alone = (np.bincount(codes) == 1)[codes] & attributes.has_label(key)
    return np.where(alone, -1, codes)


def allocations_near(
    columns: Columns, node: NodeState, key: str, on: Mask, test: Callable[[Presence], bool]
) -> Iterator[Allocation]:
    """Those that pass a test, on the rows of `on` that are in the node's domain."""
    codes = columns.attributes.label(key).codes
    near = on & (codes == codes[node.row]) & (key in node.node.labels)
    for row in near.nonzero()[0].tolist():
        yield from (a for a in columns.rows[row].allocations.values() if test(a.ask.presence))
