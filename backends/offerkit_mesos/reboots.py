"""Telling a task that went down with its agent from one that brings its own executor down."""

from msgspec.structs import replace

from offerkit.model.events import ExecutorChanged
from offerkit.model.runs import ExecutorState
from offerkit_mesos.masters import Raw

EXCUSED = 3  # Attempts of one executor.

_MOST_REMEMBERED = 100_000


class Reboots:
    """Mesos reports both alike, so only their number tells them apart."""

    def __init__(self) -> None:
        self._excused: dict[str, set[str]] = {}  # The attempts' numbers, by executor.

    def excuse(self, status: Raw, news: ExecutorChanged) -> ExecutorChanged:
        """The news as a loss, if a reboot may be its cause. A repeated update fares alike."""
        if (status["state"], status.get("reason")) != ("TASK_FAILED", "REASON_EXECUTOR_TERMINATED"):
            return news
        executor, _, number = news.attempt.rpartition(".")
        excused = self._excused[executor] = self._excused.pop(executor, set())
        if len(self._excused) > _MOST_REMEMBERED:
            del self._excused[next(iter(self._excused))]
        if len(excused) < EXCUSED:
            excused.add(number)
        return replace(news, state=ExecutorState.LOST) if number in excused else news
