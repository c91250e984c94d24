"""What a backend tells the core."""

from msgspec import Struct

from offerkit.model.devices import Grant
from offerkit.model.neighbours import Presence, Selector
from offerkit.model.nodes import Node, Offer
from offerkit.model.outside import Workload
from offerkit.model.runs import ExecutorState, Restarts, RunState
from offerkit.model.selectors import Term


class Connected(Struct, frozen=True):
    """Commands get through. The nodes that the backend knows have been reported before this."""

    workloads: frozenset[str] = frozenset()  # Every outside workload that still exists.


class Disconnected(Struct, frozen=True):
    """The view is stale. Exclusive offers are void; standing ones wait for `Connected`."""

    reason: str = ""
    fatal: bool = False  # The backend has given up, so the service stops with this reason.


class NodeChanged(Struct, frozen=True):
    node: Node


class NodeRemoved(Struct, frozen=True):
    """The node is gone for good, and what ran on it is lost."""

    node: str


class OfferRescinded(Struct, frozen=True):
    node: str
    offer: str


class ExecutorChanged(Struct, frozen=True, gc=False):
    """News of one attempt. It may repeat, and any news confirms the launch.

    `FAILED` is the executor's own failure. A launch that was refused, or whose offer was
    rescinded, is `LOST`.
    """

    attempt: str
    state: ExecutorState
    exit_code: int | None = None
    reason: str | None = None
    backend_id: str | None = None
    node_at_fault: bool = False  # For `LOST`: the node itself refused the launch.
    may_return: bool = False  # For `LOST`: it is unknown, not proved gone.
    unreachable: bool = False  # Its node is out of touch, and `state` says nothing.
    receipt: str | None = None  # Comes back in `Acknowledge` once the news is stored.
    unlisted: bool = False  # For `LOST`: a record that can miss a node's work does not have it.
    cannot_start: bool = False  # Its own fault keeps it from starting, and `reason` says which.
    restarts: tuple[Restarts, ...] = ()  # While it is live. `reason` tells of them.


class WorkloadSeen(Struct, frozen=True):
    """An outside workload is new or has changed. It has an `attempt` once it is on a node."""

    workload: Workload
    attempt: str | None = None
    node: str = ""
    grants: tuple[Grant, ...] = ()  # All that it has there, if they are known.


class WorkloadWithdrawn(Struct, frozen=True):
    """It has ended or is gone. This comes before the news of its attempt's end."""

    workload: str


class MemberFinished(Struct, frozen=True):
    """A workload of a gang has finished, and still exists. It is no workload any longer."""

    id: str
    namespace: str
    gang: str
    owner: str = ""


class MemberRemoved(Struct, frozen=True):
    """A finished member no longer exists."""

    id: str


class ControllerChanged(Struct, frozen=True):
    """Whatever makes outside workloads is `RUNNING`, and may make more, or has come to a result."""

    id: str
    state: RunState


class ControllerRemoved(Struct, frozen=True):
    """It is gone, or wants no workloads for now."""

    id: str


class OccupantChanged(Struct, frozen=True):
    """Anything on a node, whoever placed it. One of ours has its attempt's id."""

    id: str
    node: str
    presence: Presence


class OccupantRemoved(Struct, frozen=True):
    id: str


class Spare(Struct, frozen=True, cache_hash=True):
    """Storage that is free for one claim. Without a name it is made on demand, for any number."""

    name: str
    node_terms: tuple[tuple[Term, ...], ...] = ()


class VolumeChanged(Struct, frozen=True):
    """Where a volume can be used. One that was never reported, or is removed, does not exist."""

    name: str
    node_terms: tuple[tuple[Term, ...], ...] = ()
    blocked: str | None = None
    driver: str = ""  # It counts against this one of `Node.attach_limits`.
    handle: str = ""  # Volumes with one driver and handle count once. By default it is the name.
    spares: tuple[Spare, ...] = ()  # If any, it needs one, and gets the first in its node's reach.
    one_user: bool = False  # No two executors may have it at once.


class VolumeRemoved(Struct, frozen=True):
    name: str


class BudgetChanged(Struct, frozen=True):
    """How many of the selected executors may be evicted now."""

    name: str
    selector: Selector
    allowed: int


class BudgetRemoved(Struct, frozen=True):
    name: str


Event = (
    Connected
    | Disconnected
    | NodeChanged
    | NodeRemoved
    | Offer
    | OfferRescinded
    | ExecutorChanged
    | WorkloadSeen
    | WorkloadWithdrawn
    | OccupantChanged
    | OccupantRemoved
    | VolumeChanged
    | VolumeRemoved
    | BudgetChanged
    | BudgetRemoved
    | MemberFinished
    | MemberRemoved
    | ControllerChanged
    | ControllerRemoved
)
