"""Turning submissions into runs, which are on disk before the core hears of them."""

import secrets
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from offerkit.core.scheduler import Core
from offerkit.model.errors import ConflictError, InputError, quote
from offerkit.model.requests import Request, Submit
from offerkit.model.runs import Run, new_run
from offerkit.service.inbox import BusyError, Change, StorageError, Submission
from offerkit.service.store import RecordStore


class Receipt(NamedTuple):
    run: Run
    created: bool


class Admission:
    def __init__(self, core: Core, store: RecordStore, max_executors: Callable[[], int]) -> None:
        self._core = core
        self._store = store
        self._max_executors = max_executors

    def admit(self, changes: list[Change], now: float) -> list[tuple[Request, Future[Any]]]:
        """Answers the submissions, and returns the requests for the core."""
        new: dict[str, Run] = {}
        receipts: list[tuple[Receipt, Future[Any]]] = []
        others: list[tuple[Request, Future[Any]]] = []
        for request, future in changes:
            if not isinstance(request, Submission):
                others.append((request, future))
                continue
            try:
                receipts.append((self._receipt(request, new, now), future))
            except (InputError, BusyError) as refusal:
                future.set_exception(refusal)
        try:
            if new:
                self._store.save(new.values())
        except OSError as error:
            for _, future in receipts:
                future.set_exception(StorageError(error))
            return others
        for receipt, future in receipts:
            future.set_result(receipt)
        return [(Submit(run), Future()) for run in new.values()] + others

    def _receipt(self, submission: Submission, new: dict[str, Run], now: float) -> Receipt:
        application, runs = submission.application, self._core.parts.runs
        self._core.check(application)
        live = runs.by_name.get(application.name)
        if existing := live.record if live else new.get(application.name):
            if (existing.fingerprint, existing.owner) != (submission.fingerprint, submission.owner):
                message = f"a different application named {quote(application.name)} is live"
                raise ConflictError(message, "name")
            return Receipt(existing, created=False)
        # Short enough to be a label's value, with or without a suffix.
        run_id = f"{application.name[:40]}-{secrets.token_hex(5)}"
        run = new_run(run_id, application, runs.next_sequence(), now, submission.owner)
        run.fingerprint = submission.fingerprint
        if runs.executors + sum(r.size for r in (*new.values(), run)) > (
            most := self._max_executors()
        ):
            raise BusyError(f"the server is at its limit of {most:,} live executors")
        new[application.name] = run
        return Receipt(run, created=True)
