"""A run's executors as its status lists them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple

from offerkit import responses
from offerkit.model.applications import Group
from offerkit.model.device_use import device_names
from offerkit.model.runs import ON_NODE, Attempt, Executor, ExecutorState, Run
from offerkit.model.shapes import gpu_of
from offerkit.service.health import is_unhealthy

_MOST_UNSTARTED = 1000  # That are listed of one group with `parallelism`.
_UNREACHABLE = "unreachable: its node is out of touch"


class Listing(NamedTuple):
    executors: list[Executor]
    counts: Counter[str]  # By group, without those that were scaled away.
    unlisted: int


def unrecorded_state(run: Run) -> ExecutorState:
    """The state of an executor that has no record."""
    return ExecutorState.PENDING if run.ended is None else ExecutorState.KILLED


def list_executors(
    run: Run, stored: list[Executor], states: Collection[ExecutorState] = ()
) -> Listing:
    """By group and index; with `states`, only those in one. `stored` are those with a record."""
    groups = {group.name: group for group in run.application.groups}
    if run.outside:  # Each pod has a record, until it is pruned.
        order = {group: place for place, group in enumerate(run.sizes)}
        listed = sorted(stored, key=lambda each: (order[each.group], each.index))
        counts = Counter(each.group for each in stored if not each.removed)
    else:
        records: dict[str, dict[int, Executor]] = defaultdict(dict)
        for each in stored:
            records[each.group][each.index] = each
        listed = [e for name, group in groups.items() for e in _listed(run, group, records[name])]
        counts = Counter(run.sizes) - Counter(each.group for each in stored if each.removed)
    if states:
        listed = [each for each in listed if each.state in states]
    return Listing(listed, counts, counts.total() - sum(not each.removed for each in listed))


def describe_executors(
    run: Run, executors: Iterable[Executor], now: float, healthy_after: float
) -> list[responses.Executor]:
    groups = {group.name: group for group in run.application.groups}
    return [
        _executor(e, e.workload.group if e.workload else groups[e.group], run, now, healthy_after)
        for e in executors
    ]


def _listed(run: Run, group: Group, records: dict[int, Executor]) -> list[Executor]:
    """One that was scaled away before it ever had a place has nothing to show."""
    passed = {index for index, each in records.items() if each.attempts or each.removed}
    unstarted = (index for index in range(run.sizes[group.name]) if index not in passed)
    indexes = [index for index, each in records.items() if each.attempts]
    indexes += islice(unstarted, _MOST_UNSTARTED if group.parallelism else None)
    state = unrecorded_state(run)
    return [records.get(n) or Executor(run.id, group.name, n, state) for n in sorted(indexes)]


def _executor(
    executor: Executor, group: Group, run: Run, now: float, healthy_after: float
) -> responses.Executor:
    pending = executor.state is ExecutorState.PENDING
    last = None if pending or not executor.attempts else executor.attempts[-1]
    not_before = max(executor.not_before or 0, run.not_before or 0)
    return {
        "group": executor.group,
        "index": executor.index,
        "state": executor.state,
        "unreachable": bool(last and last.unreachable),
        "unhealthy": is_unhealthy(run, executor, now, healthy_after),
        "node": last.node if last else None,
        "host": last.host if last else None,
        "address": _address(last) if last and executor.state in ON_NODE else None,
        "gpus": list(last.gpus) if last else [],
        "devices": list(device_names(last)) if last else [],
        "gpu": gpu_of(group.shape, last.grants) if last else 0,
        "ports": dict(last.ports) if last else {},
        "workload": executor.workload.name if executor.workload else None,
        "not_before": not_before if pending and not_before > now else None,
        "attempts": [_attempt(attempt) for attempt in executor.attempts],
    }


def _address(attempt: Attempt) -> str:
    if not attempt.ports:
        return attempt.host
    host = f"[{attempt.host}]" if ":" in attempt.host else attempt.host
    return f"{host}:{attempt.ports[0][1]}"


def _attempt(attempt: Attempt) -> responses.Attempt:
    reason = attempt.reason
    if attempt.state in ON_NODE:
        reason = f"stopping: {attempt.stop.reason}" if attempt.stop else reason
        reason = "; ".join(filter(None, [_UNREACHABLE * attempt.unreachable, reason])) or None
    return {
        "number": attempt.number,
        "node": attempt.node,
        "start": attempt.start,
        "running_since": attempt.running_since,
        "end": attempt.end,
        "state": attempt.state,
        "exit_code": attempt.exit_code,
        "reason": reason,
        "backend_id": attempt.backend_id,
    }
