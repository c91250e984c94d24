"""What a user submits."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from offerkit.model.neighbours import DEFAULT_NAMESPACE, Labels
from offerkit.model.shapes import Shape

DEFAULT_QUEUE = "default"
DEFAULT_RETRIES = 3
DEFAULT_GRACE_PERIOD = 30.0
MAX_EXECUTORS = 100_000  # In one application.
MAX_INDEXES = 10 * MAX_EXECUTORS  # With those that were scaled away, which keep their records.
ONE_OFF_LABEL = "offerkit/one-off"  # On what `offerkit run` submits. Its value is unique.


class OnFailure(StrEnum):
    RESTART_EXECUTOR = "restart-executor"
    RESTART_GANG = "restart-gang"
    FAIL = "fail"
    CONTINUE = "continue"


class OnTimeout(StrEnum):
    """What passing `max_runtime` means: a failure like any other, or one that is not retried."""

    RETRY = "retry"
    FAIL = "fail"


class Restart(StrEnum):
    ON_FAILURE = "on-failure"
    ALWAYS = "always"


class When(StrEnum):
    FINISHED = "finished"
    FAILED = "failed"
    ENDED = "ended"


class After(Struct, frozen=True):
    """An application that must have come to this end before another may start."""

    application: str  # Its name, or a run's id.
    when: When = When.FINISHED


class Mount(Struct, frozen=True):
    host: str
    path: str
    read_only: bool = False


class Process(Struct, frozen=True, omit_defaults=True):
    """What a backend runs. The core passes it on unread."""

    image: str | None = None
    command: tuple[str, ...] | str | None = None  # A string runs in a shell.
    env: dict[str, str] = {}
    mounts: tuple[Mount, ...] = ()
    shm: int | None = None
    blocks: dict[str, dict[str, Any]] = {}  # Each backend's own block, by its name.
    runs_for: float | None = None
    working_dir: str | None = None


class Group(Struct, frozen=True):
    name: str
    shape: Shape
    count: int = 1
    min: int = 0
    leader: bool = False
    retries: int = DEFAULT_RETRIES
    max_runtime: float | None = None
    grace_period: float = DEFAULT_GRACE_PERIOD
    preemptible: bool = True
    may_preempt: bool = True
    process: Process = Process()
    labels: dict[str, str] = {}  # Beside the application's, from a backend's own block.
    parallelism: int | None = None  # The most that are on a node, or wait for one, at once.
    restart: Restart = Restart.ON_FAILURE
    on_timeout: OnTimeout = OnTimeout.RETRY

    @property
    def is_service(self) -> bool:
        return self.restart is Restart.ALWAYS


class Application(Struct, frozen=True, omit_defaults=True):
    name: str
    groups: tuple[Group, ...]
    queue: str = DEFAULT_QUEUE
    priority: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    on_failure: OnFailure | None = None
    submit_at: float = 0.0
    namespace: str = DEFAULT_NAMESPACE
    namespace_labels: Labels = ()
    after: tuple[After, ...] = ()

    @property
    def is_gang(self) -> bool:
        return self.on_failure is OnFailure.RESTART_GANG or any(group.min for group in self.groups)
