"""What a backend tells the core."""

from msgspec import Struct

from offerkit.model.nodes import Node, Offer
from offerkit.model.runs import ExecutorState


class Connected(Struct, frozen=True):
    """Commands get through. The nodes that the backend knows have been reported before this."""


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
    receipt: str | None = None  # Comes back in `Acknowledge` once the news is stored.


Event = (
    Connected | Disconnected | NodeChanged | NodeRemoved | Offer | OfferRescinded | ExecutorChanged
)
