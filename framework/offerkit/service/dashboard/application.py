"""The page of one run."""

import re
from collections.abc import Iterable
from typing import Any

from offerkit import responses
from offerkit.core.scheduler import LineView
from offerkit.files.writing import topology_document
from offerkit.model.applications import Group
from offerkit.model.durations import show_bound, time_since
from offerkit.model.phrases import say_use, show_backoff, show_devices
from offerkit.model.runs import ON_NODE, Executor, ExecutorState
from offerkit.service.access import User
from offerkit.service.dashboard.paging import Window
from offerkit.service.dashboard.runs import run_row
from offerkit.service.executors import describe_executors, list_executors
from offerkit.service.health import is_unhealthy
from offerkit.service.status import Statuses

Data = dict[str, Any]

LOG_LINES = 500
_LOG_BYTES = 200_000
_LAST_ATTEMPTS = 5
_URGENCY = {
    **dict.fromkeys((ExecutorState.FAILED, ExecutorState.LOST), 1),
    **dict.fromkeys(ON_NODE, 2),
    ExecutorState.PENDING: 3,
}
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def application_page(
    statuses: Statuses,
    line: LineView,
    user: User | None,
    now: float,
    *,
    name: str,
    state: ExecutorState | None,
    only: str | None,
    page: int,
) -> Data:
    """Executors in trouble come first. With `only`, it has that executor, and all its attempts."""
    run, brief, stored = statuses.with_executors(name, None, now)
    listed, counts, unlisted = list_executors(run, stored, [state] if state else ())
    healthy_after = statuses.healthy_after()

    def urgency(each: Executor) -> int:
        away = each.attempts and each.attempts[-1].unreachable
        if away or is_unhealthy(run, each, now, healthy_after):
            return 0
        return _URGENCY.get(each.state, 4)

    if only is not None:
        listed = [each for each in listed if f"{each.group}/{each.index}" == only]
    window = Window.at(page, len(listed))
    shown = describe_executors(run, sorted(listed, key=urgency)[window.rows], now, healthy_after)
    return run_row(run, brief, line, now) | {
        "started": brief["started"],
        "ended": run.ended,
        "labels": brief["labels"],
        "states": brief["counts"],
        "topology": topology_document(run.application),
        "groups": [_group(each, counts[each.name]) for each in run.application.groups],
        "executors": [_executor(each, now, only is not None) for each in shown],
        "paging": window.document(),
        "unlisted": _unlisted(brief, state, len(listed)) if unlisted and not only else 0,
        "may_read_logs": user is not None and user.owns(run),
    }


def _unlisted(brief: responses.Brief, state: ExecutorState | None, listed: int) -> int:
    counts = brief["counts"]
    return max((counts.get(state, 0) if state else sum(counts.values())) - listed, 0)


def _group(group: Group, count: int) -> Data:
    terms = [
        group.min and f"a gang of at least {group.min:,}",
        group.parallelism and f"{group.parallelism:,} at once",
        group.is_service and "a service",
        group.max_runtime and f"for at most {show_bound(group.max_runtime)}",
    ]
    return {
        "name": group.name,
        "count": count,
        "each": say_use(dict(group.shape.resources)),
        "terms": ", ".join(str(term) for term in terms if term),
    }


def _executor(executor: responses.Executor, now: float, everything: bool) -> Data:
    attempts = executor["attempts"]
    shown = attempts if everything else attempts[-_LAST_ATTEMPTS:]
    rows = [
        {key: value for key, value in attempt.items() if key != "backend_id"}
        | {
            "age": time_since(attempt["start"], now),
            "elapsed": time_since(attempt["start"], attempt["end"] or now),
        }
        for attempt in reversed(shown)
    ]
    if executor["node"] is not None:
        state = "unreachable" if executor["unreachable"] else rows[0]["state"]
        address = executor["address"] if executor["ports"] else None
        rows[0] |= {"state": state, "devices": show_devices(executor), "address": address}
    else:
        rows.insert(0, {"state": executor["state"], "reason": show_backoff(executor, now)})
    return {
        "group": executor["group"],
        "index": executor["index"],
        "pod": executor["workload"],
        "unhealthy": executor["unhealthy"],
        "earlier": len(attempts) - len(shown),
        "attempts": rows,
    }


def end_of_log(chunks: Iterable[bytes]) -> str:
    """As a terminal would show it, without colours."""
    kept = b""
    for chunk in chunks:
        kept = (kept + chunk)[-_LOG_BYTES:]
    lines = _COLOURS.sub("", kept.decode(errors="replace")).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
