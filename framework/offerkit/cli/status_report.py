"""Runs and their executors in words and tables. An older server lacks the newer keys."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from offerkit.cli.output import ago, devices_header, ports, printable, table
from offerkit.model.durations import show_duration
from offerkit.model.phrases import show_backoff, show_counts, show_devices, show_ranges

if TYPE_CHECKING:
    from offerkit.responses import Brief, Executor, Status

MOST_ROWS = 50  # Executors, beyond which only those that need a look are shown.
_FEW = 10  # Of those, so many of each kind.
_LAST_ATTEMPTS = 5
_MOST_RANGES = 40


def _elapsed(run: "Brief") -> str | None:
    return None if (seconds := run.get("elapsed")) is None else show_duration(seconds)


def overview(runs: Sequence["Brief"]) -> str:
    rows = [
        [
            *(run["name"], run["state"], run["queue"], run["owner"], run["priority"]),
            *(ago(run["submitted"]), _elapsed(run), run["id"], show_counts(run)),
        ]
        for run in reversed(runs)
    ]
    header = ["name", "state", "queue", "owner", "priority", "age", "elapsed", "id", "executors"]
    return table(header, rows) if rows else "No applications."


def headline(run: "Brief", remark: str = "") -> str:
    reason = f": {run['reason']}" if run["reason"] else ""
    return printable(f"{run['name']} ({run['id']}) {run['state']}{remark}{reason}")


def name_of(executor: "Executor") -> str:
    return f"{executor['group']}/{executor['index']}"


def _rows(executor: "Executor", has_pods: bool, everything: bool) -> Iterator[list[object]]:
    """One row for each attempt, and one for an executor that waits for its next."""
    pod = (executor["workload"] or "").rpartition("/")[2]
    who, attempts = [name_of(executor), *[pod] * has_pods], executor["attempts"]
    for attempt in attempts if everything else attempts[-_LAST_ATTEMPTS:]:
        current = attempt is attempts[-1]
        given = [show_devices(executor), ports(executor["ports"]), executor.get("address")]
        state = "unreachable" if current and executor.get("unreachable") else attempt["state"]
        ran = (attempt["end"] or time.time()) - attempt["start"]
        yield [
            *(*who, attempt["number"], state, attempt["node"]),
            *(given if current else [None] * 3),
            *(ago(attempt["start"]), show_duration(max(ran, 0))),
            *(attempt["exit_code"], attempt["reason"]),
        ]
    if executor["node"] is None:
        yield [*who, None, executor["state"], *[None] * 7, show_backoff(executor, time.time())]


def _worth_a_look(executors: list["Executor"], unhealthy: list["Executor"]) -> list["Executor"]:
    kinds = (
        [each for each in executors if each["state"] == "failed"],
        unhealthy,
        [each for each in executors if each["state"] == "pending" and each["attempts"]],
        [each for each in executors if each["state"] in ("starting", "running")],
    )
    return list({name_of(each): each for kind in kinds for each in kind[:_FEW]}.values())


def _indexes(executors: list["Executor"]) -> str:
    by_group = defaultdict(list)
    for executor in executors:
        by_group[executor["group"]].append(executor["index"])
    listed = []
    for group, indexes in by_group.items():
        spans = show_ranges(indexes).split(",")
        more = ",..." if spans[_MOST_RANGES:] else ""
        listed.append(f"{group}/{','.join(spans[:_MOST_RANGES])}{more}")
    return " ".join(listed)


def _remarks(run: "Status", shown: list["Executor"], unhealthy: list["Executor"]) -> Iterator[str]:
    for each in run.get("after", ()):
        so_far = f"its state is {each['result']}" if each["result"] else "it has yet to end"
        yield f"After: {each['application']} ({each['id']}), when {each['when']}; {so_far}"
    if unhealthy:
        yield f"Keeps crashing: {_indexes(unhealthy)}"
    left_out, unlisted = len(run["executors"]) - len(shown), run.get("unlisted", 0)
    if (left_out or unlisted) and "counts" in run:
        yield f"Executors: {show_counts(run)}"
    if (left_out or unlisted) and (
        failed := [each for each in run["executors"] if each["state"] == "failed"]
    ):
        yield f"Failed: {_indexes(failed)}"
    if left_out or unlisted:
        yield f"Not shown: {left_out + unlisted:,}; see --state and --all"


def detail(run: "Status", everything: bool) -> str:
    """Without `everything` it stays short, however many executors and attempts there are."""
    shown = run["executors"]
    unhealthy = [each for each in shown if each.get("unhealthy")]
    if len(shown) + run.get("unlisted", 0) > MOST_ROWS and not everything:
        shown = _worth_a_look(shown, unhealthy)
    has_pods = any(executor["workload"] for executor in shown)
    header = ["executor", *["pod"] * has_pods, "attempt", "state", "node", devices_header(shown)]
    header += ["ports", "address", "age", "elapsed", "exit", "reason"]
    rows = [row for executor in shown for row in _rows(executor, has_pods, everything)]
    elapsed = _elapsed(run)
    took = f" {'after' if run['ended'] else 'for'} {elapsed}" if elapsed else ""
    return "\n".join(
        [
            headline(run, took + ", but unhealthy" * bool(unhealthy)),
            *([table(header, rows)] if rows else []),
            *map(printable, _remarks(run, shown, unhealthy)),
        ]
    )
