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


class History:
    """It keeps the records themselves, which the core goes on changing."""

    def __init__(self) -> None:
        self.runs: dict[str, Run] = {}
        self.placements: dict[str, Placement] = {}
        self.reservations: dict[int, Reservation] = {}
        self.last_change = 0.0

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
            group = next(group for group in run.application.groups if group.name == executor.group)
            self.placements[attempt.id] = Placement(run, group, executor.index, attempt)
