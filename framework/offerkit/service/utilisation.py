"""Node utilisation in the shapes that YuniKorn's clients read. Both come from `_usage`."""

from collections import defaultdict
from typing import Any, NamedTuple

from offerkit.core.scheduler import ClusterView
from offerkit.model.phrases import show_share
from offerkit.model.resources import CPU, GPU

Data = dict[str, Any]

DEFAULT_PARTITION = "default"


class _Use(NamedTuple):
    node: str
    allocated: int
    capacity: int


def _usage(view: ClusterView, partition_label: str) -> dict[str, dict[str, list[_Use]]]:
    """By partition, then by type. A node that lacks a type is left out of it."""
    usage: dict[str, dict[str, list[_Use]]] = {}
    for node in view.nodes:
        partition = node.labels.get(partition_label) or DEFAULT_PARTITION
        types = usage.setdefault(partition, defaultdict(list))
        names = {CPU: "vcore", GPU: f"{node.gpu_vendor}/gpu"}
        resources, allocated = view.counted(node)
        for name, capacity in resources.items():
            if capacity:
                types[names.get(name, name)].append(
                    _Use(node.name, allocated.get(name, 0), capacity)
                )
    return usage


def _buckets(uses: list[_Use]) -> list[Data]:
    buckets: list[Data] = [{"bucketName": f"{low}-{low + 10}%"} for low in range(0, 100, 10)]
    for node, allocated, capacity in uses:
        # The percentage is cut to a whole number, and a bucket includes its upper end.
        bucket = buckets[min(max(100 * allocated // capacity - 1, 0) // 10, 9)]
        bucket["numOfNodes"] = bucket.get("numOfNodes", 0) + 1
        bucket.setdefault("nodeNames", []).append(node)
    return buckets


def every_type(view: ClusterView, partition_label: str, cluster_id: str) -> list[Data]:
    entries = []
    for partition, types in sorted(
        (_usage(view, partition_label) or {DEFAULT_PARTITION: {}}).items()
    ):
        entry: Data = {"clusterId": cluster_id, "partition": partition}
        if types:
            entry["utilizations"] = [
                {"type": t, "utilization": _buckets(types[t])} for t in sorted(types)
            ]
        entries.append(entry)
    return entries


def histograms(view: ClusterView) -> list[Data]:
    """For each type, over the whole cluster: its share in use, and the nodes in each bucket."""
    return [
        {
            "type": name,
            "share": _share(uses),
            "percent": show_share(_share(uses)),
            "nodes": [bucket.get("numOfNodes", 0) for bucket in _buckets(uses)],
        }
        for name, uses in _usage(view, "").get(DEFAULT_PARTITION, {}).items()
    ]


def _share(uses: list[_Use]) -> float:
    return sum(use.allocated for use in uses) / sum(use.capacity for use in uses)


def dominant_type(view: ClusterView, partition_label: str) -> Data:
    types = _usage(view, partition_label).get(DEFAULT_PARTITION)
    if not types:
        return {}
    shares = {name: _share(uses) for name, uses in sorted(types.items())}
    dominant = max(shares, key=shares.__getitem__)
    if not shares[dominant]:
        return {"utilization": _buckets([])}
    return {"type": dominant, "utilization": _buckets(types[dominant])}
