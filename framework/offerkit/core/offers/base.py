"""What the cycle asks of either kind of offer. Nothing above this knows which kind it has."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from offerkit.core.offers.declines import Judging, Ledger
from offerkit.core.state.asks import Ask, Plan
from offerkit.core.state.attributes import Mask
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.dirty import Dirty
from offerkit.core.state.nodes import NodeState
from offerkit.model.commands import Launch
from offerkit.model.nodes import Offer
from offerkit.model.state import RoomAge


class Offers(ABC):
    def __init__(self, cluster: ClusterState, ledger: Ledger) -> None:
        self._cluster = cluster
        self._ledger = ledger
        self.accepted = 0

    @abstractmethod
    def add(self, offer: Offer) -> None: ...

    @abstractmethod
    def rescind(self, node: str, offer: str | None = None) -> None:
        """Forgets one offer of a node, or all of them."""

    @abstractmethod
    def accept(self, launches: dict[NodeState, list[Launch]]) -> None: ...

    @abstractmethod
    def answer(self, judge: Judging, placing: bool) -> None:
        """Declines the offers that a cycle has left."""

    # The rest matter only where offers are exclusive.

    def note(self, dirty: Dirty) -> None:  # noqa: B027
        """Follows the changes that may end the reason for a refusal."""

    def connect(self) -> None:  # noqa: B027
        """Begins a subscription."""

    def disconnect(self) -> None:  # noqa: B027
        """Forgets the offers that end with a subscription."""

    def ask_again(self) -> None:  # noqa: B027
        """Has every refused offer made again."""

    def refused(self, ask: Ask) -> Mask | None:
        """The nodes that the ask could have offers of by asking, if there are any."""
        return None

    def gather(self, plan: Plan) -> None:  # noqa: B027
        """Keeps the offers in hand that a plan needs, and asks for the refused ones."""

    def next_pools(self) -> bool:
        """Puts room in the table that the cycle has not seen yet. Returns whether there was any."""
        return False

    def room_age(self, now: float) -> RoomAge | None:
        """How old the last known free room is, where it can be old."""
        return None

    def unanswered(self) -> Iterator[Offer]:
        """The offers that starve others for no reason. Between steps there is none."""
        return iter(())
