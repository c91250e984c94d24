"""All that the core's next decisions depend on, apart from its settings.

It is the one definition of the state: a restart, a snapshot and a question all load a `State`.
Snapshots store it, so a field's meaning and default never change without a new `VERSION`.
"""

from typing import Literal

from msgspec import Struct

from offerkit.model.blames import Blame
from offerkit.model.devices import Holding
from offerkit.model.events import (
    BudgetChanged,
    ControllerChanged,
    MemberFinished,
    OccupantChanged,
    VolumeChanged,
)
from offerkit.model.journal import Entry
from offerkit.model.nodes import Cordon, Node
from offerkit.model.queues import Use
from offerkit.model.reservations import LimitReservation, Promise, Reservation
from offerkit.model.runs import ON_NODE, Executor, ExecutorState, Run, WrittenOff
from offerkit.model.shapes import Shape, Size
from offerkit.model.usage import Span

VERSION = 1

# A step changes the state through these. Each record replaces the last one of the same thing.
# Spans and entries only add up, and no decision depends on them.
Record = Run | Executor | Reservation | WrittenOff | Cordon | Promise | Span | Entry
NoteField = Literal[
    "waiting_since",
    "rested",
    "failures",
    "set_aside",
    "under_limits",
    "evictions",
    "finished",
    "stalled",
    "use",
    "last_turn",
    "last_gang",
    "leads",
    "blames",
    "roll_backs",
]


class RollBack(Struct, frozen=True):
    """A gang of outside workloads that is evicted unless it makes up for a member in time."""

    namespace: str
    gang: str
    in_part: bool  # It has never run whole.


NoteValue = float | list[float] | list[str] | LimitReservation | Use | Blame | RollBack


class Note(Struct, frozen=True):
    """A change of one entry in a map of `State`. A value of `None` deletes the entry."""

    field: NoteField
    key: str
    value: NoteValue | None


class Taken(Struct, omit_defaults=True):
    """What others use of a node."""

    amounts: dict[str, int] = {}
    ports: tuple[int, ...] = ()
    holdings: tuple[Holding, ...] = ()


class Fit(Struct):
    """What `usable-gpu` has learnt."""

    resources: list[str]
    remainder: list[float]
    whole_matters: float
    sizes: list[Size]
    kinds: list[int]  # For each node, in name order.
    weights: list[list[float]]  # For each kind and size.
    renew_after: int  # Executors seen.
    # For each resource, the mean ask's need for a thousandth of a GPU. Empty: only sizes count.
    per_gpu: list[float] = []


class RoomAge(Struct):
    """Where free room is known only from offers."""

    seconds: float  # Of the oldest offer that is relied on.
    never_offered: int  # Nodes, which count as free but for our own executors.


class State(Struct, omit_defaults=True):
    """The database leaves out what a backend reports anew, what the policy learns, and counters."""

    version: int
    now: float
    sequence: int
    nodes: list[Node]
    others: dict[str, Taken] = {}
    room_age: RoomAge | None = None
    occupants: list[OccupantChanged] = []
    volumes: list[VolumeChanged] = []
    budgets: list[BudgetChanged] = []
    cordons: list[Cordon] = []
    runs: list[Run] = []
    executors: list[Executor] = []  # Those that differ from a new one.
    reservations: list[Reservation] = []
    promises: list[Promise] = []
    waiting_since: dict[str, float] = {}  # By ask, as is `rested`.
    rested: dict[str, float] = {}
    declined: dict[str, dict[str, int]] = {}  # By run, then by reason.
    failures: dict[str, list[float]] = {}  # By node, as is `set_aside`.
    set_aside: dict[str, float] = {}
    mix: list[tuple[Shape, float]] = []
    seen: int = 0
    fit: Fit | None = None
    search_at: float | None = None  # For victims.
    search_again: bool = False
    written_off: list[WrittenOff] = []
    suspended: dict[str, str] = {}  # The applications and pods that the core has failed on.
    under_limits: dict[str, LimitReservation] = {}  # By queue.
    evictions: dict[str, list[float]] = {}  # The latest times, by the victims' application.
    # The workloads that finished while their gang lived, each with its namespace and gang;
    finished: dict[str, list[str]] = {}
    finished_members: list[MemberFinished] = []  # and those that the backend still lists.
    stalled: dict[str, float] = {}  # By ask: since when its gang's last reservation gained nothing.
    use: dict[str, Use] = {}  # By queue, as are the next two, which hold a run's sequence.
    last_turn: dict[str, float] = {}
    last_gang: dict[str, float] = {}
    leads: dict[str, float] = {}  # The share that a queue has had more than its waiting rivals.
    controllers: list[ControllerChanged] = []  # Those of the live runs.
    blames: dict[str, Blame] = {}  # By node and run. `failures` has only the nodes' own faults.
    searched: list[str] | None = None  # The asks that an unfinished search for victims has passed.
    roll_backs: dict[str, RollBack] = {}  # By the missing member, as is `roll_back_at`,
    roll_back_at: dict[str, float] = {}  # which the database leaves out.

    def workload_ids(self) -> frozenset[str]:
        """The outside workloads that have not ended."""
        live = (*ON_NODE, ExecutorState.PENDING)
        return frozenset(e.workload.id for e in self.executors if e.workload and e.state in live)
