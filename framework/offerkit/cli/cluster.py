"""The commands about the cluster."""

import time
from collections.abc import Mapping
from typing import Any

from offerkit.cli.connection import connect
from offerkit.cli.output import JsonOption, ago, note, print_json, table
from offerkit.model.durations import show_bound, time_left
from offerkit.model.phrases import show_node_state, show_share
from offerkit.model.resources import CPU, GPU, MEMORY, show_amount

Data = Mapping[str, Any]


def _use(node: Data, name: str) -> str | None:
    allocated, total = node["allocated"].get(name), node["resources"].get(name)
    if name == GPU and (counted := node.get("counted_gpu")):  # An older server has none.
        allocated, total = counted["allocated"], counted["total"]
    return f"{show_amount(name, allocated)}/{show_amount(name, total)}" if total else None


def _beside_ours(node: Data) -> list[str | None]:
    """The GPUs that others have and those that are free, once the node has been offered."""
    gpus = node["counted_gpu"]
    if not gpus["total"] or gpus["others"] is None:
        return [None, None]
    return [show_amount(GPU, gpus["others"]), show_amount(GPU, max(gpus["free"], 0))]


def nodes(as_json: JsonOption = False) -> None:
    """List the nodes, with what our executors take of each."""
    with connect() as client:
        data = client.nodes()
    shared = any(
        node.get("devices") or node.get("counted_gpu", {}).get("others") for node in data["nodes"]
    )
    rows = (
        [
            node["name"],
            show_node_state(node, time.time()),
            *(_use(node, name) for name in (CPU, MEMORY, GPU)),
            *(_beside_ours(node) if shared else ()),
            *(node[key] for key in ("gpu_model", "executors", "reserved_for")),
        ]
        for node in data["nodes"]
    )
    header = ["name", "state", CPU, MEMORY, GPU, *["others' gpu", "free gpu"] * shared]
    header += ["model", "executors", "reserved for"]
    print_json(data) if as_json else print(table(header, rows))
    offered = [at for node in data["nodes"] if (at := node.get("offered_at"))]
    if shared and offered and not as_json:
        age = show_bound(max(time.time() - min(offered), 0))
        note(f"others' and free GPUs are by offers up to {age} old")


def _amounts(amounts: dict[str, int]) -> str:
    return ",".join(f"{name}={show_amount(name, amount)}" for name, amount in amounts.items())


def queues(as_json: JsonOption = False) -> None:
    """List the queues, with what each uses against its share."""
    with connect() as client:
        data = client.queues()
    rows = (
        [
            queue["name"],
            f"{queue['weight']:g}",
            *(show_share(queue[key]) for key in ("share", "recent_share", "fair_share")),
            _amounts({name: amount for name, amount in queue["used"].items() if amount}),
            *(_amounts(queue[key]) for key in ("guaranteed", "max")),
            *(queue[key] for key in ("running_applications", "pending_executors")),
        ]
        for queue in data["queues"]
    )
    header = [
        "name",
        "weight",
        "share",
        "recent",
        "fair share",
        "used",
        "guaranteed",
        "max",
        "applications",
        "pending",
    ]
    print_json(data) if as_json else print(table(header, rows))
    for queue in (each for each in data["queues"] if each.get("kept") and not as_json):
        note(f"of {queue['name']}'s use, {_amounts(queue['kept'])} is kept for work yet to start")


def declines(as_json: JsonOption = False) -> None:
    """Show the ledger of declined offers."""
    with connect() as client:
        data = client.declines()
    rows = (
        [
            e["node"],
            e["reason"],
            e["count"],
            ago(e["last"]),
            time_left(e["refused_until"], time.time()),
            e["application"],
        ]
        for e in data["declines"]
    )
    header = ["node", "reason", "count", "ago", "refused for", "application"]
    print_json(data) if as_json else print(table(header, rows))
