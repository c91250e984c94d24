"""The queues of a settings file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Gt, Le
from msgspec import Struct

from offerkit.model.errors import FieldError, quote
from offerkit.model.fields import Amounts, GpusByModel, Positive, Section, Text
from offerkit.model.resources import format_amount


@dataclass(frozen=True)
class QueueSettings(Section):
    name: Text
    weight: Annotated[float, Gt(0), Le(10**6)] = 1.0
    guaranteed: Amounts = field(default_factory=dict)
    max: Amounts = field(default_factory=dict)
    max_per_gpu_model: GpusByModel = field(default_factory=dict)
    max_applications: Positive | None = None
    # A queue that leaves one of these out has its parent's.
    order: Literal["fifo", "fair", "short-first"] | None = None
    max_priority: int | None = None
    namespace: Text | None = None
    mesos_user: Text | None = None
    pod_namespaces: tuple[Text, ...] | None = None
    queues: tuple["QueueSettings", ...] = ()
    preempts_borrowers: bool | None = None  # It passes down too, and so does the next.
    mesos_role: Text | None = None
    namespaces: tuple[Text, ...] = ()  # Patterns. Their pods that name no queue join this one.

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", self.name):
            raise FieldError(
                f"{quote(self.name)} is not a queue's name: use letters, digits, '-' and '_'",
                "name",
            )
        check_names(self.queues)
        if self.namespaces and self.queues:
            raise FieldError("only a queue that holds no others takes pods", "namespaces")
        for name in self.max.keys() | self.guaranteed.keys():
            most, own = self.max.get(name), self.guaranteed.get(name)
            if most is not None and own is not None and own > most:
                cause = f"{self.name} is guaranteed more {name} than its max"
                raise FieldError(cause, "guaranteed", name)
            bound = most if own is None else own
            inner = sum(queue.promised(name) for queue in self.queues)
            if bound is not None and inner > bound:
                raise FieldError(
                    f"its queues are guaranteed {format_amount(name, inner)} {name}, "
                    f"and it has only {format_amount(name, bound)}",
                    "max" if own is None else "guaranteed",
                    name,
                )

    def promised(self, resource: str) -> int:
        return self.guaranteed.get(resource, sum(queue.promised(resource) for queue in self.queues))


class Use(Struct, frozen=True):
    """A queue's mean use up to `at`, fading by `fairness.half_life`, and what has run since."""

    at: float
    past: dict[str, float]
    running: dict[str, int]


INHERITED = (
    "order",
    "max_priority",
    "namespace",
    "mesos_user",
    "pod_namespaces",
    "preempts_borrowers",
    "mesos_role",
)


def is_within(path: str, outer: str) -> bool:
    """Whether a queue is that one, or is inside it."""
    return f"{path}.".startswith(f"{outer}.")


def limited_models(queues: tuple[QueueSettings, ...]) -> Iterator[str]:
    """The GPU models that these queues, and those inside them, have a limit on."""
    for queue in queues:
        yield from queue.max_per_gpu_model
        yield from limited_models(queue.queues)


def check_names(queues: tuple[QueueSettings, ...]) -> None:
    names = [queue.name for queue in queues]
    for place, name in enumerate(names):
        if name in names[:place]:
            raise FieldError(f"the name {name!r} is repeated", "queues", place, "name")
