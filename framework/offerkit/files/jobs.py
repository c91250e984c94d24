"""The jobs of a history as they were recorded, before any cluster or settings are known."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct, field

from offerkit.files.limits import MAX_WORKLOAD_EXECUTORS
from offerkit.files.tables import Row
from offerkit.model.errors import FieldError, quote

T = TypeVar("T")

LONGEST_ID = 1000


class Part(Struct, frozen=True, gc=False):
    """What a job took on all of its nodes together. Only a heterogeneous job has several parts."""

    gpu: int
    cpu: int
    memory: int
    nodes: int | None
    duration: float
    time_limit: float | None


class Job(Struct, gc=False):
    id: str
    line: int
    submitted: float
    parts: tuple[Part, ...]
    queue: str = ""
    priority: int = 0


class JobHistory(Struct):
    format: str
    jobs: list[Job] = []
    # By id. One row of an array stands for several jobs.
    never_started: Counter[str] = field(default_factory=Counter)
    notes: list[str] = []  # What else was not taken as it stands.
    executors: int = 0

    def add(self, job: Job) -> None:
        self.jobs.append(job)
        self.count(job.parts[0])

    def count(self, part: Part) -> None:
        self.executors += part.nodes or 1
        if self.executors > MAX_WORKLOAD_EXECUTORS:
            raise ValueError(f"over the limit of {MAX_WORKLOAD_EXECUTORS:,} executors")


def cell(row: Row, column: str, read: Callable[..., T], *arguments: Any) -> T:
    """Reads one cell, and blames its column for a mistake."""
    try:
        return read(row.get(column, ""), *arguments)
    except ValueError as error:
        raise FieldError(str(error), column) from None


def read_id(text: str) -> str:
    if not text:
        raise ValueError("the job has no id")
    if len(text) > LONGEST_ID:
        raise ValueError(f"{quote(text)} is over the limit of {LONGEST_ID:,} characters")
    return text
