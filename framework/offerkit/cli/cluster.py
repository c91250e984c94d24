"""The commands about the cluster."""

import time
from collections.abc import Mapping
from typing import Any

from offerkit.cli.connection import connect
from offerkit.cli.output import JsonOption, ago, print_json, table
from offerkit.model.durations import show_duration
from offerkit.model.resources import CPU, GPU, MEMORY, MILLI, show_amount

Data = Mapping[str, Any]


def _left(until: float | None) -> str | None:
    return show_duration(until - time.time()) if until and until > time.time() else None


def _use(node: Data, name: str) -> str | None:
    allocated, total = node["allocated"].get(name), node["resources"].get(name)
    if name == GPU and (counted := node.get("counted_gpu")):  # An older server has none.
        allocated, total = counted["allocated"], counted["total"]
    return f"{show_amount(name, allocated)}/{show_amount(name, total)}" if total else None


def _beside_ours(node: Data) -> list[str | None]:
    """The GPUs that others have, where that is known, and those that are free."""
    if not node["counted_gpu"]["total"]:
        return [None, None]
    others = sum(device["gpu"] * device["others"] // MILLI for device in node["devices"])
    free = show_amount(GPU, max(node["counted_gpu"]["free"], 0))
    return [show_amount(GPU, others) if node["devices"] else None, free]


def _state(node: Data) -> str:
    """All that keeps work off it, or else "ready"."""
    facts = [node.get("trouble"), "cordoned" if node.get("cordoned") else None]
    start, end = node["maintenance"] or (None, 0)
    if left := _left(start):
        facts.append(f"maintenance in {left}")
    elif end is None or end > time.time():
        facts.append("in maintenance")
    if left := _left(node["set_aside_until"]):
        facts.append(f"set aside for {left}")
    return ", ".join(filter(None, facts)) or "ready"


def nodes(as_json: JsonOption = False) -> None:
    """List the nodes, with what our executors take of each."""
    with connect() as client:
        data = client.nodes()
    listed = any(node.get("devices") for node in data["nodes"])
    rows = (
        [
            node["name"],
            _state(node),
            *(_use(node, name) for name in (CPU, MEMORY, GPU)),
            *(_beside_ours(node) if listed else ()),
            *(node[key] for key in ("gpu_model", "executors", "reserved_for")),
        ]
        for node in data["nodes"]
    )
    header = ["name", "state", CPU, MEMORY, GPU, *["others' gpu", "free gpu"] * listed]
    header += ["model", "executors", "reserved for"]
    print_json(data) if as_json else print(table(header, rows))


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
            *(f"{queue[key]:.0%}" for key in ("share", "recent_share", "fair_share")),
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
            _left(e["refused_until"]),
            e["application"],
        ]
        for e in data["declines"]
    )
    header = ["node", "reason", "count", "ago", "refused for", "application"]
    print_json(data) if as_json else print(table(header, rows))
