"""Protecting an executor that starts soon after its application was evicted.

It is the youngest, so it would otherwise be the cheapest victim again and again. The history is
kept by application, since an evicted pod comes back as another pod.
"""

from functools import partial

from offerkit.core.lifecycle.suspensions import application_key
from offerkit.core.state.asks import Allocation, LiveRun
from offerkit.core.state.cluster import ClusterState
from offerkit.model.state import State

_REMEMBERED_FOR = 3600.0
_DOUBLINGS = 3
_KEPT = 16  # Evictions of one application.


class RecentEvictions:
    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._times: dict[str, list[float]] = {}

    def __bool__(self) -> bool:
        return bool(self._times)

    def dump(self, state: State) -> None:
        state.evictions = self._times

    def load(self, state: State) -> None:
        for key, times in state.evictions.items():
            self._remember(key, times)

    def add(self, run: LiveRun) -> None:
        key, now = application_key(run.record), self._cluster.clock.now
        times = [*(at for at in self._times.get(key, ()) if at < now), now][-_KEPT:]
        self._cluster.outbox.note("evictions", key, times)
        self._remember(key, times)

    def _remember(self, key: str, times: list[float]) -> None:
        self._times[key] = times
        longest = self._cluster.settings.preemption.protect_for * 2**_DOUBLINGS
        until = times[-1] + _REMEMBERED_FOR + max(longest, _REMEMBERED_FOR)
        self._cluster.clock.renewals.set(("evictions", key), until, partial(self._forget, key))

    def _forget(self, key: str) -> None:
        del self._times[key]
        self._cluster.outbox.note("evictions", key, None)

    def before(self, allocation: Allocation) -> int:
        """How often its application was evicted in the hour before it started."""
        times = self._times and self._times.get(application_key(allocation.ask.run.record))
        if not times:
            return 0
        start = allocation.attempt.start
        return sum(start - _REMEMBERED_FOR <= at <= start for at in times)

    def protected_until(self, allocation: Allocation) -> float | None:
        """When its protection ends, if it has any now. Each earlier eviction doubles it."""
        if not (count := self.before(allocation)):
            return None
        length = self._cluster.settings.preemption.protect_for * 2 ** min(count - 1, _DOUBLINGS)
        until: float = allocation.attempt.start + length
        return until if until > self._cluster.clock.now else None
