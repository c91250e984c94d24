"""The records of an application's life. The core changes them, and its driver stores them."""

from enum import StrEnum

from msgspec import Struct

from offerkit.model.applications import Application, When
from offerkit.model.charges import Charge
from offerkit.model.devices import Grant
from offerkit.model.outside import Workload
from offerkit.model.run_ids import with_run_id


class RunState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"
    KILLED = "killed"


ENDINGS = {RunState.FINISHED: "finished", RunState.FAILED: "failed", RunState.KILLED: "was killed"}


class ExecutorState(StrEnum):
    PENDING = "pending"
    STARTING = "starting"
    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"
    KILLED = "killed"
    LOST = "lost"
    PREEMPTED = "preempted"


ON_NODE = frozenset({ExecutorState.STARTING, ExecutorState.RUNNING})


class Stop(Struct, frozen=True, omit_defaults=True):
    """Why the core is stopping an attempt, and the state that it will end in."""

    state: ExecutorState
    reason: str
    asked: float
    preemptor: str | None = None  # The id of the run that it is evicted for.
    overran: bool = False  # It has passed its `max_runtime`.


class Restarts(Struct, frozen=True):
    """A process of a live attempt that its node starts again whenever it ends."""

    ends: int
    exit_code: int  # Of the last end.
    lasted: float  # Seconds, until that end.
    up_since: float | None  # By its node's clock, unless it is down.


class Attempt(Struct, gc=False, omit_defaults=True):
    """One placement of an executor, and what came of it."""

    id: str
    number: int
    node: str
    host: str
    gpus: tuple[int, ...]
    ports: tuple[tuple[str, int], ...]
    start: float
    state: ExecutorState = ExecutorState.STARTING
    running_since: float | None = None
    end: float | None = None
    exit_code: int | None = None
    reason: str | None = None
    backend_id: str | None = None
    stop: Stop | None = None
    borrowed: str | None = (
        None  # The id of the run whose reserved room it is in, at that run's call.
    )
    unreachable: bool = False  # Its node is out of touch, so `state` is only the last one known.
    stuck_since: float | None = None  # When it was first found unable to start.
    grants: tuple[Grant, ...] = ()  # Of its node's `devices`. `gpus` has only the counted ones.
    charge: Charge | None = None  # Older records lack it.
    charged_since: float | None = None  # If its queue or its charge has changed since `start`.
    restarts: tuple[Restarts, ...] = ()

    def ran_for(self, now: float) -> float:
        """Seconds from when it was running, until its end or until now."""
        since = self.running_since
        return 0.0 if since is None else (now if self.end is None else self.end) - since


class Executor(Struct, gc=False, omit_defaults=True):
    """One without a record was never placed. It is pending, or killed once its run has ended."""

    run: str
    group: str
    index: int
    state: ExecutorState = ExecutorState.PENDING
    attempts: tuple[Attempt, ...] = ()
    failures: int = 0  # Retries used.
    false_starts: int = 0  # Attempts in a row that never ran, or of a service did not stay up.
    not_before: float | None = None  # The end of its backoff.
    removed: bool = False  # It gets no further attempt, and no longer counts in its group.
    workload: Workload | None = None
    place: int = 0  # Of an outside executor, among those of its run.
    added: float | None = None  # When it joined its run, if that was after the submission.
    moved: bool = False  # Its workload went on in another queue's run, so this record is void.
    follows: tuple[float, ...] = ()  # How long the last workloads in its place ran, if they failed.


class Vacancy(Struct, frozen=True):
    """The place of an outside executor that has failed, until its group gets another."""

    group: str
    index: int
    lives: tuple[float, ...]  # What that one then `follows`.


class Awaited(Struct, frozen=True, omit_defaults=True):
    """One entry of an application's `after`, bound to a run."""

    run: str
    application: str
    when: When
    result: RunState | None = None  # That run's, once it has ended.

    @property
    def is_met(self) -> bool:
        return self.result is not None and self.when in (When.ENDED, self.result.value)


class Run(Struct, omit_defaults=True):
    id: str
    application: Application
    sequence: int  # Its place in line among equals.
    submitted: float
    sizes: dict[str, int]  # Indexes in use per group, removed executors included.
    owner: str = ""
    state: RunState = RunState.PENDING
    ended: float | None = None
    reason: str | None = None
    restarting: bool = False  # Its gang is being stopped, to start again.
    failures: int = 0  # These three are an executor's, for a gang that restarts.
    false_starts: int = 0
    not_before: float | None = None
    fingerprint: str = ""  # Of the application as submitted, before the backend added to it.
    outside: str | None = None  # The application that its workloads name.
    result: tuple[bool, RunState] | None = None  # So far, if outside; and if a leader gave it.
    unseated: bool = False  # It gave up its place under `max_applications`, and has not run since.
    unreachable: int = 0  # So many of its attempts are.
    awaits: tuple[Awaited, ...] = ()  # It keeps their results, so they can be pruned.
    eligible: float | None = None  # When its `after` was met, or it was retried.
    started: float | None = None  # Its first launch, since any retry. Older records lack it.
    vacancies: tuple[Vacancy, ...] = ()  # Oldest first.

    @property
    def in_line_since(self) -> float:
        return self.submitted if self.eligible is None else self.eligible

    @property
    def unmet(self) -> list[Awaited]:
        return [each for each in self.awaits if not each.is_met]

    @property
    def size(self) -> int:
        return sum(self.sizes.values())


class WrittenOff(Struct, frozen=True):
    """An attempt that was given up for lost. If it turns up before `until`, it is killed."""

    attempt: str
    until: float


def new_run(
    run_id: str,
    application: Application,
    sequence: int,
    now: float,
    owner: str = "",
    awaits: tuple[Awaited, ...] = (),
) -> Run:
    sizes = {group.name: group.count for group in application.groups}
    return Run(run_id, with_run_id(application, run_id), sequence, now, sizes, owner, awaits=awaits)
