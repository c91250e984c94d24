"""Waking up when an ask of a `short-first` queue ages past one that holds room."""

from collections.abc import Callable

import numpy as np

from offerkit.core.pending.heads import Heads
from offerkit.core.state.asks import HEAD_START, Ask
from offerkit.core.state.cluster import ClusterState

_TIMER = ("overtaking", "")
_MARGIN = 0.001  # Seconds, so that rounding leaves it ahead.


def await_overtaking(
    cluster: ClusterState, heads: Heads, holders: list[Ask], on_due: Callable[[], None]
) -> None:
    """Has `on_due` called when the next class passes one of the holders in its queue."""
    rows = heads.unaged_rows
    rows = rows.compress(rows["open"] & (rows["span"] > 0))
    queue, priority, since, span = (
        np.array(
            [(a.run.queue.number, -a.priority, a.run.record.in_line_since, a.span) for a in holders]
        )
        .reshape(-1, 4)
        .T[:, :, None]
    )
    gains = span - rows["span"]
    rivals = (rows["queue"] == queue) & (rows["negated_priority"] == priority) & (gains > 0)
    times = (span * rows["since"] - rows["span"] * since)[rivals] / gains[rivals]
    times += _MARGIN - HEAD_START
    if (coming := times[times > cluster.clock.now]).size:
        if (due := float(coming.min())) != cluster.clock.renewals.when(_TIMER):
            cluster.clock.renewals.set(_TIMER, due, on_due)
    else:
        cluster.clock.renewals.cancel(_TIMER)
