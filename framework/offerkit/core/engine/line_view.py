"""Who waits at one moment. Making it only copies; the reader's thread sorts and sums."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from offerkit.core.engine.wiring import Wiring
from offerkit.core.state.asks import Order
from offerkit.model.resources import GPU


class _Ask(NamedTuple):
    queue: str
    turn: Order
    run: int  # Its sequence.
    executors: int
    gpu: int
    since: float


class InLine(NamedTuple):
    """All of one run that needs a place."""

    queue: str
    place: int
    executors: int
    gpu: int  # In thousandths, as its queue would count it.
    since: float


class LineView:
    """A copy that any thread may read."""

    def __init__(self, wiring: Wiring, now: float) -> None:
        self._asks = [
            _Ask(
                each.queue.path,
                ask.turn(now),
                ask.run.record.sequence,
                len(ask.pending),
                len(ask.pending) * ask.charge.get(GPU, 0),
                ask.waiting_since,
            )
            for each in wiring.pending
            for ask in each.asks
        ]
        # By queue: the executors that `after` or `parallelism` keeps out of line.
        self.held_back: Counter[str] = Counter()
        for run in wiring.runs.by_name.values():
            if not run.record.outside:
                self.held_back[run.queue.path] += sum(a.held_back for a in run.asks.values())

    @cached_property
    def runs(self) -> dict[int, InLine]:
        """By sequence, in each queue's order. A run has the place of its first ask, from 1."""
        runs: dict[int, InLine] = {}
        places: Counter[str] = Counter()
        for queue, _, run, executors, gpu, since in sorted(self._asks):
            places[queue] += 1
            old = runs.get(run) or InLine(queue, places[queue], 0, 0, since)
            sums = (old.executors + executors, old.gpu + gpu, min(old.since, since))
            runs[run] = InLine(queue, old.place, *sums)
        return runs
