"""The answers about who used what, and who did what."""

from typing import NotRequired, TypedDict

from offerkit.responses.derived import EventCause, EventKind, RunState


class UsageRow(TypedDict):
    """Of `queue`, `owner` and `application` it has the one that was asked for."""

    queue: NotRequired[str]
    owner: NotRequired[str]
    application: NotRequired[str]
    gpu_hours: float
    cpu_hours: float
    gpu_hours_by_model: dict[str, float]


class Usage(TypedDict):
    usage: list[UsageRow]


class Event(TypedDict):
    """`by` is the user who asked, and `preemptor` the application that got the room.

    `executors` says how many were submitted or preempted, or what a group was scaled to.
    """

    sequence: int
    time: float
    kind: EventKind
    by: str | None
    application: str | None
    run: str | None
    queue: str | None
    nodes: list[str]
    group: str | None
    executors: int | None
    cause: EventCause | None
    preemptor: str | None
    preemptor_run: str | None
    state: RunState | None
    reason: str | None
    message: str


class Events(TypedDict):
    """Newest first. `next` is the `before` of the next page, if there is one."""

    events: list[Event]
    next: int | None
