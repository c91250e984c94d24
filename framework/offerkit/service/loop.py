"""The one thread that owns the core: take a batch, step, store, send."""

import logging
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import tenacity

from offerkit.backend import Backend
from offerkit.core.invariants import violations
from offerkit.core.scheduler import Core, Step
from offerkit.model.commands import TearDown
from offerkit.model.errors import InputError, OperationError
from offerkit.model.events import Connected, Disconnected, Event
from offerkit.model.runs import Run
from offerkit.model.server_settings import ServerSettings
from offerkit.service.admission import Admission
from offerkit.service.inbox import Change, Inbox, Look, StorageError
from offerkit.service.metrics import Metrics
from offerkit.service.store import RecordStore

log = logging.getLogger(__name__)

_LONGEST_SLEEP = 0.25
_STUCK_AFTER = 60.0
_PRUNE_EVERY = 60.0


class Loop:
    def __init__(
        self, core: Core, backend: Backend, store: RecordStore, settings: ServerSettings
    ) -> None:
        self.inbox = Inbox()
        self.metrics = Metrics()
        self.steps = 0
        self._core = core
        self._backend = backend
        self._store = store
        self.settings = settings
        self._admission = Admission(core, store, lambda: self.settings.max_executors)
        self._wake_at: float | None = None
        self._turned = time.monotonic()
        self._check_at = self._prune_at = 0.0
        self._checked_steps = 0
        self._violations: list[str] = []
        self._storage_error: OSError | None = None
        self._ready = self._stopping = self._torn_down = False

    def unhealthy(self) -> str | None:
        if time.monotonic() - self._turned > _STUCK_AFTER:
            return "the loop is not turning"
        return "an invariant does not hold; see the log" if self._violations else None

    def unready(self) -> str | None:
        if self._storage_error:
            return str(StorageError(self._storage_error))
        return None if self._ready else "not connected to the cluster, or not yet reconciled"

    def stop(self) -> None:
        """Takes no lock, so a signal handler may call it. The loop sees it when it next wakes."""
        self._stopping = True

    def run(self) -> None:
        """Returns after `stop`. A fatal backend error raises `OperationError`."""
        with suppress(tenacity.RetryError):
            while not self._stopping:
                wait = _LONGEST_SLEEP if self._wake_at is None else self._wake_at - time.time()
                events, changes, looks = self.inbox.take(min(wait, _LONGEST_SLEEP))
                self._turned, now = time.monotonic(), time.time()
                if events or changes or (self._wake_at is not None and self._wake_at <= now):
                    self._step(events, changes, now)
                self._serve(looks)
                self._keep_house()

    def _step(self, events: list[Event], changes: list[Change], now: float) -> None:
        self._follow_connection(events)
        requests = self._admission.admit(changes, now)
        with self.metrics.cycle.time():
            step = self._core.step([*events, *(request for request, _ in requests)], now)
        self.steps += 1
        futures = [future for _, future in requests]
        for attempt in self._until_stored():
            with attempt:
                self._save(step, futures)
        for reply, future in zip(step.replies, futures, strict=False):
            future.set_exception(reply) if isinstance(reply, InputError) else future.set_result(
                reply
            )
        if step.commands:
            self._backend.send(step.commands)
        self._ready = self._core.ready
        self._wake_at = min(filter(None, (step.wake_at, step.renew_at)), default=None)
        self._torn_down |= TearDown() in step.replies
        self._report(step)

    def _until_stored(self) -> tenacity.Retrying:
        """Nothing is sent, and no event is taken, until the step's records are on disk."""
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(OSError),
            wait=tenacity.wait_fixed(0.5),
            stop=lambda state: self._stopping,
            sleep=self._refuse_changes,
        )

    def _save(self, step: Step, futures: list[Future[Any]]) -> None:
        try:
            if step.records:
                self._store.save(step.records)
        except OSError as error:
            if self._storage_error is None:
                log.error("%s", StorageError(error))
            self._storage_error = error
            while futures:
                futures.pop().set_exception(StorageError(f"{error}; the request waits for that"))
            raise
        if self._storage_error:
            log.info("the state can be written again")
        self._storage_error = None

    def _refuse_changes(self, seconds: float) -> None:
        _, changes, looks = self.inbox.take(seconds, events=False)
        self._turned = time.monotonic()
        for _, future in changes:
            future.set_exception(StorageError(self._storage_error))
        self._serve(looks)

    def _serve(self, looks: list[Look]) -> None:
        for read, future in looks:
            try:
                future.set_result(read(self._core))
            except Exception as error:  # A read that fails must not stop scheduling.
                future.set_exception(error)

    def _report(self, step: Step) -> None:
        self.metrics.observe(step, self._core)
        for record in step.records:
            if isinstance(record, Run):
                log.info("application %s is %s", record.id, record.state)

    def _keep_house(self) -> None:
        now, settings = time.monotonic(), self.settings
        if now >= self._check_at and self.steps != self._checked_steps:
            self._check_at, self._checked_steps = now + settings.check_invariants_every, self.steps
            self._violations = violations(self._core.parts)
            for violation in self._violations[:20]:
                log.error("invariant: %s", violation)
        if now >= self._prune_at:
            more = False
            with suppress(OSError):  # The next step reports a full disk.
                more = self._store.prune(time.time() - settings.keep_finished, time.time())
            self._prune_at = now if more else now + min(_PRUNE_EVERY, settings.keep_finished)

    def _follow_connection(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Connected):
                log.info("connected to the cluster")
            elif isinstance(event, Disconnected):
                if event.fatal and not self._torn_down:
                    raise OperationError(event.reason)
                self._stopping |= event.fatal
                log.warning("disconnected from the cluster: %s", event.reason)
