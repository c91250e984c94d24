"""The one record of what has changed since the cycle last looked.

Whoever makes a change writes it here. Only `engine/cycle` takes the record, and hands it to the
`note` method of each part that follows changes.
"""

from enum import StrEnum, auto

from msgspec import Struct

from offerkit.core.state.asks import Ask, EquivalenceClass, LiveRun
from offerkit.core.state.nodes import NodeState


class Change(StrEnum):
    """The kinds of change. A filter names those that may unblock an ask."""

    RULES = auto()  # A node, the quarantine or the settings. Every ask is then tried again.
    ALLOCATED = auto()  # An attempt took room.
    RELEASED = auto()  # An attempt gave its room up.
    LIMITS = auto()  # A queue's limit may have stopped applying to some ask.
    NEIGHBOURS = auto()  # An occupant that some rule minds came or went.
    REPULSION = auto()  # An anti-affinity term got its first occupant, or lost its last.
    VOLUMES = auto()
    BUDGETS = auto()
    RECORDS = auto()  # Anything that is stored.
    UNBLOCKED = auto()  # One of the above has made a parked ask worth another try.


class Dirty(Struct):
    changes: set[Change] = set()
    grown: set[NodeState] = set()  # These may have room that they lacked.
    reopened: set[NodeState] = set()  # The reason for declining their offers may have lapsed.
    disturbed: set[NodeState] = set()  # Reserved nodes on which anything changed.
    reranked: dict[LiveRun, None] = {}  # Their asks belong elsewhere in the pending queue.
    joined: list[Ask] = []  # These began to wait, or wait for something else now.
    opened: list[EquivalenceClass] = []  # Kinds of ask that no offer has been judged for.

    def __bool__(self) -> bool:
        nodes = self.grown or self.reopened or self.disturbed
        return bool(self.changes or nodes or self.reranked or self.joined or self.opened)

    def take(self) -> "Dirty":
        """Returns what has been recorded, and starts afresh."""
        nodes = (self.grown, self.reopened, self.disturbed)
        taken = Dirty(self.changes, *nodes, self.reranked, self.joined, self.opened)
        self.changes, self.grown, self.reopened, self.disturbed = set(), set(), set(), set()
        self.reranked, self.joined, self.opened = {}, [], []
        return taken
