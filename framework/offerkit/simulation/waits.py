"""How long jobs and executors waited, and the GPU time that jobs took and lost."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from offerkit.model.applications import Group
from offerkit.model.resources import MILLI
from offerkit.model.runs import Executor, Run
from offerkit.model.usage import hours
from offerkit.simulation.history import History, Placement, ready_since
from offerkit.simulation.losses import lost_to_evictions
from offerkit.simulation.turns import Turns

Data = dict[str, Any]
T = TypeVar("T")
K = TypeVar("K")

# By the most GPUs of an application in each.
SIZES = {"no GPU": 0, "up to 1 GPU": 1, "up to 4 GPUs": 4, "up to 8 GPUs": 8, "over 8 GPUs": np.inf}


def seconds(time: float | None, origin: float = 0.0) -> float | None:
    if time is None:
        return None
    time = round(time - origin, 6)
    return int(time) if time == int(time) else time


def start_of(placements: Iterable[Placement]) -> float | None:
    """When a job's wait ended: with the first attempt that did not have to be made again."""
    return min((each.attempt.start for each in placements if each.stands), default=None)


class _Job(NamedTuple):
    run: Run
    size: str
    start: float | None
    never_started: bool
    gpu_seconds: float
    lost_gpu_seconds: float


class _First(NamedTuple):
    """The wait of so many executors for their first start."""

    run: Run
    size: str
    group: Group
    since: float
    start: float | None
    executors: int = 1


class Waits:
    def __init__(self, history: History) -> None:
        self._history = history
        self._jobs: list[_Job] = []
        self._firsts: list[_First] = []
        self._withdrawn = _grouped(history.withdrawn, lambda each: each[:2])
        pods = _grouped(history.pods.values(), lambda pod: pod.run)
        for run in history.runs.values():
            self._add(run, history.by_run.get(run.id, []), pods.get(run.id, []))

    def _add(self, run: Run, placements: list[Placement], pods: list[Executor]) -> None:
        gpu_of = self._history.gpu_of
        gpu = sum(_at_once(group) * gpu_of(group) for group in run.application.groups)
        for pod in pods:
            grants = pod.attempts[-1].grants if pod.attempts else ()
            gpu += gpu_of(pod.workload.group, grants) if pod.workload else 0
        size = _size(gpu)
        firsts = [
            (p.group, p.waiting_since, p.attempt.start, 1)
            for p in placements
            if not p.attempt.number
        ]
        # Waiting for other applications is no wait for room.
        unplaced = [] if run.unmet else list(self._unplaced(run, placements, pods))
        self._firsts += [
            # A pod is sized by itself.
            _First(run, _size(wait[0].count * gpu_of(wait[0])) if pods else size, *wait)
            for wait in (*firsts, *unplaced)
        ]
        if placements or unplaced:
            used = self._gpu_seconds(placements)
            lost = self._gpu_seconds(lost_to_evictions(placements))
            self._jobs.append(_Job(run, size, start_of(placements), not placements, used, lost))

    def _unplaced(
        self, run: Run, placements: list[Placement], pods: list[Executor]
    ) -> Iterator[tuple[Group, float, None, int]]:
        placed = _grouped({(p.group.name, p.index) for p in placements}, lambda each: each[0])
        for group in run.application.groups:
            gone = len(self._withdrawn.get((run.id, group.name), ()))
            left = run.sizes[group.name] - len(placed.get(group.name, ())) - gone
            if group.parallelism:
                turns = self._history.turns.get((run.id, group.name), Turns(group.parallelism))
                for since in turns.open(left, run.in_line_since, run.ended):
                    yield group, since, None, 1
            elif left:
                yield group, run.in_line_since, None, left
        for pod in pods:
            if pod.workload and not (pod.attempts or pod.removed):
                yield pod.workload.group, run.submitted, None, 1

    def _gpu_seconds(self, placements: Iterable[Placement]) -> float:
        since, spans = self._history.origin, self._history.spans_of(placements)
        return math.fsum(span.gpu_seconds * span.part_after(since) for span in spans)

    def earliest_fair_end(self) -> float:
        """The last change, or when what never started could have ended, if that is later.

        A simulation in which nothing starts ends at once, and its waits would be the best of all.
        """
        history = self._history
        ends = (
            max(first.since, history.origin)
            + (first.group.process.runs_for or first.group.max_runtime or 0)
            for first in self._firsts
            if first.start is None and first.run.ended is None
        )
        return max(history.last_change, max(ends, default=history.origin))

    def figures(self, end: float) -> Data:
        """A wait that has not ended counts up to `end`."""
        gpu_of = self._history.gpu_of
        by_gpus = _grouped(self._firsts, lambda first: math.ceil(gpu_of(first.group) / MILLI))
        by_size = _grouped(self._firsts, lambda first: first.size)
        queues = _grouped(self._jobs, lambda job: job.run.application.queue)
        sizes = _grouped(self._jobs, lambda job: job.size)
        return {
            "wait": _of_executors(self._firsts, end),
            "wait_by_gpus": {str(n): _of_executors(by_gpus[n], end) for n in sorted(by_gpus)},
            "wait_by_size": {s: _of_executors(by_size[s], end) for s in SIZES if s in by_size},
            "jobs": _of_jobs(self._jobs, end),
            "jobs_by_queue": {queue: _of_jobs(queues[queue], end) for queue in sorted(queues)},
            "jobs_by_size": {s: _of_jobs(sizes[s], end) for s in SIZES if s in sizes},
        }


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _at_once(group: Group) -> int:
    return min(group.count, group.parallelism or group.count)


def _size(gpu: int) -> str:
    return next(name for name, most in SIZES.items() if gpu <= most * MILLI)


def _wait(run: Run, since: float, start: float | None, end: float) -> float:
    if start is None:
        start = end if run.ended is None else run.ended
    return start - since


def _of_executors(firsts: Sequence[_First], end: float) -> Data:
    waits = [_wait(first.run, first.since, first.start, end) for first in firsts]
    counts = [first.executors for first in firsts]
    never = sum(first.executors for first in firsts if first.start is None)
    return {"count": sum(counts), **_spread(waits, counts), "never_started": never}


def _of_jobs(jobs: Sequence[_Job], end: float) -> Data:
    return {
        "count": len(jobs),
        "never_started": sum(job.never_started for job in jobs),
        "waiting_again": sum(job.start is None and not job.never_started for job in jobs),
        "wait": _spread(
            [_wait(job.run, ready_since(job.run, job.start), job.start, end) for job in jobs]
        ),
        "gpu_hours": hours(job.gpu_seconds for job in jobs),
        "lost_gpu_hours": hours(job.lost_gpu_seconds for job in jobs),
    }


def _spread(waits: list[float], counts: list[int] | int = 1) -> Data:
    every = np.repeat(waits, counts) if waits else np.zeros(1)
    median, p99, longest = np.percentile(every, [50, 99, 100]).tolist()
    figures = {"mean": float(every.mean()), "median": median, "p99": p99, "max": longest}
    # Among fractional waits, a figure that only happens to be whole keeps its type: 60.0, not 60.
    whole = not (every.round(6) % 1).any()
    return {
        name: seconds(value) if whole or not value else round(value, 6)
        for name, value in figures.items()
    }
