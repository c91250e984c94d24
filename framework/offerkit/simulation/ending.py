"""When a simulation is over, if services would keep it going for ever."""

from collections.abc import Callable

from offerkit.core.scheduler import Step
from offerkit.model.applications import Group
from offerkit.model.runs import Executor, ExecutorState, Run
from offerkit.model.settings import Settings

Key = tuple[str, str, int]  # An executor's run, group and index.

# Attempts beyond its retries, with no run coming or ending. A service may evict it for ever.
_IN_VAIN = 10


class Ending:
    """It is over when the other work has done all it can, and each service has had one round.

    A round is a service's run time and its longest backoff. Work that still waits gets two more,
    since it may need one to reserve a service's room and one to get it.
    """

    def __init__(self, settings: Settings, anything_waits: Callable[[], bool]) -> None:
        self.cut_short = False
        self._settings = settings
        self._anything_waits = anything_waits
        self._groups: dict[str, dict[str, Group]] = {}  # By run, then by name.
        self._rounds: dict[str, dict[Key, float]] = {}  # Of services that have started, by run.
        self._busy: set[Key] = set()  # Other executors, whose attempt will end by itself.
        self._first_attempts: dict[Key, int] = {}  # Since a run last came or ended.
        self._settled = 0.0
        self._deadline: float | None = None  # Worked out once all has settled.

    def see(self, step: Step, now: float) -> None:
        for run in (record for record in step.records if isinstance(record, Run)):
            if run.id not in self._groups or run.ended is not None:
                self._groups[run.id] = {group.name: group for group in run.application.groups}
                self._first_attempts.clear()
                self._put_off(now)
            if run.ended is not None:
                self._rounds.pop(run.id, None)
        for record in step.records:
            if isinstance(record, Executor) and record.attempts:
                self._see_executor(record, now)

    def _see_executor(self, executor: Executor, now: float) -> None:
        key, attempt = (executor.run, executor.group, executor.index), executor.attempts[-1]
        workload = executor.workload
        group = workload.group if workload else self._groups[executor.run][executor.group]
        limits = [each for each in (group.process.runs_for, group.max_runtime) if each is not None]
        if group.is_service:
            if limits and attempt.end is None and key not in self._rounds.get(executor.run, ()):
                length = min(limits) + self._settings.failures.max_backoff
                self._rounds.setdefault(executor.run, {})[key] = length
                self._put_off(now + length)
            return
        self._busy.discard(key)
        tries = attempt.number - self._first_attempts.setdefault(key, attempt.number)
        if tries > group.retries + _IN_VAIN:
            return
        self._put_off(max(now, executor.not_before or now))
        if attempt.end is None and (limits or attempt.state is ExecutorState.STARTING):
            self._busy.add(key)

    def _put_off(self, until: float) -> None:
        self._settled, self._deadline = max(self._settled, until), None

    def comes_before(self, time: float) -> bool:
        if not self._rounds or self._busy or time <= self._settled:
            return False
        if self._deadline is None:
            self._deadline = self._settled + (self._patience() if self._anything_waits() else 0)
        self.cut_short = time > self._deadline
        return self.cut_short

    def _patience(self) -> float:
        longest = max(max(rounds.values()) for rounds in self._rounds.values())
        preemption = self._settings.preemption
        delays = self._settings.reservations.delay + preemption.delay + preemption.protect_for
        return 2 * longest + delays
