"""The two kinds of filter. Each filter holds its check, its reason and what may unblock it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from typing import ClassVar, NamedTuple

from offerkit.core.state.asks import Ask
from offerkit.core.state.attributes import Mask, NodeAttributes
from offerkit.core.state.capacity import Demand
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Change
from offerkit.core.state.reasons import Blocked, Reason
from offerkit.core.state.table import Columns
from offerkit.model.resources import MAX_AMOUNT

ANY_NUMBER = MAX_AMOUNT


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
    # after a change of nodes or settings, and on a node that has gained room.
    unblocked_by: ClassVar[frozenset[Change]]
    # The changes after which `applies` or `key` may answer otherwise for a waiting ask.
    regrouped_by: ClassVar[frozenset[Change]] = frozenset()
    # Whether a node can stop passing without a change on that node. If so, the ask's reservation
    # is checked in every cycle.
    reaches_far: ClassVar[bool] = True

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
          `Change.NEIGHBOURS` follows the tallies that have been asked for, and no other occupant.
          `affinity.in_domain` sums a tally over racks or zones.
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
