"""Who did what, and what the scheduler did to whom. Users know the entries as events."""

import re
from enum import StrEnum
from typing import Any

from msgspec import Struct, structs

from offerkit.model.durations import show_duration
from offerkit.model.errors import listed
from offerkit.model.runs import ENDINGS, Run, RunState

_NODES_NAMED, _LONGEST_REASON = 3, 300
# After the kind of a failure comes the cluster's own text, which may quote a command or its output.
_QUOTED = re.compile(r"(failed: [^:]*):.*", re.S)


class Kind(StrEnum):
    SUBMITTED = "submitted"
    KILLED = "killed"
    SCALED = "scaled"
    RETRIED = "retried"
    CORDONED = "cordoned"
    UNCORDONED = "uncordoned"
    DRAINED = "drained"
    TORN_DOWN = "torn-down"
    PREEMPTED = "preempted"
    ENDED = "ended"
    SET_ASIDE = "set-aside"


class Cause(StrEnum):
    PRIORITY = "priority"
    GUARANTEE = "guarantee"
    RECALL = "recall"
    DRAIN = "drain"
    MAINTENANCE = "maintenance"
    GANG = "gang"
    CLUSTER = "cluster"


_BECAUSE = {
    Cause.PRIORITY: "for {}, which has a higher priority",
    Cause.GUARANTEE: "for {}, whose queue is within its guarantee",
    Cause.RECALL: "for {}, which recalled the room that it had lent",
    Cause.DRAIN: "for a drain",
    Cause.MAINTENANCE: "for maintenance",
    Cause.GANG: "as its gang could not be completed",
    Cause.CLUSTER: "by the cluster",
}


class Entry(Struct, omit_defaults=True):
    time: float
    kind: Kind
    by: str | None = None  # The user who asked.
    application: str | None = None
    run: str | None = None
    queue: str | None = None
    nodes: list[str] = []
    group: str | None = None
    executors: int | None = None  # How many were submitted or preempted, or the group's new count.
    cause: Cause | None = None
    preemptor: str | None = None
    preemptor_run: str | None = None
    state: RunState | None = None
    reason: str | None = None

    def document(self) -> dict[str, Any]:
        """With every key, and its message."""
        fields = structs.asdict(self).items()
        plain = {key: str(value) if isinstance(value, StrEnum) else value for key, value in fields}
        return plain | {"message": self.message()}

    def message(self) -> str:
        """It holds names as they are, so escape it for a log or a terminal."""
        return self._sentence() + (f": {self.reason}" if self.reason else "")

    def _sentence(self) -> str:
        who, name = self.by or "someone", self.application
        nodes = listed(self.nodes, _NODES_NAMED)
        match self.kind:
            case Kind.SUBMITTED:
                return f"{who} submitted {name} to queue {self.queue}"
            case Kind.SCALED:
                return f"{who} scaled {name}/{self.group} to {self.executors:,}"
            case Kind.TORN_DOWN:
                return f"{who} tore the framework down"
            case Kind.PREEMPTED if self.cause:
                lost = f"{self.executors:,} executor{'s' * (self.executors != 1)}"
                why = _BECAUSE[self.cause].format(self.preemptor)
                return f"{name} had {lost} on {nodes} preempted {why}"
            case Kind.ENDED if self.state:
                return f"{name} {ENDINGS[self.state]}"
            case Kind.SET_ASIDE:
                return f"{nodes} is set aside"
        return f"{who} {self.kind} {name or nodes}"


def about(run: Run, time: float, kind: Kind, by: str = "", **more: Any) -> Entry:
    application = run.application
    return Entry(time, kind, by or None, application.name, run.id, application.queue, **more)


def submitted(run: Run) -> Entry:
    """Whoever makes a run makes this too, since a server stores both before the core's step."""
    return about(run, run.submitted, Kind.SUBMITTED, run.owner, executors=run.size)


def ended(run: Run) -> Entry:
    assert run.ended is not None
    reason = run.reason and _QUOTED.sub(r"\1", run.reason)[:_LONGEST_REASON]
    return about(run, run.ended, Kind.ENDED, state=run.state, reason=reason)


def set_aside(node: str, now: float, until: float) -> Entry:
    reason = f"executors keep failing there, so it is avoided for {show_duration(until - now)}"
    return Entry(now, Kind.SET_ASIDE, nodes=[node], reason=reason)
