"""What happened in a simulation, gathered from the core's records."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from offerkit.core.scheduler import Step
from offerkit.model.applications import Group
from offerkit.model.devices import Grant
from offerkit.model.gpu_equivalents import NO_EQUIVALENTS, GpuEquivalents
from offerkit.model.journal import Entry
from offerkit.model.reservations import Reservation
from offerkit.model.resources import GPU
from offerkit.model.runs import Attempt, Executor, ExecutorState, Run
from offerkit.model.shapes import gpu_of
from offerkit.model.usage import Meter, Span
from offerkit.simulation.turns import Turns

_OWN_ENDS = (ExecutorState.FINISHED, ExecutorState.FAILED)


class Placement(Struct, frozen=True):
    run: Run
    group: Group
    index: int
    attempt: Attempt
    waiting_since: float
    workload: str | None
    executor: Executor
    gpu: int  # What it counts as.

    @property
    def stands(self) -> bool:
        """Whether no other attempt has replaced this one, or has yet to."""
        executor = self.executor
        if self.group.is_service and self.attempt.state in _OWN_ENDS:
            return True  # Its next attempt is further work.
        return executor.attempts[-1] is self.attempt and executor.state is not ExecutorState.PENDING


def ready_since(run: Run, start: float | None) -> float:
    """Since when its `after` was met. A snapshot also has attempts from before a retry."""
    return run.in_line_since if start is None or start >= run.in_line_since else run.submitted


class History:
    """It keeps the records themselves, which the core goes on changing."""

    def __init__(
        self, origin: float = 0.0, gpu_equivalents: GpuEquivalents = NO_EQUIVALENTS
    ) -> None:
        self.gpu_equivalents = gpu_equivalents
        self.origin = origin  # The time at which the simulation starts.
        self.runs: dict[str, Run] = {}
        self.placements: dict[str, Placement] = {}
        self.reservations: dict[int, Reservation] = {}
        self.by_run: dict[str, list[Placement]] = {}
        self.pods: dict[str, Executor] = {}  # By workload id.
        self.withdrawn: set[tuple[str, str, int]] = set()  # Scaled away before any attempt.
        self.spans: list[Span] = []  # Of the attempts that have ended.
        self.events: list[Entry] = []
        self.turns: dict[tuple[str, str], Turns] = {}  # By run and group, under `parallelism`.
        self.last_change = origin

    def amounts_of(self, group: Group, grants: Sequence[Grant] = ()) -> dict[str, int]:
        """What one of its executors counts as. Without grants, its claims count as their most."""
        amounts = dict(group.shape.resources)
        if grants or group.shape.rules.claimed_gpu:
            amounts[GPU] = gpu_of(group.shape, grants)
        return self.gpu_equivalents.counted(amounts)

    def gpu_of(self, group: Group, grants: Sequence[Grant] = ()) -> int:
        return self.amounts_of(group, grants).get(GPU, 0)

    def spans_of(self, placements: Iterable[Placement]) -> list[Span]:
        """What they have used, up to the last change."""
        meter = Meter()
        for each in placements:
            end = each.attempt.end
            meter.add(each.run, each.attempt, self.last_change if end is None else end)
        return meter.take()

    def add(self, step: Step, now: float) -> None:
        if not step.records:
            return
        self.last_change = now
        for record in step.records:
            if isinstance(record, Run):
                self.runs[record.id] = record
            elif isinstance(record, Executor) and (record.run, record.group) in self.turns:
                for attempt in record.attempts[-2:]:  # Before the next one takes the turn.
                    self.turns[record.run, record.group].follow(attempt)
        for record in step.records:
            if isinstance(record, Executor):
                self._add_executor(record)
            elif isinstance(record, Reservation):
                self.reservations[id(record)] = record
            elif isinstance(record, Span):
                self.spans.append(record)
            elif isinstance(record, Entry):
                self.events.append(record)

    def _add_executor(self, executor: Executor) -> None:
        if executor.workload:
            self.pods[executor.workload.id] = executor
        if executor.attempts:
            self._add_attempt(executor, executor.attempts[-1])
        elif executor.removed:
            self.withdrawn.add((executor.run, executor.group, executor.index))

    def _add_attempt(self, executor: Executor, attempt: Attempt) -> None:
        if attempt.id not in self.placements:
            run = self.runs[executor.run]
            groups, workload = run.application.groups, executor.workload
            group = (
                workload.group if workload else next(g for g in groups if g.name == executor.group)
            )
            ended = executor.attempts[-2].end if len(executor.attempts) > 1 else None
            since = max(ready_since(run, attempt.start), ended or run.submitted)
            if group.parallelism:
                turns = self.turns.setdefault((run.id, group.name), Turns(group.parallelism))
                since = turns.take(attempt, since)
            name = workload.name if workload else None
            gpu = self.gpu_of(group, attempt.grants)
            placement = Placement(run, group, executor.index, attempt, since, name, executor, gpu)
            self.placements[attempt.id] = placement
            self.by_run.setdefault(run.id, []).append(placement)
