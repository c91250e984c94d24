"""The fake cluster in real time. Its executors are stored, so they outlive the scheduler."""

import logging
import queue
import re
import threading
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import tenacity
from msgspec.structs import replace

from offerkit.backend import Backend, Bounds, Emit, Logs, Store, start_thread
from offerkit.clock import SteadyClock
from offerkit.model.applications import ONE_OFF_LABEL, Application, Group
from offerkit.model.commands import Acknowledge, Command
from offerkit.model.events import Disconnected, Event, ExecutorChanged
from offerkit.model.runs import ON_NODE, Attempt
from offerkit_fake.cluster import FakeCluster
from offerkit_fake.machine import Task

log = logging.getLogger(__name__)

_TASK, _ENDED = "task/", "ended/"


class FakeBackend(Backend):
    def __init__(self, cluster: FakeCluster) -> None:
        self.capabilities = cluster.capabilities
        self._cluster = cluster
        self._clock = SteadyClock()
        self._inbox: queue.SimpleQueue[Sequence[Command] | None] = queue.SimpleQueue()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._stored: set[str] = set()  # Tasks, which do not change while they run.

    def prepare(self, application: Application, bounds: Bounds) -> Application:
        """A job of `offerkit run` has no `runs_for`, and would never end."""
        if ONE_OFF_LABEL not in application.labels:
            return application
        return replace(application, groups=tuple(map(_with_an_end, application.groups)))

    def start(self, emit: Emit, store: Store) -> None:
        self._thread = start_thread(
            lambda: self._run(emit, store), lambda reason: emit([Disconnected(reason, fatal=True)])
        )

    def send(self, commands: Sequence[Command]) -> None:
        self._inbox.put(commands)

    def logs(self, attempt: Attempt, follow: bool) -> Logs:
        line = f"{attempt.id} has no output, as the fake backend runs no process\n"
        return Logs(iter([line.encode()]), lambda: None)

    def stop(self) -> None:
        self._stopping.set()
        self._inbox.put(None)
        if self._thread:
            self._thread.join()

    def _run(self, emit: Emit, store: Store) -> None:
        save = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(OSError),
            wait=tenacity.wait_fixed(1),
            stop=tenacity.stop_when_event_set(self._stopping),
            before_sleep=tenacity.before_sleep_log(log, logging.DEBUG),
        )
        events = self._restore(store.read())
        commands: Sequence[Command] | None = ()
        with suppress(tenacity.RetryError):
            while commands is not None:
                self._cluster.apply(commands, self._clock.now())
                events = [_with_receipt(e) for e in events + self._cluster.poll(self._clock.now())]
                if changes := self._changes(commands, events):
                    save(store.write, changes)
                if events:
                    emit(events)
                events, commands = [], self._wait()

    def _wait(self) -> Sequence[Command] | None:
        due = [
            t for t in (self._cluster.next_change(), self._cluster.next_renewal()) if t is not None
        ]
        try:
            return self._inbox.get(timeout=max(min(due) - self._clock.now(), 0) if due else None)
        except queue.Empty:
            return ()

    def _restore(self, stored: dict[str, str]) -> list[Event]:
        """Returns the ends that the scheduler never acknowledged."""
        ended: list[Event] = []
        for key, value in stored.items():
            if key.startswith(_ENDED):
                ended.append(msgspec.json.decode(value, type=ExecutorChanged))
            elif key.startswith(_TASK):
                task = msgspec.json.decode(value, type=Task)
                # The cluster file may have lost or shrunk the node since.
                machine = self._cluster.machines.get(task.node)
                if machine and not machine.refusal(task):
                    self._cluster.run(task)
                    self._stored.add(task.id)
        return ended

    def _changes(self, commands: Sequence[Command], events: list[Event]) -> dict[str, str | None]:
        changes: dict[str, str | None] = {
            _ENDED + command.receipt: None
            for command in commands
            if isinstance(command, Acknowledge)
        }
        for news in events:
            if not isinstance(news, ExecutorChanged):
                continue
            if news.receipt:
                self._stored.discard(news.attempt)
                changes[_TASK + news.attempt] = None
                changes.setdefault(_ENDED + news.attempt, msgspec.json.encode(news).decode())
            elif news.attempt not in self._stored and (
                task := self._cluster.tasks.get(news.attempt)
            ):
                self._stored.add(task.id)
                changes[_TASK + task.id] = msgspec.json.encode(task).decode()
        return changes


def _with_an_end(group: Group) -> Group:
    """`sleep SECONDS` takes that long, and any other command a second."""
    sleep = re.fullmatch(r"sleep ([0-9]{1,9}(?:\.[0-9]+)?)", " ".join(group.process.command or ()))
    return replace(
        group, process=replace(group.process, runs_for=float(sleep[1]) if sleep else 1.0)
    )


def _with_receipt(event: Event) -> Event:
    """An end is kept until it is acknowledged, or a crash could make the executor run twice."""
    if isinstance(event, ExecutorChanged) and event.state not in ON_NODE:
        return replace(event, receipt=event.attempt)
    return event
