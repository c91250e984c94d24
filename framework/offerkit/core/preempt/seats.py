"""Freeing a place under `max_applications`, for which a whole application must go."""

from collections.abc import Collection

from offerkit.core.preempt.pieces import Cost, Piece, Pieces
from offerkit.core.preempt.rights import Rights
from offerkit.core.state.asks import Ask, LiveRun
from offerkit.core.state.queues import APPLICATIONS, Queue


def full_levels(ask: Ask) -> dict[Queue, int]:
    """The levels that will not let the ask's run in, innermost first, and how many must leave."""
    levels = () if ask.run.is_let_in else ask.run.queue.chain[::-1]
    limited = (level for level in levels if APPLICATIONS in level.limits)
    excess = {level: len(_staying(level)) + 1 - level.limits[APPLICATIONS] for level in limited}
    return {level: count for level, count in excess.items() if count > 0}


def _staying(level: Queue) -> list[LiveRun]:
    return [run for run in level.running if run.is_let_in or run.nominated]


def free_seats(levels: dict[Queue, int], pieces: Pieces, rights: Rights) -> bool:
    """Adds the cheapest applications to the victims. One that is evicted anyway costs nothing."""

    def rank(run: LiveRun) -> tuple[Cost, int]:
        piece: Piece = pieces.seat(run)
        paid_for = all(map(rights.victims.covers, piece.allocations))
        return (Cost() if paid_for else piece.cost, -run.record.sequence)

    unseated: set[LiveRun] = set()
    for level, count in levels.items():
        left = count - len(unseated)  # Those of an inner level were in this one too.
        for run in sorted(
            (r for r in _staying(level) if not (r.nominated or r in unseated)), key=rank
        ):
            if left > 0 and rights.try_add(pieces.seat(run)):
                unseated.add(run)
                left -= 1
        if left > 0:
            return False
    return True


def other_seats(
    levels: Collection[Queue], run: LiveRun, pieces: Pieces, rights: Rights
) -> list[Piece]:
    """The seats that would do as well as this run's, of applications that are evicted anyway."""
    victims, needed = rights.victims, {level for level in levels if level in run.queue.chain}
    runs = dict.fromkeys(ask.run for piece in victims.chosen for ask in piece.asks)
    seats = (pieces.seat(r) for r in runs if not r.nominated and needed <= set(r.queue.chain))
    return [s for s in seats if s not in victims.chosen and all(map(victims.covers, s.allocations))]
