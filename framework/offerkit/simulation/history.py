"""What happened in a simulation, gathered from the core's records."""

from msgspec import Struct

from offerkit.core.scheduler import Step
from offerkit.model.applications import Group
from offerkit.model.reservations import Reservation
from offerkit.model.runs import Attempt, Executor, Run


class Placement(Struct, frozen=True):
    run: Run
    group: Group
    index: int
    attempt: Attempt
    waiting_since: float
    workload: str | None


class History:
    """It keeps the records themselves, which the core goes on changing."""

    def __init__(self, origin: float = 0.0) -> None:
        self.origin = origin  # The time at which the simulation starts.
        self.runs: dict[str, Run] = {}
        self.placements: dict[str, Placement] = {}
        self.reservations: dict[int, Reservation] = {}
        self.last_change = origin

    def add(self, step: Step, now: float) -> None:
        self.runs.update((record.id, record) for record in step.records if isinstance(record, Run))
        for record in step.records:
            if isinstance(record, Executor) and record.attempts:
                self._add_attempt(record, record.attempts[-1])
            elif isinstance(record, Reservation):
                self.reservations[id(record)] = record
        if step.records:
            self.last_change = now

    def _add_attempt(self, executor: Executor, attempt: Attempt) -> None:
        if attempt.id not in self.placements:
            run = self.runs[executor.run]
            groups, workload = run.application.groups, executor.workload
            group = (
                workload.group if workload else next(g for g in groups if g.name == executor.group)
            )
            ended = executor.attempts[-2].end if len(executor.attempts) > 1 else None
            since, name = (
                run.submitted if ended is None else ended,
                workload.name if workload else None,
            )
            self.placements[attempt.id] = Placement(
                run, group, executor.index, attempt, since, name
            )
