"""The one record of what has changed since the cycle last looked.

Whoever makes a change writes it here. Only `engine/cycle` takes the record, and hands it to the
`note` method of each part that follows changes.
"""

from collections.abc import Hashable
from enum import StrEnum, auto

from msgspec import Struct
from msgspec.structs import replace

from offerkit.core.state.asks import Ask, EquivalenceClass, LiveRun
from offerkit.core.state.nodes import NodeState
from offerkit.core.state.queues import Queue
from offerkit.model.neighbours import Nearby


class Change(StrEnum):
    """The kinds of change. A filter names those that may unblock an ask."""

    RULES = auto()  # A node, the quarantine or the settings. Every ask is then tried again.
    ALLOCATED = auto()  # An attempt took room.
    RELEASED = auto()  # An attempt gave its room up.
    FREED = auto()  # Work that is not ours has left a node.
    LIMITS = auto()  # A limit may have stopped applying. It concerns only `Dirty.eased`.
    REPULSION = auto()  # It concerns only the asks that `Dirty.terms` select.
    FIRSTS = auto()  # A first gang's reservation has begun, moved or ended.
    BANS = auto()  # A run is kept off a node where it failed, or no longer is.
    VOLUMES = auto()
    BUDGETS = auto()
    RECORDS = auto()  # Anything that is stored.
    UNBLOCKED = auto()  # Something has made a parked ask worth another try.
    EFFORT = auto()  # A search that gave up is due again, with a larger budget.


class Dirty(Struct):
    changes: set[Change] = set()
    grown: set[NodeState] = set()  # These may have room that they lacked.
    reopened: set[NodeState] = set()  # The reason for declining their offers may have lapsed.
    disturbed: set[NodeState] = set()  # Reserved nodes on which anything changed.
    reranked: dict[LiveRun, None] = {}  # Their asks belong elsewhere in the pending queue.
    joined: list[Ask] = []  # These began to wait, or wait for something else now.
    opened: list[EquivalenceClass] = []  # Kinds of ask that no offer has been judged for.
    watchers: dict[Hashable, None] = {}  # The occupants that these watch have changed.
    terms: set[Nearby] = set()  # Of anti-affinity: each got its first occupant, or lost its last.
    # Each is the `Queue.limited_by` of a queue that now uses less, or more.
    eased: dict[Queue, None] = {}
    charged: dict[Queue, None] = {}

    def __bool__(self) -> bool:
        nodes = self.grown or self.reopened or self.disturbed
        asks = self.reranked or self.joined or self.opened or self.watchers
        return bool(self.changes or nodes or asks or self.charged)

    def ease(self, queue: Queue) -> None:
        """Records that a queue's limits may now admit more."""
        if queue.limited_by:
            self.changes.add(Change.LIMITS)
            self.eased[queue.limited_by] = None

    def take(self) -> "Dirty":
        """Returns what has been recorded, and starts afresh."""
        taken = replace(self)
        self.changes, self.grown, self.reopened, self.disturbed = set(), set(), set(), set()
        self.reranked, self.joined, self.opened, self.watchers = {}, [], [], {}
        self.terms, self.eased, self.charged = set(), {}, {}
        return taken
