"""Changing the number of executors in a group of a live run."""

from offerkit.core.asks import Ask
from offerkit.core.journal import Journal
from offerkit.core.runs import Runs
from offerkit.model.applications import MAX_EXECUTORS
from offerkit.model.errors import InputError, NotFoundError, quote, suggest
from offerkit.model.requests import Scale
from offerkit.model.runs import ON_NODE, Executor, ExecutorState, Run


def scale(request: Scale, runs: Runs, journal: Journal) -> Run:
    run = runs.find(request.application, request.run)
    if run.record.outside:
        raise InputError("this application makes its own executors, so it cannot be scaled here")
    ask = run.asks.get(request.group)
    if ask is None:
        message = f"no group is named {quote(request.group)}{suggest(request.group, run.asks)}"
        raise NotFoundError(message, "group")
    _check(request, ask)
    removed = _to_remove(request, ask)
    running = sum(executor.state in ON_NODE for executor in removed)
    if run.gang and not run.gang.needs() and ask.up + ask.finished - running < ask.group.min:
        raise InputError(
            f"that would leave fewer than the min of {ask.group.min} running", "remove"
        )
    for executor in removed:
        executor.removed = True
        ask.finished -= executor.state is ExecutorState.FINISHED
        journal.record(executor)
    ask.count -= len(removed)
    runs.withdraw(ask, removed, "scaled down")
    known = len(ask.executors)
    runs.queue(ask, _add(ask, request, journal))
    runs.executors += len(ask.executors) - known
    runs.mix.add(ask.group.shape, len(ask.executors) - known)
    journal.record(run.record)
    runs.finish_if_done(run)
    return run.record


def _check(request: Scale, ask: Ask) -> None:
    if request.count < ask.group.min:
        raise InputError(f"{request.count} is below the group's min of {ask.group.min}", "count")
    others = sum(other.count for other in ask.run.asks.values() if other is not ask)
    if request.count + others > MAX_EXECUTORS:
        raise InputError(f"an application has at most {MAX_EXECUTORS:,} executors", "count")
    for index in request.remove:
        if not 0 <= index < len(ask.executors) or ask.executors[index].removed:
            raise InputError(f"the group has no executor {index} to remove", "remove")


def _to_remove(request: Scale, ask: Ask) -> list[Executor]:
    """The named executors, then the pending ones, then the highest indexes."""
    named = set(request.remove)
    kept = [executor for executor in ask.executors if not executor.removed]
    kept.sort(key=lambda e: (e.index not in named, e.state is not ExecutorState.PENDING, -e.index))
    return kept[: max(len(kept) - request.count, len(named))]


def _add(ask: Ask, request: Scale, journal: Journal) -> list[Executor]:
    """Fills the gaps first, so that indexes stay below the count. Returns those to queue."""
    wanted, record = request.count - ask.count, ask.run.record
    named = set(request.remove)
    gaps = [e for e in ask.executors if e.removed and e.index not in named][:wanted]
    first = len(ask.executors)
    new = [Executor(record.id, ask.group.name, first + n) for n in range(wanted - len(gaps))]
    ask.executors += new
    ask.count = request.count
    record.sizes[ask.group.name] = len(ask.executors)
    for executor in gaps:
        executor.removed, executor.failures, executor.not_before = False, 0, None
        # One that is still being stopped is queued when its attempt ends.
        if executor.state not in ON_NODE:
            executor.state = ExecutorState.PENDING
        journal.record(executor)
    return [executor for executor in gaps + new if executor.state is ExecutorState.PENDING]
