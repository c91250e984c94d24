"""The interface between the core and a cluster. A backend translates and never decides.

The names in `__all__` are public, and all that a backend needs.
"""

import logging
import secrets
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from offerkit.model.applications import (
    After,
    Application,
    Group,
    Mount,
    OnFailure,
    OnTimeout,
    Process,
    Restart,
    When,
)
from offerkit.model.capabilities import Capabilities
from offerkit.model.charges import Charge
from offerkit.model.commands import (
    Accept,
    Acknowledge,
    Command,
    DeclineOffers,
    Kill,
    Launch,
    Reconcile,
    Report,
    Revive,
    RevivePools,
    ShowDemand,
    Suppress,
    SuppressPools,
    TearDown,
    Unmet,
)
from offerkit.model.constraints import Constraint
from offerkit.model.devices import (
    Consumable,
    Device,
    DeviceClaim,
    DeviceConstraint,
    DeviceRequest,
    Grant,
    Holding,
)
from offerkit.model.errors import InputError, NotFoundError, OperationError, quote, suggest
from offerkit.model.events import (
    BudgetChanged,
    BudgetRemoved,
    Connected,
    ControllerChanged,
    ControllerRemoved,
    Disconnected,
    Event,
    ExecutorChanged,
    MemberFinished,
    MemberRemoved,
    NodeChanged,
    NodeRemoved,
    OccupantChanged,
    OccupantRemoved,
    OfferRescinded,
    Spare,
    VolumeChanged,
    VolumeRemoved,
    WorkloadSeen,
    WorkloadWithdrawn,
)
from offerkit.model.fields import Section
from offerkit.model.neighbours import (
    HostPort,
    Identity,
    Nearby,
    PodPreference,
    Presence,
    Selector,
    Spread,
)
from offerkit.model.nodes import Node, Offer, Part
from offerkit.model.outside import Workload
from offerkit.model.runs import Attempt, ExecutorState, Restarts, RunState, Stop
from offerkit.model.selectors import Preference, Requirement, Taint, Toleration
from offerkit.model.shapes import Rules, Shape, Topology
from offerkit.model.state import Taken
from offerkit.model.tails import last_lines

__all__ = [
    "ENTRY_POINTS",
    "Accept",
    "Acknowledge",
    "After",
    "Application",
    "Attempt",
    "Backend",
    "Bounds",
    "BudgetChanged",
    "BudgetRemoved",
    "Capabilities",
    "Charge",
    "Command",
    "Connected",
    "Constraint",
    "Consumable",
    "ControllerChanged",
    "ControllerRemoved",
    "DeclineOffers",
    "Device",
    "DeviceClaim",
    "DeviceConstraint",
    "DeviceRequest",
    "Disconnected",
    "Emit",
    "Event",
    "ExecutorChanged",
    "ExecutorState",
    "Grant",
    "Group",
    "Holding",
    "HostPort",
    "Identity",
    "InputError",
    "Kill",
    "Launch",
    "LeaseLeft",
    "Logs",
    "MemberFinished",
    "MemberRemoved",
    "Mount",
    "Nearby",
    "Node",
    "NodeChanged",
    "NodeRemoved",
    "NotFoundError",
    "OccupantChanged",
    "OccupantRemoved",
    "Offer",
    "OfferRescinded",
    "OnFailure",
    "OnTimeout",
    "OperationError",
    "Part",
    "Plugin",
    "PodPreference",
    "Preference",
    "Presence",
    "Process",
    "Reconcile",
    "Report",
    "Requirement",
    "Restart",
    "Restarts",
    "Revive",
    "RevivePools",
    "Rules",
    "RunState",
    "Section",
    "Selector",
    "Shape",
    "ShowDemand",
    "Spare",
    "Spread",
    "Stop",
    "Store",
    "Suppress",
    "SuppressPools",
    "Taint",
    "Taken",
    "TearDown",
    "Toleration",
    "Topology",
    "Unmet",
    "VirtualCluster",
    "VolumeChanged",
    "VolumeRemoved",
    "When",
    "Workload",
    "WorkloadSeen",
    "WorkloadWithdrawn",
    "each_group",
    "instance_id",
    "load_plugin",
    "plugin_names",
    "start_thread",
]

ENTRY_POINTS = "offerkit.backends"

T = TypeVar("T")
Emit = Callable[[Sequence[Event]], None]
# Seconds in which no other server can lead. It is 0 before `start`, and for good once deposed.
LeaseLeft = Callable[[], float]


class Store(Protocol):
    """A small durable key-value store, usable from any thread."""

    def read(self) -> dict[str, str]: ...

    def write(self, changes: Mapping[str, str | None]) -> None:
        """Returns once all are on disk, or raises `OSError`. `None` deletes a key."""


class VirtualCluster(Protocol):
    """A cluster that is told the time, for the simulator."""

    capabilities: Capabilities

    def resume(
        self,
        running: Iterable[Launch],
        others: Mapping[str, Taken],
        workloads: frozenset[str],
        now: float,
    ) -> None:
        """Starts from a snapshot instead of empty. It comes before the first `poll`."""

    def poll(self, now: float) -> list[Event]:
        """Everything that has happened up to `now`."""

    def apply(self, commands: Sequence[Command], now: float) -> None: ...

    def next_change(self) -> float | None:
        """When `poll` next has news, the ends of refusals aside."""

    def next_renewal(self) -> float | None:
        """When the next refusal ends."""


