"""Having an ended run go on, with the executors that did not finish."""

from collections import Counter

from msgspec.structs import replace

from offerkit.core.lifecycle.runs import Runs
from offerkit.core.lifecycle.transitions import FINISHED, PENDING, move
from offerkit.core.state.cluster import ClusterState
from offerkit.model.applications import OnFailure
from offerkit.model.errors import ConflictError, InputError, LimitError, quote
from offerkit.model.pipelines import why_broken
from offerkit.model.requests import Retry
from offerkit.model.runs import Executor, Run, RunState


def rerun(request: Retry, runs: Runs, cluster: ClusterState) -> Run:
    """Leaves the request's records as they are, since a step may be thrown away."""
    old = request.run
    _check(request, runs)
    record = Run(old.id, old.application, old.sequence, old.submitted, dict(old.sizes), old.owner)
    record.fingerprint, record.awaits = old.fingerprint, request.awaits
    if cause := why_broken(record):
        raise ConflictError(f"{cause}; retry that first")
    record.sequence, record.eligible = runs.next_sequence(), cluster.clock.now
    whole, executors = _needed_whole(request), [replace(each) for each in request.executors]
    for executor in executors:
        if not executor.removed and (executor.state is not FINISHED or executor.group in whole):
            _renew(executor)
            cluster.outbox.record(executor)
    cluster.blames.forget(record.id)
    runs.add(record, executors)
    cluster.outbox.record(record)
    return record


def _check(request: Retry, runs: Runs) -> None:
    old, name = request.run, quote(request.run.application.name)
    if old.outside:
        raise InputError("this application makes its own executors, so it cannot be retried here")
    if live := runs.by_name.get(old.application.name):
        own = live.record.id == old.id
        raise ConflictError(f"{name} has not ended" if own else f"a newer run of {name} is live")
    if old.id in runs.by_id:
        raise ConflictError(f"some executors of {name} are still stopping; try again soon")
    if old.state is RunState.FINISHED:
        raise InputError(f"{name} has finished, so there is nothing to run again")
    most, size = request.most_executors, old.size - sum(e.removed for e in request.executors)
    if most is not None and runs.executors + size > most:
        raise LimitError(most)


def _needed_whole(request: Retry) -> set[str]:
    """The groups whose finished executors run again too, since the others need them."""
    application = request.run.application
    groups = application.groups
    alone = application.on_failure is OnFailure.CONTINUE
    whole = {group.name for group in groups if group.min and not alone}
    # With its leaders all finished, the run would end as soon as it began.
    over = Counter(e.group for e in request.executors if e.removed or e.state is FINISHED)
    leaders = {group.name for group in groups if group.leader}
    return whole | leaders if all(over[n] == request.run.sizes[n] for n in leaders) else whole


def _renew(executor: Executor) -> None:
    if executor.state is not PENDING:
        move(executor, PENDING)
    executor.failures, executor.false_starts, executor.not_before = 0, 0, None
