"""The one thread that owns the core: take a batch, step, store, send."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from offerkit.backend import Backend
from offerkit.clock import SteadyClock
from offerkit.core.scheduler import Step
from offerkit.model.commands import TearDown
from offerkit.model.errors import InputError, OperationError, printable
from offerkit.model.events import Connected, Disconnected, Event
from offerkit.model.requests import Submit
from offerkit.model.runs import Run
from offerkit.model.server_settings import ServerSettings
from offerkit.service.admission import Admission, Calls, Receipt
from offerkit.service.database import InDoubtError
from offerkit.service.inbox import BusyError, Change, Inbox, Look, StorageError, refusal_for
from offerkit.service.metrics import Metrics
from offerkit.service.store import RecordStore
from offerkit.service.supervisor import Supervisor

log = logging.getLogger(__name__)

_LONGEST_SLEEP = 0.1  # So long a handover may wait for the loop.
_STUCK_AFTER = 60.0
_FIRST_CHECK_AFTER = 10.0  # Not in the midst of a takeover.
_PRUNE_EVERY = 60.0
_PROBE_EVERY = 2.0
_STORE_AGAIN_AFTER = 0.5


class Loop:
    """Runs the steps, and between them the reads, the invariants and the pruning."""

    def __init__(
        self,
        supervisor: Supervisor,
        backend: Backend,
        store: RecordStore,
        settings: ServerSettings,
        clock: SteadyClock,
        leads: Callable[[], bool] = lambda: True,
    ) -> None:
        self.inbox = Inbox()
        self.metrics = Metrics(lambda: supervisor.failures)
        self.steps = 0
        self.settings = settings
        self.clock = clock
        self.leads = leads
        self.torn_down = False
        self.ready = False  # Connected to the cluster, and reconciled.
        self.lost: tuple[float, str] | None = None  # Since when it is disconnected, and why.
        self._supervisor = supervisor
        self._backend = backend
        self._store = store
        self._wake_at: float | None = None
        self._turned = time.monotonic()
        self._check_at = self._turned + min(settings.check_invariants_every, _FIRST_CHECK_AFTER)
        self._prune_at = self._probe_at = 0.0
        self._checked_steps = 0
        self._sound = True
        self._stopping = False

    def stuck(self) -> bool:
        return time.monotonic() - self._turned > _STUCK_AFTER

    def store_trouble(self) -> OSError | None:
        return self._store.trouble

    def unhealthy(self) -> str | None:
        if self.stuck():
            return "the loop is not turning"
        return None if self._sound else "an invariant does not hold; see the log"

    def unready(self) -> str | None:
        if trouble := self._store.trouble:
            return str(StorageError(trouble))
        return None if self.ready else "not connected to the cluster, or not yet reconciled"

    def stop(self) -> None:
        """Has `run` return when it next wakes. It takes no lock, so signal handlers may use it."""
        self._stopping = True

    def run(self) -> None:
        """Serves until `stop` or the term's end. A fatal backend error raises `OperationError`."""
        while not self._stopping and self.leads():
            wait = _LONGEST_SLEEP if self._wake_at is None else self._wake_at - self.clock.now()
            events, changes, looks = self.inbox.take(min(wait, _LONGEST_SLEEP))
            self._turned, now = time.monotonic(), self.clock.now()
            try:
                if events or changes or (self._wake_at is not None and self._wake_at <= now):
                    self._step(events, changes, now)
            except Exception:
                _abandon(changes, looks)
                raise
            self._serve(looks)
            self._keep_house()

    def _step(self, events: list[Event], changes: list[Change], now: float) -> None:
        self._follow_connection(events, now)
        admission = Admission(self._supervisor.core, self._store, self.settings.max_executors, now)
        first, last = admission.admit(changes)
        inputs = [*(request for request, _ in first), *events, *(request for request, _ in last)]
        with self.metrics.cycle.time():
            step = self._supervisor.step(inputs, now)
        self.steps += 1
        calls = first + last
        if not self._store_step(step, calls, now):
            return
        for reply, (request, future) in zip(step.replies, calls, strict=False):
            if isinstance(reply, InputError):
                future.set_exception(reply)
            else:
                future.set_result(Receipt(request.run, True) if type(request) is Submit else reply)
        if step.commands and self.leads():
            self._backend.send(step.commands)
        self.ready = self._supervisor.core.view.ready
        self._wake_at = min(filter(None, (step.wake_at, step.renew_at)), default=None)
        self.torn_down |= TearDown() in step.replies
        self._report(step)

    def _store_step(self, step: Step, calls: Calls, now: float) -> bool:
        """Stores a step however long that takes, and meanwhile takes no event and sends nothing.

        Callers that would have to wait are answered, and taken out of `calls`. Returns `False` if
        the loop ends first.
        """
        while step.records or step.notes:
            try:
                self._store.save(step.records, step.notes, now)
                break
            except OSError as error:
                while calls:
                    calls.pop()[1].set_exception(refusal_for(error, taken=True))
                if self._stopping or not self.leads():
                    return False
                _, changes, looks = self.inbox.take(_STORE_AGAIN_AFTER, events=False)
                self._turned = time.monotonic()
                for _, future in changes:
                    future.set_exception(refusal_for(error, taken=False))
                self._serve(looks)
        return True

    def _serve(self, looks: list[Look]) -> None:
        for read, future in looks:
            try:
                future.set_result(read(self._supervisor.core.view))
            except Exception as error:  # A read that fails must not stop scheduling.
                future.set_exception(error)

    def _report(self, step: Step) -> None:
        self.metrics.observe(step)
        for record in step.records:
            if isinstance(record, Run):
                log.info("application %s is %s", printable(record.id), record.state)

    def _keep_house(self) -> None:
        moment, settings = time.monotonic(), self.settings
        if moment >= self._check_at and self.steps != self._checked_steps:
            self._check_at = moment + settings.check_invariants_every
            self._checked_steps, self._sound = self.steps, self._check_invariants()
        # The store keeps its own failures, which `unready` reports.
        if moment >= self._probe_at:
            self._probe_at = moment + _PROBE_EVERY
            with suppress(OSError):
                self._store.probe(self.clock.now())
        if moment >= self._prune_at:
            more, now = False, self.clock.now()
            with suppress(OSError, OperationError):
                more = self._store.prune(now - settings.keep_finished, now)
                more |= self._store.trim(settings.max_events, settings.max_usage_rows)
            self._prune_at = moment if more else moment + min(_PRUNE_EVERY, settings.keep_finished)

    def _check_invariants(self) -> bool:
        try:
            violations = self._supervisor.core.view.violations()
        except Exception:
            log.exception("invariant: the check itself failed")
            return False
        for violation in violations[:20]:
            log.error("invariant: %s", violation)
        return not violations

    def _follow_connection(self, events: list[Event], now: float) -> None:
        for event in events:
            if isinstance(event, Connected):
                self.lost = None
                log.info("connected to the cluster")
            elif isinstance(event, Disconnected):
                if event.fatal and not self.torn_down:
                    raise OperationError(event.reason)
                self._stopping |= event.fatal
                self.lost = (self.lost[0] if self.lost else now, event.reason)
                log.warning("disconnected from the cluster: %s", event.reason)


def _abandon(changes: list[Change], looks: list[Look]) -> None:
    """Answers the callers of a step that has ended the loop."""
    for _, future in changes:
        if not future.done():
            future.set_exception(InDoubtError("the server stopped leading during the request"))
    for _, future in looks:
        future.set_exception(BusyError("the server no longer leads"))
