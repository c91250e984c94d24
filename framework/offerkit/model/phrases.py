"""The words and figures that the commands and the dashboard both show, made of routes' answers."""

from collections.abc import Iterable, Mapping
from typing import Any

from offerkit.model.durations import time_left
from offerkit.model.ports import merge_ranges
from offerkit.model.resources import CPU, GPU, MEMORY, MILLI, PODS, say_amount

Answer = Mapping[str, Any]  # That of an older server lacks the newer keys.


def show_share(share: float) -> str:
    return f"{share:.0%}"


def gpus_first(resource: str) -> tuple[bool, bool, str]:
    """A key to sort resources by."""
    return resource != GPU, resource not in (CPU, MEMORY), resource


def say_amounts(amounts: Mapping[str, int]) -> str:
    names = sorted(amounts, key=gpus_first)
    return ", ".join(say_amount(name, amounts[name]) for name in names)


def say_use(amounts: Mapping[str, int]) -> str:
    """Without what is unused, and the slot for its pod that every executor takes."""
    return say_amounts({name: n for name, n in amounts.items() if n and name != PODS})


def show_hours(hours: float) -> str:
    return "<0.01" if 0 < hours < 0.005 else f"{hours:.2f}"


def show_ranges(numbers: Iterable[int]) -> str:
    merged = merge_ranges((number, number) for number in numbers)
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in merged)


def show_devices(placed: Answer) -> str:
    """An executor's GPUs by number, or else its listed devices, with any part of a GPU."""
    if not (listed := placed.get("devices")):
        return show_ranges(placed["gpus"])
    names, gpu = ",".join(name.rpartition("/")[2] for name in listed), placed["gpu"]
    is_plain = gpu in (0, len(listed) * MILLI)
    return names if is_plain else f"{names} ({say_amount(GPU, gpu)})"


def show_counts(run: Answer) -> str:
    """A run's executors by state, and how many of them are in trouble."""
    counts = ", ".join(f"{count} {state}" for state, count in run["counts"].items())
    troubles = [f"{run[kind]} {kind}" for kind in ("unreachable", "unhealthy") if run.get(kind)]
    return f"{counts} ({', '.join(troubles)})" if troubles else counts


def show_backoff(executor: Answer, now: float) -> str | None:
    left = time_left(executor.get("not_before"), now)
    return left and f"backs off for another {left}"


def show_node_state(node: Answer, now: float) -> str:
    """All that keeps work off it, or else "ready"."""
    facts = [node.get("trouble"), "cordoned" if node.get("cordoned") else None]
    start, end = node["maintenance"] or (None, 0)
    if left := time_left(start, now):
        facts.append(f"maintenance in {left}")
    elif end is None or end > now:
        facts.append("in maintenance")
    if left := time_left(node["set_aside_until"], now):
        facts.append(f"set aside for {left}")
    return ", ".join(filter(None, facts)) or "ready"
