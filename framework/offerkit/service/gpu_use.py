"""Who has how much of each GPU of a node, in thousandths."""

from itertools import zip_longest
from typing import NamedTuple

from offerkit.core.scheduler import ClusterView
from offerkit.model.device_use import counted_total, on_last_gpus
from offerkit.model.devices import gpus_in
from offerkit.model.nodes import Node
from offerkit.model.resources import GPU, MAX_DEVICES, MILLI


class GpuUse(NamedTuple):
    """Who has which GPU of others is known only where they are listed."""

    ours: list[int]  # Of each whole GPU.
    others: list[int]
    our_parts: int = 0  # Of the listed parts that are on none of those.
    other_parts: int = 0
    # What `gpu_equivalents` makes of parts that the whole GPUs above have already.
    our_overlap: int = 0
    other_overlap: int = 0


def gpu_use(view: ClusterView, node: Node) -> GpuUse:
    counted = view.devices(node)
    if not node.devices:
        return GpuUse(counted, [])
    listed, *grants = view.device_use(node)
    (ours, our_parts), (others, other_parts) = map(listed.use, grants)
    # What began while the node still counted its GPUs has no grants.
    ours = [min(sum(pair), MILLI) for pair in zip_longest(ours, counted, fillvalue=0)]
    overlaps = (listed.overlap(g.device for g in each if not g.claim) for each in grants)
    return GpuUse(ours, others or [0] * len(ours), our_parts, other_parts, *overlaps)


def _counted_by_others(view: ClusterView, node: Node, use: GpuUse) -> tuple[int, int]:
    """What others have of the whole GPUs, and of the parts, that a node only counts."""
    others = view.others(node) or {}
    parts = max(view.gpu_equivalents.gpu_in(others) - use.other_overlap, 0)
    return 0 if gpus_in(node.devices) else others.get(GPU, 0), parts


def gpus_of_others(view: ClusterView, node: Node, use: GpuUse) -> int | None:
    """In all, if the node has ever been offered."""
    if view.others(node) is None and not node.devices:
        return None
    return sum(use.others) + use.other_parts + sum(_counted_by_others(view, node, use))


def lanes(view: ClusterView, node: Node) -> tuple[list[int], list[int]]:
    """Our and others' use of each GPU, for drawing.

    Others' counted GPUs are taken to be the last free ones, and parts to fill one after another.
    """
    use = gpu_use(view, node)
    whole, parts = _counted_by_others(view, node, use)
    others = on_last_gpus(use.ours, whole) if whole else use.others or [0] * len(use.ours)
    total = counted_total(node, view.gpu_equivalents).get(GPU, 0) - node.resources.get(GPU, 0)
    if not total:
        return use.ours, others
    gpus = min(-(-total // MILLI), MAX_DEVICES)

    def filled(amount: int) -> list[int]:
        scaled = amount * gpus * MILLI // total
        return [min(max(scaled - gpu * MILLI, 0), MILLI) for gpu in range(gpus)]

    taken = view.gpu_equivalents.gpu_in(view.allocated.get(node.name, {}))
    taken += use.our_parts - use.our_overlap
    ours, both = filled(taken), filled(taken + use.other_parts + parts)
    return use.ours + ours, others + [each - own for each, own in zip(both, ours, strict=True)]
