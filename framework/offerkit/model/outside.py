"""Work that reaches the cluster without being submitted: other people's pods."""

from msgspec import Struct

from offerkit.model.applications import DEFAULT_QUEUE, Group
from offerkit.model.neighbours import Identity

SYSTEM_CRITICAL = 2_000_000_000  # Kubernetes keeps the priorities from here up for its own pods.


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
