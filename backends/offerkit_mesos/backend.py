"""The Mesos backend: a thread each to listen, to translate commands, to call and to poll agents."""

import logging
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import tenacity
from msgspec.structs import replace

from offerkit.backend import (
    Backend,
    Bounds,
    Emit,
    LeaseLeft,
    Logs,
    Store,
    each_group,
    instance_id,
    start_thread,
)
from offerkit.model.applications import Application
from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import Command
from offerkit.model.errors import InputError, NotFoundError, OperationError, quote
from offerkit.model.runs import Attempt
from offerkit_mesos import tasks
from offerkit_mesos.masters import Masters, MesosError, Operator, Raw, read_credentials
from offerkit_mesos.sandbox import open_files, read_logs
from offerkit_mesos.settings import MesosSettings
from offerkit_mesos.subscription import Request, Subscription
from offerkit_mesos.translator import Translator
from offerkit_mesos.troubles import Troubles
from offerkit_mesos.users import default_user

log = logging.getLogger(__name__)

_FRAMEWORK = "framework id"
_RIVAL_WITHIN = 10.0  # Displaced twice within so many seconds, it has a rival that means to stay.
_CAPABILITIES = ("GPU_RESOURCES", "MULTI_ROLE", "PARTITION_AWARE", "RESERVATION_REFINEMENT")


