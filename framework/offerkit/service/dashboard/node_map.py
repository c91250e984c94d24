"""The map of all nodes."""

import re
from typing import Any, NamedTuple

from offerkit.core.scheduler import ClusterView
from offerkit.model.durations import show_bound
from offerkit.model.explanations import counted
from offerkit.model.nodes import HOSTNAME_LABEL, Node
from offerkit.model.resources import CPU
from offerkit.service.gpu_use import lanes
from offerkit.service.nodes import holders

_RACK = re.compile(r"(^|[./_-])rack($|[._-])", re.I)


class Tile(NamedTuple):
    name: str
    states: list[str]
    ours: list[int]  # Thousandths of each GPU, as `others` are.
    cpu: int  # The percent that is ours.
    reserved_for: str | None
    others: list[int]
    group: str | None  # Its value of the label that the map is grouped by.
    # Where `others` is only as new as the last offer: its Unix time, or 0 if there has been none.
    offered_at: int | None


def _states(view: ClusterView, node: Node, now: float) -> list[str]:
    _, window_ends = node.maintenance or (0, 0)
    states = {
        "closed": not node.schedulable or node.trouble,
        node.trouble: node.trouble,
        "cordoned": node.name in view.cordoned,
        "maintenance": window_ends is None or window_ends > now,
        "set aside": node.name in view.quarantined_until,
        "tainted": node.taints or any(device.taints for device in node.devices),
    }
    return [state for state, holds in states.items() if holds]


def tiles(view: ClusterView, now: float, group: str = "") -> list[Tile]:
    reserved_for = holders(view)
    return [
        Tile(
            node.name,
            _states(view, node, now),
            ours,
            100 * view.allocated.get(node.name, {}).get(CPU, 0) // (node.resources.get(CPU) or 1),
            reserved_for.get(node.name),
            others if any(others) else [],  # Most have none.
            node.labels.get(group),
            int(view.offered_at[node.name] or 0) if view.offered_at else None,
        )
        for node in view.nodes
        for ours, others in [lanes(view, node)]
    ]


def node_map(
    view: ClusterView, now: float, levels: tuple[str, ...], group: str | None
) -> dict[str, Any]:
    """Unless a label is chosen, it is grouped by one named for racks, or by the narrowest level."""
    labels = sorted({key for node in view.nodes for key in node.labels} - {HOSTNAME_LABEL})
    if group is None:
        known = [level for level in reversed(levels) if level in labels]
        group = next(iter([*filter(_RACK.search, known + labels), *known]), "")
    about = _about_offers(view, now)
    return {"nodes": tiles(view, now, group), "group": group, "groups": labels, "offers": about}


def _about_offers(view: ClusterView, now: float) -> str | None:
    if not view.offered_at:
        return None
    times = [time for time in view.offered_at.values() if time is not None]
    text = "What others use is known only from offers"
    if times:
        text += f", which are up to {show_bound(max(now - min(times), 0))} old"
    if unseen := len(view.offered_at) - len(times):
        text += f". Not yet offered: {counted(unseen, 'node')}"
    return f"{text}."
