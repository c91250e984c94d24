"""What the backend's threads share: the view, whether it is fresh, and the work to be written."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from offerkit.backend import Emit
from offerkit.model.events import Connected, Disconnected, Event
from offerkit_kubernetes.kinds import PODS
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.view import View

log = logging.getLogger(__name__)

Job = Callable[[], None]

SELECTORS = "selectors"  # A source: stale until those that there are at the start are judged.

_CHORE_WRITERS = 4
_BACKLOG = 100  # So many jobs take the writers longer than the pause below.
_GATHER_FOR = 0.05
_MOST_CHORES = 200_000  # Past this the oldest are dropped: none is needed for scheduling.


@contextmanager
def contained(what: str) -> Iterator[None]:
    """Logs an error in the work for one pod, so that the work for the others goes on."""
    try:
        yield
    except Exception:
        log.exception("%s failed", what)


class Shared:
    """Without `emit` it stands by: it keeps the view, and tells nothing until `take_over`."""

    def __init__(self, emit: Emit | None, settings: KubernetesSettings) -> None:
        self.view = View(settings)
        self.stopping = threading.Event()
        self.may_write: Callable[[], bool] = lambda: False
        self.connected = False
        self.telling = emit is not None  # Whether the core hears of each change.
        self._emit = emit
        self._failure: str | None = None
        self._lock = threading.RLock()
        self._work = threading.Condition(self._lock)
        self._listed = threading.Condition(self._lock)
        self._to_judge = threading.Condition(self._lock)
        self._stale: dict[str, str | None] = {}  # With its trouble, if any.
        self._complained = self._opened = False
        self._held: list[Event] = []
        self._jobs: deque[Job] = deque()
        self._chores: deque[Job] = deque(maxlen=_MOST_CHORES)
        self._running = {True: 0, False: 0}  # By whether the job is a chore.

    @contextmanager
    def changing(self) -> Iterator[View]:
        """The events of one change are emitted together, and in the order of the changes."""
        with self._lock:
            yield self.view
            if (events := self.view.take_events()) and self.telling:
                self._tell(events)
            if self._has_judging():
                self._to_judge.notify()

    def _tell(self, events: list[Event]) -> None:
        if self._emit is None or self.stopping.is_set():
            return
        self._held += events
        if not self._is_about_to_connect():
            events, self._held = self._held, []
            self._emit(events)

    def _is_about_to_connect(self) -> bool:
        """The first pods then go with `Connected`, so that one step places and stores them."""
        if self._failure or not self._stale:
            return False
        return self._stale.keys() <= {PODS, SELECTORS} and not any(self._stale.values())

    def expect(self, sources: list[str]) -> None:
        """Each is stale until it says otherwise."""
        self._stale.update(dict.fromkeys(sources))
        self.view.inventory.opening = SELECTORS in self._stale

    def take_over(self, emit: Emit, sources: list[str]) -> None:
        """Has the core told everything at once, when these and all the others are fresh."""
        with self._lock:
            self._emit, self._complained = emit, False
            self._stale = dict.fromkeys([*sources, SELECTORS]) | self._stale
            if self._failure:
                emit([Disconnected(self._failure, fatal=True)])

    def why_stale(self) -> str | None:
        """It takes no lock, which a long list may hold for seconds."""
        stale = self._stale.copy()
        if trouble := self._failure or next(filter(None, stale.values()), None):
            return trouble
        unread = sorted({source.rpartition("/")[2] for source in stale})
        return f"yet to read {', '.join(unread)}" if unread else None

    def set_state(self, source: str, trouble: str | None) -> None:
        with self.changing() as view:
            if trouble:
                self._stale[source] = trouble
                if self.connected or not self._complained:
                    self._tell([Disconnected(trouble)])
                    self._complained = True
            else:
                self._stale.pop(source, None)
            fresh = not self._stale and self._emit is not None
            if fresh and not self.telling:
                self._tell(view.retell())
                self.telling = True
            elif fresh and not self.connected:
                view.events.append(Connected(view.teller.workloads()))
            self.connected = fresh
            self._work.notify_all()
            self._listed.notify_all()

    def wait_until_fresh(self, sources: list[str]) -> None:
        with self._lock:
            self._listed.wait_for(
                lambda: self.stopping.is_set() or self._stale.keys().isdisjoint(sources)
            )

    def wait_until_telling(self, seconds: float | None) -> bool:
        with self._lock:
            self._listed.wait_for(lambda: self.stopping.is_set() or self.telling, seconds)
            return self.telling

    def fail(self, reason: str) -> None:
        with self._lock:
            self.connected, self._failure = False, self._failure or reason
            self._tell([Disconnected(reason, fatal=True)])
            self.stop()

    def stop(self) -> None:
        self.stopping.set()
        with self._lock:
            self._work.notify_all()
            self._listed.notify_all()
            self._to_judge.notify()

    def _has_judging(self) -> bool:
        return bool(self.view.inventory.matcher.due) or self._stale.keys() == {SELECTORS}

    def judge(self) -> None:
        """The body of the thread that evaluates selectors, which it does without the lock."""
        matcher = self.view.inventory.matcher
        while True:
            with self._lock:
                self._to_judge.wait_for(lambda: self.stopping.is_set() or self._has_judging())
                if self.stopping.is_set():
                    return
                if not matcher.due:
                    self._open()
                    continue
                turn = matcher.next_round()
            verdicts = turn.judge()
            with self.changing() as view:
                matcher.take(turn.selection, verdicts)
                view.restock()

    def _open(self) -> None:
        with self.changing() as view:
            if not self._opened:
                view.inventory.open()
                view.restock()
            if not self.telling:
                view.teller.keep_none_back()
        if not view.inventory.matcher.due:
            self._opened = True
            self.set_state(SELECTORS, None)

    def add(self, job: Job, chore: bool = False, urgent: bool = False) -> None:
        """A chore, such as an event, never goes ahead of a job. An urgent job goes first."""
        with self._lock:
            queue = self._chores if chore else self._jobs
            queue.appendleft(job) if urgent else queue.append(job)
            if not chore or self._next_queue():
                self._work.notify()

    def let_news_gather(self) -> None:
        """Pauses while a new launch would only queue: news costs far less in batches."""
        if len(self._jobs) > _BACKLOG:
            self.stopping.wait(_GATHER_FOR)

    def _next_queue(self) -> deque[Job] | None:
        if not (self.connected and self.may_write()):
            return None
        if self._jobs:
            return self._jobs
        idle = not self._running[False] and self._running[True] < _CHORE_WRITERS
        return self._chores if idle and self._chores else None

    def write(self) -> None:
        """The body of a writer's thread."""
        while True:
            with self._lock:
                self._work.wait_for(lambda: self.stopping.is_set() or self._next_queue())
                if self.stopping.is_set():
                    return
                queue = self._jobs or self._chores
                job, chore = queue.popleft(), queue is self._chores
                self._running[chore] += 1
                if self._next_queue():
                    self._work.notify()
            with contained("a write to the cluster"):
                job()
            with self._lock:
                self._running[chore] -= 1