class Bounds(Struct, frozen=True):
    """What the queue sets. Only an admin's backend block may leave it, or gain privileges."""

    admin: bool = True
    namespace: str | None = None
    user: str | None = None
    role: str | None = None


class Logs(NamedTuple):
    chunks: Iterator[bytes]
    close: Callable[[], None]  # From another thread, it ends a read that is waiting.


class Backend(ABC):
    """A cluster in real time."""

    capabilities: Capabilities

    def prepare(self, application: Application, bounds: Bounds) -> Application:
        """Raises `InputError` for what it cannot run, and adds what its own block implies."""
        return application

    def stand_by(self, lease_left: LeaseLeft) -> None:  # noqa: B027
        """Comes first where servers share a database. `start` follows if this one gets to lead.

        Until then it may read the cluster in the background, to be quick at `start`. From here on
        it sends the cluster nothing, retries included, while `lease_left()` is 0.
        """

    def why_cold(self) -> str | None:
        """What it has yet to read while it stands by, or why it cannot. Any thread may ask."""
        return None

    def silent_for(self) -> float:
        """Seconds for which the cluster has left it waiting, before it says `Disconnected`.

        Only people are told. Any thread may ask.
        """
        return 0.0

    @abstractmethod
    def start(self, emit: Emit, store: Store) -> None:
        """Connects in the background. The events of one `emit` call enter one step."""

    @abstractmethod
    def send(self, commands: Sequence[Command]) -> None:
        """Takes commands in order, without waiting for the cluster."""

    @abstractmethod
    def logs(self, attempt: Attempt, follow: bool) -> Logs:
        """An attempt's output, from any thread. Raises `OperationError` if it cannot be had."""

    def tail(self, attempt: Attempt, follow: bool, lines: int) -> Logs:
        """As `logs`, from the last so many lines on. This default has to read all the others."""
        so_far = self.logs(attempt, False)
        try:
            whole = self.logs(attempt, True) if follow else Logs(iter(()), lambda: None)
        except Exception:
            so_far.close()
            raise

        def close() -> None:
            so_far.close()
            whole.close()

        return Logs(last_lines(so_far.chunks, lines, whole.chunks), close)

    @abstractmethod
    def stop(self) -> None:
        """Disconnects, and leaves executors running. It may follow `stand_by` alone."""


class Plugin(Struct, frozen=True):
    """What an entry point in the group `offerkit.backends` names."""

    # Takes the backend's settings, and the nodes of `--cluster` if there is one.
    create: Callable[[Any, Sequence[Node] | None], Backend]
    settings: type  # A dataclass, read from the section named after the backend.
    # Takes nodes, whether offers are exclusive, and the backend's own description of faults.
    virtual_cluster: Callable[[Sequence[Node], bool, Any], VirtualCluster] | None = None
    # Both take the backend's settings, and give nodes and outside workloads as events. The first
    # reads a file's documents, or returns `None` if they are not in the backend's format.
    read_file: Callable[[Any, list[Any]], list[Event] | None] | None = None
    snapshot: Callable[[Any], list[Event]] | None = None  # It only reads the cluster.
    # As `read_file`, and also takes a cluster file's documents. It gives that file's nodes, whose
    # devices it has sorted into the selections that the workloads name.
    read_on_cluster: Callable[[Any, list[Any], list[Any]], list[Event] | None] | None = None


def each_group(application: Application, prepare: Callable[[Group], T]) -> list[T]:
    """Names the group in any `InputError`, whose `field` may name a key of the group."""
    results = []
    for place, group in enumerate(application.groups):
        try:
            results.append(prepare(group))
        except InputError as error:
            field = ".".join(filter(None, [f"executors[{place}]", error.field]))
            raise type(error)(str(error), field) from None
    return results


def instance_id(store: Store) -> str:
    """Tells this installation's executors from another's."""
    instance = store.read().get("instance")
    if instance is None:
        instance = secrets.token_hex(6)
        store.write({"instance": instance})
    return instance


def start_thread(body: Callable[[], None], fail: Callable[[str], None]) -> threading.Thread:
    """A backend with a dead thread would go stale unnoticed, so any error goes to `fail`."""

    def run() -> None:
        try:
            body()
        except OperationError as error:
            fail(str(error))
        except Exception as error:
            logging.getLogger(__name__).exception("a thread of the backend failed")
            fail(f"internal error: {error!r}")

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


@cache
def _installed() -> EntryPoints:
    """Kept, since finding them reads a file of each installed package."""
    return entry_points(group=ENTRY_POINTS)


def plugin_names() -> set[str]:
    return _installed().names


def load_plugin(name: str) -> Plugin:
    found = _installed()
    if name not in found.names:
        raise InputError(f"no backend named {quote(name)} is installed{suggest(name, found.names)}")
    plugin: Plugin = found[name].load()
    return plugin
