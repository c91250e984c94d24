"""What attempts have used, and its sums in hours. The service and the simulator share this."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from offerkit.model.charges import Charge
from offerkit.model.resources import MILLI
from offerkit.model.runs import Attempt, Run

By = Literal["queue", "owner", "application"]
Sum = tuple[str, str, float, float]  # Whose it is, a GPU model, GPU-seconds and CPU-seconds.

UNKNOWN_MODEL = "unknown"


class Span(NamedTuple):
    """Use at an even rate. It is stored in the same transaction as the end of its attempts."""

    started: float
    ended: float
    queue: str
    owner: str
    application: str
    model: str
    gpu_seconds: float
    cpu_seconds: float

    def part_after(self, since: float) -> float:
        return max(self.ended - max(self.started, since), 0) / (self.ended - self.started)

    def after(self, since: float, by: By) -> Sum:
        part = self.part_after(since)
        return getattr(self, by), self.model, self.gpu_seconds * part, self.cpu_seconds * part


class Meter:
    """Turns attempts into spans. Those of one run with the same times and charge share theirs."""

    def __init__(self) -> None:
        self._runs: dict[str, Run] = {}
        self._counts: dict[tuple[str, Charge, float, float], int] = defaultdict(int)

    def add(self, run: Run, attempt: Attempt, until: float) -> None:
        self.add_all(run, (attempt,), until)

    def add_all(self, run: Run, attempts: Iterable[Attempt], until: float) -> None:
        for attempt in attempts:
            since = attempt.start if attempt.charged_since is None else attempt.charged_since
            if attempt.charge and until > since:
                self._runs[run.id] = run
                self._counts[run.id, attempt.charge, since, until] += 1

    def take(self) -> list[Span]:
        if not self._counts:
            return []
        spans = list(self._spans())
        self._runs.clear()
        self._counts.clear()
        return spans

    def _spans(self) -> Iterator[Span]:
        for (run_id, charge, since, until), count in self._counts.items():
            run, cpu, seconds = self._runs[run_id], charge.cpu, count * (until - since) / MILLI
            whose = (run.application.queue, run.owner, run.application.name)
            for model, gpu in charge.gpus or (("", 0),):
                if gpu or cpu:
                    yield Span(since, until, *whose, model, gpu * seconds, cpu * seconds)
                cpu = 0  # Only one model's span has it.


def hours(seconds: Iterable[float]) -> float:
    return round(math.fsum(seconds) / 3600, 6)


def report(sums: Iterable[Sum], by: By) -> list[dict[str, Any]]:
    """One row for each queue, owner or application that used anything, the most GPU first."""
    gpus: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    cpus: dict[str, list[float]] = defaultdict(list)
    for whose, model, gpu, cpu in sums:
        if gpu:
            gpus[whose][model or UNKNOWN_MODEL].append(gpu)
        if gpu or cpu:
            cpus[whose].append(cpu)
    rows: list[dict[str, Any]] = [
        {
            by: whose,
            "gpu_hours": hours(part for parts in gpus[whose].values() for part in parts),
            "cpu_hours": hours(cpus[whose]),
            "gpu_hours_by_model": {m: hours(parts) for m, parts in sorted(gpus[whose].items())},
        }
        for whose in cpus
    ]
    return sorted(rows, key=lambda row: (-row["gpu_hours"], -row["cpu_hours"], row[by]))
