"""Laying a recorded job out as executors, one for each node that it takes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from offerkit.files.jobs import Part
from offerkit.model.nodes import Node
from offerkit.model.resources import CPU, GPU, MEMORY, MILLI


class Room(NamedTuple):
    gpu: int
    cpu: int
    memory: int

    def holds(self, other: "Room") -> bool:
        return all(mine >= theirs for mine, theirs in zip(self, other, strict=True))


class Share(NamedTuple):
    """What each of so many executors takes."""

    executors: int
    each: Room


class Layout:
    """How jobs lie on the nodes of one cluster."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        usable = [node for node in nodes if node.schedulable] or nodes
        self._kinds = Counter(
            Room(*(node.resources.get(name, 0) for name in (GPU, CPU, MEMORY))) for node in usable
        )
        # A cluster file that lists only GPUs means that only they run short.
        self.has_cpu = any(kind.cpu for kind in self._kinds)
        self.has_memory = any(kind.memory for kind in self._kinds)
        self._known: dict[tuple[Room, int | None], tuple[Share, ...]] = {}

    def shares(self, part: Part) -> tuple[Share, ...]:
        """One share, or two where the GPUs do not divide by the nodes."""
        need = Room(part.gpu, part.cpu * self.has_cpu, part.memory * self.has_memory)
        if (key := (need, part.nodes)) not in self._known:
            shares = _split(need, part.nodes) if part.nodes else self._on_fewest_nodes(need)
            self._known[key] = tuple(map(self._asking_for_something, shares))
        return self._known[key]

    def _asking_for_something(self, share: Share) -> Share:
        if share.each.gpu or share.each.cpu or not self.has_cpu:
            return share
        return Share(share.executors, share.each._replace(cpu=MILLI))

    def nodes_for(self, each: Room) -> int:
        """How many nodes are large enough for one such executor."""
        return sum(count for kind, count in self._kinds.items() if kind.holds(each))

    def could_share_a_node(self, each: Room) -> bool:
        return self.nodes_for(Room(*(2 * amount for amount in each))) > 0

    def _on_fewest_nodes(self, need: Room) -> tuple[Share, ...]:
        if self.nodes_for(need):
            return (Share(1, need),)

        def rank(shares: tuple[Share, ...]) -> tuple[bool, int, int]:
            executors = sum(share.executors for share in shares)
            return self.nodes_for(shares[0].each) < executors, executors, shares[0].each.gpu

        ways = filter(None, (_on_whole_nodes(need, kind) for kind in self._kinds))
        return min(ways, key=rank, default=(Share(1, need),))


def _on_whole_nodes(need: Room, kind: Room) -> tuple[Share, ...]:
    """Each executor takes all that a node has of what one node is short of."""
    pairs = list(zip(need, kind, strict=True))
    if any(wanted and not had for wanted, had in pairs):
        return ()
    nodes = max(-(-wanted // had) for wanted, had in pairs if wanted)
    return _split(Room(*(had * nodes if wanted > had else wanted for wanted, had in pairs)), nodes)


def _split(need: Room, nodes: int) -> tuple[Share, ...]:
    """The larger share comes first."""
    devices, part_of_one = divmod(need.gpu, MILLI)
    each, more = divmod(devices, nodes)
    rest = (need.cpu // nodes, need.memory // nodes)
    larger = Share(1 if part_of_one else more, Room(each * MILLI + (part_of_one or MILLI), *rest))
    smaller = Share(nodes - larger.executors, Room(each * MILLI, *rest))
    return tuple(share for share in (larger, smaller) if share.executors)
