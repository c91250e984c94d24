"""The answers about applications."""

from typing import Any, NotRequired, TypedDict

from offerkit.responses.derived import ExecutorState, Explanation, RunState, When


class Attempt(TypedDict):
    """One placement of an executor."""

    number: int
    node: str
    start: float
    running_since: float | None
    end: float | None
    state: ExecutorState
    exit_code: int | None
    reason: str | None
    backend_id: str | None


class Executor(TypedDict):
    """Where it is or last was. `address` is null unless it is on a node now.

    `not_before` is the end of its pause after a failure, and `workload` the name of its pod, if
    that is someone else's. An `unhealthy` one keeps crashing.
    """

    group: str
    index: int
    state: ExecutorState
    unreachable: bool
    unhealthy: bool
    node: str | None
    host: str | None
    address: str | None
    gpus: list[int]
    devices: list[str]
    gpu: int
    ports: dict[str, int]
    workload: str | None
    not_before: float | None
    attempts: list[Attempt]


class Awaited(TypedDict):
    """The run that an entry of `after` is bound to. `result` is null until that has ended."""

    application: str
    id: str
    when: When
    result: RunState | None


class Brief(TypedDict):
    """A run, with its executors counted by state. `elapsed` is in seconds from `started`."""

    name: str
    id: str
    owner: str
    queue: str
    state: RunState
    priority: int
    submitted: float
    started: float | None
    ended: float | None
    elapsed: float | None
    reason: str | None
    unreachable: int
    unhealthy: int
    labels: dict[str, str]
    after: list[Awaited]
    counts: dict[str, int]


class Topology(TypedDict):
    required: NotRequired[str]
    preferred: NotRequired[str]
    scope: NotRequired[str]


class Status(Brief):
    """A run and its executors. `groups` are as in a workload file.

    `unlisted` is how many executors of groups with `parallelism` never started and are left out.
    """

    executors: list[Executor]
    unlisted: int
    groups: list[dict[str, Any]]
    topology: Topology | None


class BriefAccepted(Brief):
    warnings: list[str]


class Accepted(Status, BriefAccepted):
    """A submitted run. `warnings` name what was probably not meant."""


class BriefRetried(Brief):
    retried: int


class Retried(Status, BriefRetried):
    """A run that goes on. `retried` is how many of its executors run again."""


class Page(TypedDict):
    """Newest first. `next` is the next page's `before`, and `older` what `since` left out."""

    applications: list[Brief]
    next: int | None
    older: int


class DryRun(TypedDict):
    applications: list[Explanation]
    warnings: list[str]
