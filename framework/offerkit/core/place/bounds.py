"""Counts that no plan can exceed. A goal that needs more is proved not to fit."""

from collections.abc import Sequence

import numpy as np

from offerkit.core.filter.base import Slots
from offerkit.core.place.view import View
from offerkit.core.state.asks import Ask, Needs
from offerkit.core.state.attributes import Mask
from offerkit.core.state.capacity import GPU_SHARE, WHOLE_GPUS
from offerkit.core.state.table import Columns, Matrix
from offerkit.model.resources import MILLI

ROUNDING = 1 + 1e-12  # Sums of amounts are floats, since they may pass 64 bits.


def slots_in(columns: Columns, room: Matrix, ask: Ask, among: Mask, most: int) -> Slots:
    """For each row, the most executors of the ask that its room could take."""
    demand = ask.demand
    one_each = demand.fixed_ports or demand.shape.rules.host_ports
    slots = among * np.int64(1 if one_each else most)
    for name, amount in demand.columns.items():
        if name not in columns.index:
            return np.zeros_like(slots)
        cells = room[columns.index[name]]
        if name == GPU_SHARE:
            devices = columns.total[columns.index[WHOLE_GPUS]]
            np.minimum(slots, (cells >= amount) * devices * (MILLI // amount), out=slots)
        else:
            np.minimum(slots, cells // amount, out=slots)
    return np.maximum(slots, 0, out=slots)


def _outlook_of(view: View, ask: Ask, count: int, among: Mask, gang: Needs) -> tuple[Slots, int]:
    """The most executors of one kind that each row could take, and all rows together."""
    filters = view.filters(ask)
    standing = [each for each in filters if not (view.evicts and each.lifted_by_eviction(ask))]
    among = among & view.pipeline.passing(ask, [each for each in standing if each.monotone])
    slots = slots_in(view.cluster.table.columns, view.room, ask, among, count)
    most = [each.cap(ask, slots) for each in filters]
    most += [each.bound(ask, slots, gang) for each in standing]
    return slots, min(count, int(slots.sum()), *most)


def outlook(
    view: View, left: Sequence[int], missing: int, allowed: Sequence[Mask]
) -> list[Slots] | None:
    """Each kind's slots, or `None` if `missing` of the executors `left` cannot be placed."""
    goal, room = view.goal, view.room
    view.transaction.flush()
    several = len(left) > 1
    if several:
        wanted, supply = goal.least_of_columns(left, missing), np.maximum(room, 0) * 1.0
        if (supply @ view.among * ROUNDING < wanted).any():
            return None
    gang, spare = goal.needs(left), sum(left) - missing
    found = [np.zeros(room.shape[1], np.int64)] * len(left)
    for kind in goal.largest_first:
        if left[kind]:
            found[kind], most = _outlook_of(view, goal.asks[kind], left[kind], allowed[kind], gang)
            if (spare := spare - (left[kind] - most)) < 0:
                return None
    # Room that no member could use does not count.
    if several and (np.minimum(supply, goal.sizes.T @ found).sum(axis=1) * ROUNDING < wanted).any():
        return None
    return found