class MesosBackend(Backend):
    capabilities = Capabilities(exclusive_offers=True, teardown=True, tells_finishes=True)

    def __init__(self, settings: MesosSettings) -> None:
        self._settings = settings
        self._masters = Masters(settings.master)
        self._credentials = read_credentials(settings)
        self._operator = Operator(self._credentials)
        self._inbox: queue.SimpleQueue[Sequence[Command] | None] = queue.SimpleQueue()
        self._calls = queue.SimpleQueue[tuple[Subscription, Request, Raw | None] | None]()
        self._lock = threading.RLock()
        self._stopping = threading.Event()
        self._subscription: Subscription | None = None
        self._subscribed = False
        self._trouble = ""
        self._troubles = Troubles()
        self._threads: list[threading.Thread] = []
        self._lease_left: LeaseLeft | None = None
        self._displaced_at: float | None = None
        self._asked_at: float | None = None  # Of the first question since the master's last word.

    def stand_by(self, lease_left: LeaseLeft) -> None:
        """Nothing can be warm, as only the one subscriber hears of offers and tasks."""
        self._lease_left = lease_left

    def _must_lead(self) -> None:
        """A call that is late all the same is refused by the master, once another subscribes."""
        if self._lease_left and not self._lease_left():
            raise MesosError("this server no longer leads")

    def silent_for(self) -> float:
        return 0.0 if (asked_at := self._asked_at) is None else time.monotonic() - asked_at

    def start(self, emit: Emit, store: Store) -> None:
        self._emit, self._store = emit, store
        self._framework_id = store.read().get(_FRAMEWORK)
        self._translator = Translator(self._settings, instance_id(store))
        self._threads = [start_thread(body, self._fail) for body in (self._listen, self._call)]
        start_thread(self._translate, self._fail)
        start_thread(self._poll, self._fail)

    def send(self, commands: Sequence[Command]) -> None:
        self._inbox.put(commands)

    def stop(self) -> None:
        if not self._threads:
            return
        self._inbox.put(None)
        self._threads[1].join(5)
        self._halt()
        self._threads[0].join(5)

    def _halt(self) -> None:
        self._stopping.set()
        if self._subscription:
            self._subscription.end("stopping")

    def _fail(self, reason: str) -> None:
        with self._translating() as translator:
            translator.disconnect(reason, fatal=True)
        self._halt()

    @contextmanager
    def _translating(self) -> Iterator[Translator]:
        with self._lock:
            yield self._translator
            if (events := self._translator.take_events()) and not self._stopping.is_set():
                self._emit(events)

    def _framework_info(self) -> Raw:
        settings = self._settings
        info = {
            "name": settings.name,
            "user": default_user(settings),
            "roles": settings.roles,
            "capabilities": [{"type": name} for name in _CAPABILITIES],
            "checkpoint": True,
            "failover_timeout": settings.failover_timeout,
            "principal": settings.principal,
            "id": self._framework_id and {"value": self._framework_id},
        }
        return {key: value for key, value in info.items() if value}

    def _listen(self) -> None:
        def pause(seconds: float) -> None:
            self._stopping.wait(seconds)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(MesosError),
            wait=tenacity.wait_random_exponential(0.2, max=5),
            stop=tenacity.stop_when_event_set(self._stopping),
            sleep=pause,
        )
        with suppress(tenacity.RetryError):
            while not self._stopping.is_set():
                retrying(self._subscribe)
                pause(0.1)

    def _subscribe(self) -> None:
        """Returns when a subscription that worked is lost, so that the backoff starts afresh."""
        try:
            subscription = Subscription(
                self._framework_info(), self._masters.next(), self._credentials
            )
            self._subscription = subscription
            self._must_lead()
            try:
                subscription.run(self._on_events, self._settings.silence_timeout)
            finally:
                self._masters.redirect = subscription.redirect
        except MesosError as error:
            with self._translating() as translator:
                worked, self._subscribed = self._subscribed, False
                translator.void_offers()
                if worked or not self._trouble:
                    self._trouble = str(error)
                    translator.disconnect(self._trouble)
            if not worked:
                raise

    def _on_events(self, events: list[Raw]) -> None:
        self._asked_at = None
        with self._translating() as translator:
            for event in events:
                if event["type"] == "SUBSCRIBED":
                    translator.agents.see_master(event["subscribed"].get("master_info", {}))
                    self._on_subscribed(event["subscribed"]["framework_id"]["value"])
                elif event["type"] == "ERROR":
                    self._on_error(event["error"]["message"])
                else:
                    translator.on_event(event)
            if translator.calls:
                self._inbox.put(())

    def _on_subscribed(self, framework_id: str) -> None:
        assert self._subscription is not None
        self._framework_id = self._subscription.framework_id = framework_id
        try:
            # Before any launch: without it, a restart would leave the tasks to nobody.
            self._store.write({_FRAMEWORK: framework_id})
        except OSError as error:
            raise MesosError(f"cannot store the framework id: {error}") from None
        self._read_agents(self._subscription.address)
        self._subscribed = True
        self._translator.connect()

    def _on_error(self, message: str) -> None:
        if "has been removed" in message:
            self._store.write({_FRAMEWORK: None})
            message += "; its tasks are gone, and the next start registers a new framework"
        elif "failed over" in message:
            message += "; another scheduler has subscribed with this framework id"
            earlier, self._displaced_at = self._displaced_at, time.monotonic()
            # A leader that froze as it subscribed does so once more when it wakes, and gives up.
            if self._lease_left and (not earlier or self._displaced_at > earlier + _RIVAL_WITHIN):
                raise MesosError(f"the Mesos master says: {message}")
        raise OperationError(f"the Mesos master says: {message}")

    def _ask(self, master: str, kind: str) -> Raw:
        self._asked_at = self._asked_at or time.monotonic()
        try:
            answer = self._operator.call(master, kind)
        except MesosError as error:
            if error.status:  # A refusal is an answer too.
                self._asked_at = None
            raise
        self._asked_at = None
        return answer

    def _read_agents(self, master: str) -> None:
        # Either may be forbidden, and offers then stand in for it.
        with self._troubles.reading("the list of agents"):
            answer = self._ask(master, "GET_AGENTS")
            with self._lock:
                self._translator.agents.see_list(answer, self._translator.nodes_in_use())
            with self._troubles.reading("the maintenance schedule"):
                answer = self._ask(master, "GET_MAINTENANCE_SCHEDULE")
                with self._lock:
                    self._translator.agents.see_schedule(answer)

    def _poll(self) -> None:
        settings = self._settings
        reconcile_at = time.monotonic() + settings.reconcile_every
        while not self._stopping.wait(min(settings.agents_every, settings.reconcile_every)):
            if self._subscription and self._subscribed:
                self._read_agents(self._subscription.address)
                with self._translating() as translator:
                    translator.reconcile_returned()
                    if time.monotonic() >= reconcile_at:
                        reconcile_at = time.monotonic() + settings.reconcile_every
                        translator.reconcile(list(translator.live))
                    if translator.calls:
                        self._inbox.put(())

    def _translate(self) -> None:
        """Hands on each command's calls at once, and makes the next while the master works."""
        while (commands := self._inbox.get()) is not None:
            for command in commands:
                with self._translating() as translator:
                    translator.on_command(command)
                self._hand_on_calls()
            self._hand_on_calls()
        self._calls.put(None)

    def _hand_on_calls(self) -> None:
        with self._lock:
            calls, self._translator.calls = self._translator.calls, []
            subscription = self._subscription if self._subscribed else None
        # Calls that are dropped are made good by reconciling at the next subscription.
        if subscription:
            for kind, body in calls:
                self._calls.put((subscription, subscription.request(kind, body), body))

    def _call(self) -> None:
        """One thread makes all calls, so a revive never overtakes an earlier decline."""
        failed = None
        for subscription, request, body in iter(self._calls.get, None):
            if subscription is not failed and not self._make_call(subscription, request, body):
                failed = subscription

    def _make_call(self, subscription: Subscription, request: Request, body: Raw | None) -> bool:
        kind = request.kind
        try:
            self._must_lead()
            subscription.call(request)
        except MesosError as error:
            if not (error.status == 400 and kind == "ACCEPT" and body):
                subscription.end(str(error))
                return False
            with self._translating() as translator:
                translator.accept_refused(body, str(error))
            self._inbox.put(())
        if kind == "TEARDOWN":
            self._store.write({_FRAMEWORK: None})
            raise OperationError("the framework was torn down")
        return True

    def prepare(self, application: Application, bounds: Bounds) -> Application:
        if bounds.role and bounds.role not in ("*", *self._settings.roles):
            raise InputError(
                f"the role {quote(bounds.role)} of queue {application.queue} is not in "
                "mesos.roles; add it there and restart the server",
                "queue",
            )
        groups = each_group(application, lambda group: tasks.prepare(group, self._settings, bounds))
        return replace(application, groups=tuple(groups))

    def logs(self, attempt: Attempt, follow: bool) -> Logs:
        return self.tail(attempt, follow, None)

    def tail(self, attempt: Attempt, follow: bool, lines: int | None) -> Logs:
        translator = self._translator
        agent = translator.agents.by_name.get(attempt.node)
        if agent is None or self._framework_id is None:
            raise NotFoundError(f"the agent {attempt.node} is not in the cluster now")
        files = open_files(self._operator, agent.address, self._framework_id, attempt.id, lines)
        return read_logs(files, lambda: follow and attempt.id in translator.live)
