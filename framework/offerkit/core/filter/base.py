"""The two kinds of filter. Each filter holds its check, its reason and what may unblock it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offerkit.core.state.asks import Allocation, Ask, Needs
from offerkit.core.state.attributes import Mask, NodeAttributes
from offerkit.core.state.capacity import Demand
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Change
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.reasons import Blocked, Reason
from offerkit.core.state.table import Columns
from offerkit.model.resources import MAX_AMOUNT

ANY_NUMBER = MAX_AMOUNT

Slots = NDArray[np.int64]  # Executors, for each row.


class Check(NamedTuple):
    passes: Mask  # For each of `columns.rows`.
    subject: str = ""  # What the reason's phrase names, such as a port.
    waivable: bool = False  # It is ignored where no node that passes the static filters passes it.


class Filter:
    """A rule that nodes must pass. It only reads the cluster, and keeps no state of its own.

    It must not raise, whatever a node's label holds: the ask that it was given would be suspended.
    """

    reason: ClassVar[Reason]

    def __init__(self, cluster: ClusterState) -> None:
        self.cluster = cluster

    @property
    def columns(self) -> Columns:
        """The nodes (`rows`) and their capacity."""
        return self.cluster.table.columns

    @property
    def attributes(self) -> NodeAttributes:
        """The nodes' labels and other fields."""
        return self.cluster.table.columns.attributes


class StaticFilter(Filter, ABC):
    """A rule that reads only the shape, the nodes as reported, and the settings.

    Its result is cached for each shape, and only a change of a node or of the settings unblocks it.
    An ask that no node passes is told that it can never start.
    """

    @abstractmethod
    def checks(self, demand: Demand) -> Iterable[Check]:
        """The nodes that pass. A shape that it has no say in gets no check."""


class DynamicFilter(Filter, ABC):
    """A rule that reads more: the ask's application or queue, or what runs where.

    A subclass gives `reason`, `unblocked_by`, `applies` and `checks`. The defaults of the rest are
    right for any rule, and overriding them only buys speed.
    """

    # The changes after which a parked ask that it applies to is tried again. Any ask is tried again
    # after a change of nodes or settings, on a node that has gained room, and after a change of
    # whatever the filter has read from `Occupancy`.
    unblocked_by: ClassVar[frozenset[Change]]
    # The changes after which `applies` or `key` may answer otherwise for a waiting ask.
    regrouped_by: ClassVar[frozenset[Change]] = frozenset()
    # Whether a node can stop passing without a change on that node, of a queue's use, or of what
    # was read from `Occupancy`. If so, the ask's reservation is checked in every cycle.
    reaches_far: ClassVar[bool] = True
    # Whether placing more never makes a node pass, so that the order of a gang's members is moot.
    monotone: ClassVar[bool] = False
    # Fields of `Rules`. If it names any, it is never asked about a shape that has none of them.
    rules: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def applies(self, ask: Ask) -> bool:
        """Whether it has any say in the ask. If not, no other method is called. Keep it cheap."""

    @abstractmethod
    def checks(self, ask: Ask) -> Iterable[Check]:
        """The nodes that pass for one more executor of the ask.

        `ask.presence.identity` has the labels of an application and of a pod alike. These say who
        is on a node, with what the trial of a gang or a preemption has assumed so far:

        - `NodeState.asks` and `Ask.per_node`, for our own executors. `Change.ALLOCATED` and
          `Change.RELEASED` follow them.
        - `Occupancy.tally`, for any work that a selector matches, foreign work too.
          `domains.in_domain` sums a tally over racks or zones.
        """

    def gate(self, ask: Ask) -> Blocked | None:
        """What rules out every node, where that says more than a count of nodes would."""
        return None

    def key(self, ask: Ask) -> Hashable:
        """What it tells asks of one shape, priority and queue apart by. `None` is for nothing.

        Of asks with equal keys only the first is tried. The ask itself makes it stand alone.
        """
        return ask

    def batch(self, ask: Ask) -> int:
        """How many executors of the ask may be placed before `checks` is asked again."""
        return 1

    def per_node(self, ask: Ask) -> int:
        """How many executors of the ask one node may have, for a `batch` above 1."""
        return ANY_NUMBER

    # The rest serve the planner's search. `slots` has, for each row, the most executors of the ask
    # that it could take, and `gang` the members that have yet to be placed, the ask's among them.

    def cap(self, ask: Ask, slots: Slots) -> int:
        """The most executors that could be placed, whoever were evicted. It may lower `slots`."""
        return ANY_NUMBER

    def bound(self, ask: Ask, slots: Slots, gang: Needs) -> int:
        """As `cap`, but given who is on the nodes now."""
        return ANY_NUMBER

    def domain(self, ask: Ask, gang: Needs) -> str | None:
        """A label of which all members with the ask's rules must share one value."""
        return None

    def traits(self, ask: Ask) -> Iterable[NDArray[np.integer]]:
        """Columns. Nodes that pass alike and agree in these can swap places in any plan."""
        return [np.arange(len(self.columns.rows))]

    def proves_never(self, ask: Ask, gang: Needs) -> bool:
        """Whether a gang that it keeps off the empty cluster could not start on a busy one either.

        If so, it must read what runs where only from `Occupancy`, `Ask.per_node` and the queues.
        """
        return False

    def lifted_by_eviction(self, ask: Ask) -> bool:
        """Whether evicting someone could make a node pass."""
        return True

    def in_the_way(self, ask: Ask, node: NodeState) -> Iterable[Allocation]:
        """Those whose eviction may make a node pass."""
        return node.allocations.values()

    def relies_on(self, ask: Ask, other: Ask) -> bool:
        """Whether evicting an executor of `other` may make a node stop passing."""
        return False


class NodeFilter(DynamicFilter, ABC):
    """A dynamic filter that judges each node by itself, and that more executors never lift."""

    unblocked_by: ClassVar[frozenset[Change]] = frozenset()
    reaches_far = False
    monotone = True

    def key(self, ask: Ask) -> Hashable:
        return None

    def batch(self, ask: Ask) -> int:
        return ANY_NUMBER

    def traits(self, ask: Ask) -> Iterable[NDArray[np.integer]]:
        return ()
