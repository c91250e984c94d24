"""Stepping a core against a virtual cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter

from offerkit.backend import VirtualCluster
from offerkit.core.scheduler import Core, Step
from offerkit.model import journal
from offerkit.model.applications import Application
from offerkit.model.errors import InputError
from offerkit.model.pipelines import bind, in_order
from offerkit.model.requests import Request, Submit
from offerkit.model.runs import Run, new_run
from offerkit.model.state import State

# Exclusive offers are refused and made again every few seconds, even if nothing happens for
# months. After this long without news, those rounds are spaced out: each waits for a fifth of
# the time that has been quiet.
_QUIET = 600.0


def in_time_order(workload: Iterable[Application]) -> list[tuple[float, Application]]:
    """By time. One that comes after others is put off until they have been submitted."""
    times: dict[str, float] = {}
    timed = []
    for application in in_order(list(workload)):
        awaited = [times.get(each.application, 0.0) for each in application.after]
        times[application.name] = max([application.submit_at, *awaited])
        timed.append((times[application.name], application))
    return sorted(timed, key=itemgetter(0))


class Driver:
    def __init__(
        self,
        core: Core,
        cluster: VirtualCluster,
        workload: Iterable[Application] = (),
        on_step: Callable[[Step], None] = lambda step: None,
    ) -> None:
        self.core = core
        self.cluster = cluster
        self.now = 0.0
        self.submitted = 0
        self.on_step = on_step
        # Called when all of this instant is done, with the time that comes next.
        self.on_rest: Callable[[float], None] | None = None
        self._newest: dict[str, Run] = {}  # By name. The core goes on changing these records.
        self._last = Step()
        self._last_news = 0.0
        self.expect(workload)

    def expect(self, workload: Iterable[Application]) -> None:
        """Each one's `submit_at` counts from now."""
        self._origin = self.now
        self._arrivals = deque(in_time_order(workload))

    def resume(self, state: State) -> None:
        """Goes on from a snapshot. Arrivals count from its time."""
        self.now = self._origin = self._last_news = state.now
        self.core.restore(state)
        self.cluster.resume(self.core.view.running(), state.others, state.workload_ids(), self.now)
        step = self.core.resume(state, self.cluster.poll(self.now))
        step.records[:0] = [*state.runs, *state.executors, *state.reservations]
        self._follow(step)

    def _next_arrival(self) -> float | None:
        return self._origin + self._arrivals[0][0] if self._arrivals else None

    def submission(self, application: Application) -> Submit:
        self.submitted += 1
        sequence = self.core.next_sequence()
        name, awaits = application.name, bind(application, self._newest.get)
        run = new_run(f"{name}-{sequence}", application, sequence, self.now, awaits=awaits)
        self._newest[name] = run
        return Submit(run)

    def step(self, requests: Sequence[Request] = ()) -> Step:
        """All that is due now enters one step."""
        arrivals = []
        while (at := self._next_arrival()) is not None and at <= self.now:
            arrivals.append(self.submission(self._arrivals.popleft()[1]))
        step = self.core.step([*self.cluster.poll(self.now), *arrivals, *requests], self.now)
        for reply in step.replies[: len(arrivals)]:
            if isinstance(reply, InputError):
                raise reply
        step.records[:0] = [journal.submitted(arrival.run) for arrival in arrivals]
        self._follow(step)
        return step

    def _follow(self, step: Step) -> None:
        self._last = step
        for run in (record for record in step.records if isinstance(record, Run)):
            if run.sequence >= self._newest.get(run.application.name, run).sequence:
                self._newest[run.application.name] = run
        self.on_step(step)
        self.cluster.apply(step.commands, self.now)

    def run(self, until: float | None = None) -> None:
        """Runs up to `until`, or until only renewals remain."""
        while (due := self._next_time(until)) is not None:
            self._advance(due)
            self.step()
        self._advance(until or 0.0)

    def run_to_end(self, comes_before: Callable[[float], bool]) -> None:
        """As `run`, but once all has arrived it also stops where the end comes before a time."""
        while (due := self._next_time(None)) is not None:
            if due > self.now and not self._arrivals and comes_before(due):
                return
            self._advance(due)
            self.step()

    def _advance(self, time: float) -> None:
        if time > self.now:
            if self.on_rest:
                self.on_rest(time)
            self.now = time

    def _next_time(self, until: float | None) -> float | None:
        news = _earliest(self._next_arrival(), self._last.wake_at, self.cluster.next_change())
        renewal = _earliest(self._last.renew_at, self.cluster.next_renewal())
        if news is None and until is None:
            return None
        quiet = self.now - self._last_news
        if renewal is not None and quiet > _QUIET and self.cluster.capabilities.exclusive_offers:
            renewal = max(renewal, self.now + quiet / 5)
        due = _earliest(news, renewal)
        if due is None or (until is not None and due > until):
            return None
        if due == news and due > self.now:
            self._last_news = due
        return due


def _earliest(*times: float | None) -> float | None:
    earliest = None
    for time in times:  # Several times as fast as `min`, and every step asks thrice.
        if time is not None and (earliest is None or time < earliest):
            earliest = time
    return earliest
