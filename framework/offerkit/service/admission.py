"""Turning submissions into runs, which are on disk before the core hears of them."""

import secrets
from concurrent.futures import Future
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from offerkit.core.scheduler import Core
from offerkit.model import journal
from offerkit.model.applications import Application
from offerkit.model.errors import ConflictError, InputError, LimitError, OperationError, quote
from offerkit.model.requests import Request, Retry, Scale, Submit
from offerkit.model.run_ids import looks_like_run_id, new_run_id, with_run_id
from offerkit.model.runs import Run, new_run
from offerkit.service.binding import bind_again, bind_new
from offerkit.service.database import InDoubtError
from offerkit.service.inbox import Change, Rerun, Submission, refusal_for
from offerkit.service.store import RecordStore

Calls = list[tuple[Request, Future[Any]]]


class Receipt(NamedTuple):
    run: Run
    created: bool


class Admission:
    """Checks one batch of changes, and stores its new runs."""

    def __init__(self, core: Core, store: RecordStore, most_executors: int, now: float) -> None:
        self._core = core
        self._store = store
        self._most_executors = most_executors
        self._now = now
        self._new: dict[str, Run] = {}  # By name.
        self._retried: set[str] = set()  # By id.
        self._stored = cache(store.history.find)
        self._executors = core.view.executors

    def admit(self, changes: list[Change]) -> tuple[Calls, Calls]:
        """Stores the new runs. Returns their `Submit`s with the `Retry`s, and the other requests.

        The first must enter the step before anything else, so that the core finds what was checked
        here: a pod's application could take the name, or an awaited run could end. Refusals and
        repeats are answered at once.
        """
        receipts: list[tuple[Receipt, Future[Any]]] = []
        retries: Calls = []
        others: Calls = []
        for request, future in changes:
            try:
                if isinstance(request, Submission):
                    receipts.append((self._receipt(request), future))
                elif isinstance(request, Rerun):
                    retries.append((self._retry(request), future))
                elif isinstance(request, Scale):
                    others.append((replace(request, most_executors=self._most_executors), future))
                else:
                    others.append((request, future))
            except (InputError, OperationError) as refusal:
                future.set_exception(refusal)
        try:
            if self._new:
                runs = self._new.values()
                self._store.save([*runs, *map(journal.submitted, runs)], (), self._now)
        except OSError as error:
            for _, future in (*receipts, *retries):  # A retry may be bound to one of the new.
                future.set_exception(refusal_for(error, isinstance(error, InDoubtError)))
            return [], others
        for receipt, future in receipts:
            if not receipt.created:
                future.set_result(receipt)
        submits: Calls = [(Submit(run), future) for (run, created), future in receipts if created]
        return submits + retries, others

    def _find(self, text: str) -> Run | None:
        return self._new.get(text) or self._core.view.live_run(text) or self._stored(text)

    def _retry(self, rerun: Rerun) -> Retry:
        """Reads the run anew, since pruning and other retries happen on this thread alone."""
        run, executors = self._store.history.with_executors(rerun.run)
        name = quote(run.application.name)
        if run.sequence != rerun.run.sequence or run.id in self._retried:
            raise ConflictError(f"{name} has just been retried")
        if run.ended is None:
            raise ConflictError(f"{name} has not ended")
        awaits = bind_again(run, self._store.history)
        self._retried.add(run.id)
        return Retry(run, tuple(executors), awaits, self._most_executors, rerun.by)

    def _receipt(self, submission: Submission) -> Receipt:
        application, core = submission.application, self._core
        core.check(application)
        if existing := core.view.live_run(application.name) or self._new.get(application.name):
            if not _repeats(submission, existing):
                message = f"a different application named {quote(application.name)} is live"
                raise ConflictError(message, "name")
            return Receipt(existing, created=False)
        shadowed = looks_like_run_id(application.name) and self._stored(application.name)
        if shadowed and shadowed.id == application.name and shadowed.owner != submission.owner:
            raise ConflictError(f"{quote(application.name)} is the id of another's run", "name")
        run_id = new_run_id(application.name, secrets.token_hex)
        awaits = bind_new(application, self._find, self._store.history)
        sequence = core.next_sequence()
        run = new_run(run_id, application, sequence, self._now, submission.owner, awaits)
        run.fingerprint = submission.fingerprint
        if self._executors + run.size > self._most_executors:
            raise LimitError(self._most_executors)
        self._executors += run.size
        self._new[application.name] = run
        return Receipt(run, created=True)


def _repeats(submission: Submission, run: Run) -> bool:
    """A fingerprint lacks the soft rules. So does a run from before they were kept."""
    if (run.fingerprint, run.owner) != (submission.fingerprint, submission.owner):
        return False
    kept = _soft_rules(run.application)
    return not any(kept) or kept == _soft_rules(with_run_id(submission.application, run.id))


def _soft_rules(application: Application) -> list[tuple[object, ...]]:
    rules = (group.shape.rules for group in application.groups)
    return [(*each.pod_preferences, *each.soft_spread) for each in rules]
