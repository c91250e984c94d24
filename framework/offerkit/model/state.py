"""All that the core's next decisions depend on, apart from its settings.

Snapshots store it, so a field's meaning and default never change without a new `VERSION`.
"""

from msgspec import Struct

from offerkit.model.events import BudgetChanged, OccupantChanged, VolumeChanged
from offerkit.model.nodes import Cordon, Node
from offerkit.model.reasons import Reason
from offerkit.model.reservations import Promise, Reservation
from offerkit.model.runs import Executor, Run
from offerkit.model.shapes import Shape, Size

VERSION = 1


class Taken(Struct, omit_defaults=True):
    """What others use of a node."""

    amounts: dict[str, int] = {}
    ports: tuple[int, ...] = ()


class Fit(Struct):
    """What `usable-gpu` has learnt."""

    resources: list[str]
    remainder: list[float]
    whole_matters: float
    sizes: list[Size]
    kinds: list[int]  # For each node, in name order.
    weights: list[list[float]]  # For each kind and size.
    renew_after: int  # Executors seen.


class RoomAge(Struct):
    """Where free room is known only from offers."""

    seconds: float  # Of the oldest offer that is relied on.
    never_offered: int  # Nodes, which count as free but for our own executors.


class State(Struct, omit_defaults=True):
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
    declined: dict[str, dict[Reason, int]] = {}  # By run.
    failures: dict[str, list[float]] = {}  # By node, as is `set_aside`.
    set_aside: dict[str, float] = {}
    mix: list[tuple[Shape, float]] = []
    seen: int = 0
    fit: Fit | None = None
    search_at: float | None = None  # For victims.
    search_again: bool = False
