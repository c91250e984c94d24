"""Holding a run back until those in its `after` have ended, and then releasing or failing it."""

from collections import defaultdict

from msgspec.structs import replace

from offerkit.core.lifecycle.runs import Runs
from offerkit.core.state.asks import LiveRun
from offerkit.core.state.cluster import ClusterState
from offerkit.model.pipelines import why_broken
from offerkit.model.runs import RunState


class Pipelines:
    def __init__(self, cluster: ClusterState, runs: Runs) -> None:
        self._cluster = cluster
        self._runs = runs
        self._followers: dict[str, list[LiveRun]] = defaultdict(list)  # By the awaited run's id.

    def review(self) -> None:
        """Follows the runs that have come or ended in this step, down each whole chain."""
        runs = self._runs
        while runs.new_followers or runs.just_ended:
            new, runs.new_followers = runs.new_followers, []
            results, runs.just_ended = runs.just_ended, {}
            for run in new:
                self._register(run, results)
            followers = [run for key in results for run in self._followers.pop(key, ())]
            for run in dict.fromkeys([*new, *followers]):
                if run.record.ended is None:
                    self._judge(run, results)

    def _register(self, run: LiveRun, results: dict[str, RunState]) -> None:
        for key in (each.run for each in run.record.awaits if each.result is None):
            self._followers[key].append(run)
            if (awaited := self._runs.by_id.get(key)) is None:
                results.setdefault(key, RunState.KILLED)  # It was left out of the state.
            elif awaited.record.ended is not None:
                results[key] = awaited.record.state

    def _judge(self, run: LiveRun, results: dict[str, RunState]) -> None:
        record = run.record
        record.awaits = tuple(
            each if each.result else replace(each, result=results.get(each.run))
            for each in record.awaits
        )
        self._cluster.outbox.record(record)
        if cause := why_broken(record):
            self._runs.end(run, RunState.FAILED, cause)
            return
        self._runs.suspensions.show(run)
        if not record.unmet:
            record.eligible = self._cluster.clock.now
            for ask in run.asks.values():
                self._runs.enqueue(ask, ())
