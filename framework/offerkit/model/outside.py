"""Work that reaches the cluster without being submitted: other people's pods."""

from msgspec import Struct

from offerkit.model.applications import DEFAULT_QUEUE, Group
from offerkit.model.neighbours import Identity
from offerkit.model.shapes import Size

SYSTEM_CRITICAL = 2_000_000_000  # Kubernetes keeps the priorities from here up for its own pods.
# With a number after it, it stands for a label of `topology.levels`. Tier 1 is the narrowest.
TIER = "tier "


class Workload(Struct, frozen=True):
    """One outside executor that is ours to place. Its owner, not the core, replaces it."""

    id: str
    name: str  # For people, as in `namespace/pod`.
    application: str  # Those of one namespace and application form a run.
    group: Group
    identity: Identity = Identity()
    queue: str = DEFAULT_QUEUE
    priority: int = 0
    gang: str | None = None  # Those of one namespace and gang start together,
    gang_min: int | None = None  # so many at least. `None` while that is not known.
    declares: tuple[Group, ...] = ()  # The groups of its application, each with its `min`.
    declared_timeout: float | None = None
    placed_by_us: bool = True
    owner: str = ""  # The id of whatever makes and replaces it, if anything does.
    names_queue: bool = True  # Otherwise its leader or its namespace gives it one.
    controller: str = ""  # The id of its topmost owner, as in `ControllerChanged`.
    held: str | None = None  # What it waits for, if that is no room but someone else's doing.
    leaving: bool = False  # Someone has asked it to stop, so its gang cannot count on it.
    daemon: bool = False  # It belongs to its node, and a drain leaves it there.
    min_resources: Size = ()  # What its gang needs in all, with the members that are yet to come.
    soft: bool = False  # After the timeout, those that it `declares` start one by one.
