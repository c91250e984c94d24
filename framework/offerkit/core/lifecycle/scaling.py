"""Changing the number of executors in a group of a live run."""

from offerkit.core.lifecycle.results import count_end
from offerkit.core.lifecycle.runs import Runs
from offerkit.core.lifecycle.transitions import PENDING, move
from offerkit.core.state.asks import Ask
from offerkit.core.state.cluster import ClusterState
from offerkit.model.applications import MAX_EXECUTORS, MAX_INDEXES, OnFailure
from offerkit.model.errors import InputError, LimitError, NotFoundError, quote, suggest
from offerkit.model.requests import Scale
from offerkit.model.runs import ON_NODE, Executor, ExecutorState, Run


def scale(request: Scale, runs: Runs, cluster: ClusterState) -> Run:
    run = runs.find(request.application, request.run)
    if run.record.outside:
        raise InputError("this application makes its own executors, so it cannot be scaled here")
    ask = run.asks.get(request.group)
    if ask is None:
        message = f"no group is named {quote(request.group)}{suggest(request.group, run.asks)}"
        raise NotFoundError(message, "group")
    _check(request, ask)
    more, most = request.count - ask.count, request.most_executors
    if more > 0 and most is not None and runs.executors + more > most:
        raise LimitError(most)
    removed = _to_remove(request, ask)
    if _keeps_results(ask) and any(map(_is_done, removed[len(set(request.remove)) :])):
        message = f"the count includes the {ask.done:,} that are done; `kill` stops all the rest"
        raise InputError(message, "count")
    running = sum(executor.state in ON_NODE for executor in removed)
    if run.gang and not run.gang.is_forming() and ask.active + ask.done - running < ask.group.min:
        raise InputError(
            f"that would leave fewer than the min of {ask.group.min} running", "remove"
        )
    for executor in removed:
        executor.removed = True
        count_end(ask, executor, -1)
        cluster.outbox.record(executor)
    runs.resize(ask, ask.count - len(removed))
    runs.withdraw(ask, removed, "scaled down")
    known = _size(ask)
    added = _add(ask, request, cluster)
    runs.resize(ask, request.count, new=_size(ask) - known)
    runs.enqueue(ask, added)
    cluster.outbox.record(run.record)
    runs.finish_if_done(run)
    return run.record


def _size(ask: Ask) -> int:
    """The indexes in use, with those of removed executors."""
    return ask.run.record.sizes[ask.group.name]


def _keeps_results(ask: Ask) -> bool:
    """Whether it is a sweep, whose result must cover each trial that has run."""
    continues = ask.run.record.application.on_failure is OnFailure.CONTINUE
    return continues or ask.group.parallelism is not None


def _is_done(executor: Executor) -> bool:
    return executor.state in (ExecutorState.FINISHED, ExecutorState.FAILED)


def _check(request: Scale, ask: Ask) -> None:
    if request.count < ask.group.min:
        raise InputError(f"{request.count} is below the group's min of {ask.group.min}", "count")
    others = sum(other.count for other in ask.run.asks.values() if other is not ask)
    if request.count + others > MAX_EXECUTORS:
        raise InputError(f"an application has at most {MAX_EXECUTORS:,} executors", "count")
    new = request.count + len(set(request.remove)) - _size(ask)
    if new > 0 and ask.run.record.size + new > MAX_INDEXES:
        message = f"an application has at most {MAX_INDEXES:,} indexes, with its removed executors"
        raise InputError(message, "count")
    for index in request.remove:
        if not 0 <= index < _size(ask) or ask.executors[index].removed:
            raise InputError(f"the group has no executor {index} to remove", "remove")


def _to_remove(request: Scale, ask: Ask) -> list[Executor]:
    """The named executors, then the pending ones, then the highest; a sweep's done ones last."""
    named = set(request.remove)
    if request.count >= ask.count and not named:
        return []
    kept = [each for index in range(_size(ask)) if not (each := ask.executors[index]).removed]
    last = _keeps_results(ask)
    kept.sort(
        key=lambda e: (e.index not in named, e.state is not PENDING, last and _is_done(e), -e.index)
    )
    return kept[: max(len(kept) - request.count, len(named))]


def _add(ask: Ask, request: Scale, cluster: ClusterState) -> list[Executor]:
    """Fills the gaps first, so that indexes stay below the count. Returns those to queue."""
    wanted, record = request.count - ask.count, ask.run.record
    named = set(request.remove)
    free = sorted(index for index, e in ask.executors.items() if e.removed and index not in named)
    gaps, first = [ask.executors[index] for index in free[:wanted]], _size(ask)
    indexes, now = range(first, first + wanted - len(gaps)), cluster.clock.now
    new = [Executor(record.id, ask.group.name, index, added=now) for index in indexes]
    ask.executors.update((executor.index, executor) for executor in new)
    record.sizes[ask.group.name] = first + len(new)
    for executor in gaps:
        executor.removed, executor.failures, executor.not_before = False, 0, None
        executor.added = now
        # One that is still being stopped is queued when its attempt ends.
        if executor.state not in ON_NODE:
            move(executor, PENDING)
        cluster.outbox.record(executor)
    return [executor for executor in gaps + new if executor.state is PENDING]
