"""What a reservation would hold and where, and by when it will be met."""

from bisect import bisect_left
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from offerkit.core.asks import Ask, Needs, Placed
from offerkit.core.nodes import NodeState
from offerkit.core.room import GPU_SHARE, WHOLE_GPUS, Demand, Room
from offerkit.core.table import Costs, Mask, NodeTable, Rows
from offerkit.model.reservations import Reservation

Rank = tuple[int, bool, int, int]
Cover = dict[NodeState, list[Ask]]  # One entry for each executor.

_TIMES_COMPARED = 8


class Claim:
    """The reservations of one ask, or of one gang."""

    def __init__(self, lead: Ask, owner: object, rank: Rank, whole: bool) -> None:
        self.lead = lead
        self.owner = owner
        self.rank = rank
        self.whole = whole  # False if the cap left some of the gang without room.
        self.holds: list[Hold] = []
        self._met_by: tuple[tuple[Room, ...], float | None] | None = None

    def met_by(self, now: float) -> float | None:
        """When every hold will have its room at the latest, if run times say so."""
        # A node has a new `Room` after every change.
        rooms = tuple(hold.node.room for hold in self.holds)
        if self._met_by is None or self._met_by[0] != rooms:
            times = [room_by(hold.node, hold.members, now) for hold in self.holds]
            known = [time for time in times if time is not None]
            self._met_by = (rooms, max(known) if self.whole and len(known) == len(times) else None)
        return self._met_by[1]

    def outranked_by(self, ask: Ask) -> bool:
        """Priorities compare only within a queue."""
        return ask.priority > self.lead.priority and ask.run.queue is self.lead.run.queue


class Hold:
    """A reservation in force."""

    __slots__ = ("claim", "members", "node", "record")

    def __init__(
        self, claim: Claim, node: NodeState, members: list[Ask], record: Reservation
    ) -> None:
        self.claim = claim
        self.node = node
        self.members = members
        self.record = record


def room_by(node: NodeState, members: list[Ask], now: float) -> float | None:
    """When the node will have room for these at the latest, if run times say so."""
    ends = sorted(
        (end, p.attempt.id, p) for p in node.live.values() if (end := ends_by(p, now)) is not None
    )

    def has_room(count: int) -> bool:
        room = node.room_without([placed for _, _, placed in ends[:count]])
        return all(room.try_take(ask.demand) for ask in members)

    count = bisect_left(range(len(ends) + 1), True, key=has_room)
    return None if count > len(ends) else ends[count - 1][0] if count else now


def ends_by(placed: Placed, now: float) -> float | None:
    attempt, ask = placed.attempt, placed.ask
    if attempt.stop:
        return attempt.stop.asked + ask.group.grace_period
    since = now if attempt.running_since is None else attempt.running_since
    return None if ask.span is None else since + ask.span


def shortfall(
    table: NodeTable, demand: Demand, rows: Rows, times: NDArray[np.int64] | int = 1
) -> Costs:
    """Σ max(0, asked - free) / node total. Bigger nodes score lower, as they free up sooner."""
    scores = np.zeros(len(rows))
    for name, amount in demand.columns.items():
        if name not in (WHOLE_GPUS, GPU_SHARE):
            free, total = (
                table.free[table.column[name]][rows],
                table.total[table.column[name]][rows],
            )
            scores += np.maximum(amount * times - free, 0) / total
    return scores


def score(node: NodeState, members: list[Ask]) -> float:
    asked: Counter[str] = Counter()
    for ask in members:
        asked.update(ask.demand.columns)
    free, total = node.room.columns(), node.total().columns()
    names = (name for name in asked if name not in (WHOLE_GPUS, GPU_SHARE) and total.get(name))
    return sum(max(asked[name] - free.get(name, 0), 0) / total[name] for name in names)


def largest_first(needs: Needs, totals: dict[str, int]) -> Needs:
    def size(need: tuple[Ask, int]) -> float:
        return max(
            (need[0].demand.amounts.get(name, 0) / total for name, total in totals.items()),
            default=0,
        )

    return sorted(needs, key=size, reverse=True)


def _ranked(table: NodeTable, demand: Demand, among: Mask, most: int) -> Rows:
    """By what each node lacks for as many executors as it would hold."""
    rows = among.nonzero()[0]
    if not rows.size:
        return rows
    fit = [
        table.total[table.column[name]][rows] // amount for name, amount in demand.amounts.items()
    ]
    times = np.minimum(np.min(fit, axis=0), most)
    return rows[shortfall(table, demand, rows, times).argsort(kind="stable")]


def soonest(table: NodeTable, ask: Ask, among: Mask, now: float) -> Cover | None:
    """The score only guesses which node frees up first. Run times, where known, say it."""
    times: list[tuple[float, int, NodeState]] = []
    for row in _ranked(table, ask.demand, among, 1)[:_TIMES_COMPARED].tolist():
        if (at := room_by(table.rows[row], [ask], now)) is None:
            break
        times.append((at, len(times), table.rows[row]))
    return {min(times)[2]: [ask]} if times else None


def cover(table: NodeTable, needs: Needs, candidates: dict[Ask, Mask]) -> Cover | None:
    """Nodes that could take all of `needs` once empty, those that lack least first."""
    chosen: Cover = {}
    left: dict[NodeState, Room] = {}
    for ask, count in needs:
        rules = ask.group.shape.rules
        apart = rules.anti_affinity or rules.spread or rules.host_ports
        most = 1 if apart else rules.max_per_node or count
        ranked = _ranked(table, ask.demand, candidates[ask], min(count, most))[
            : count + len(chosen)
        ]
        again = [node for node in chosen if candidates[ask][node.row]]
        wanted = count
        for node in again + [table.rows[row] for row in ranked]:
            room = left.get(node) or left.setdefault(node, node.total())
            here = sum(
                member.group.shape == ask.group.shape if apart else member is ask
                for member in chosen.get(node, ())
            )
            while wanted and here < most and room.try_take(ask.demand):
                chosen.setdefault(node, []).append(ask)
                wanted, here = wanted - 1, here + 1
        if wanted:
            return None
    return chosen
