"""A copy of the core to try things on, with a cluster in which every launch works."""

import heapq
from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from offerkit.core.asks import Ask, Placed
from offerkit.core.claims import ends_by
from offerkit.core.exporting import restore_state, resume, workload_ids
from offerkit.core.scheduler import Core, Step
from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import Accept, Kill, Launch
from offerkit.model.events import Connected, Event, ExecutorChanged, NodeChanged, WorkloadWithdrawn
from offerkit.model.nodes import Node, Offer
from offerkit.model.ports import without_ports
from offerkit.model.requests import Request
from offerkit.model.runs import ExecutorState
from offerkit.model.settings import Settings
from offerkit.model.state import State, Taken

_MOST_STEPS = 2000


class Forecast(NamedTuple):
    starts: dict[Ask, tuple[float, str]]  # When, and on which node.
    victims: list[Placed]


def offer_of(node: Node, taken: Taken) -> Offer:
    """It counts none of our executors, so the core subtracts them, and it never goes stale."""
    free = {name: total - taken.amounts.get(name, 0) for name, total in node.resources.items()}
    return Offer(node.name, node.name, free, without_ports(node.ports, taken.ports))


class Projection:
    """It takes `state` over."""

    def __init__(
        self, state: State, settings: Settings, capabilities: Capabilities, paused: bool = False
    ) -> None:
        self.core = Core(settings, replace(capabilities, exclusive_offers=False), paused)
        self.now = state.now
        self._ends: list[tuple[float, str]] = []
        self._victims: dict[str, Placed] = {}
        restore_state(self.core, state)
        live = list(self.core.parts.attempts.live.values())
        report: list[Event] = [NodeChanged(node) for node in state.nodes]
        report += (offer_of(node, state.others.get(node.name, Taken())) for node in state.nodes)
        report.append(Connected(workload_ids(state)))
        self._follow(resume(self.core, state, [*report, *self._start(live)]))

    def close(self) -> None:
        """The collector does not follow a `Placed`, so it could never free these cycles."""
        for placed in self.core.parts.attempts.live.values():
            placed.node.live.clear()

    def step(self, inputs: Iterable[Event | Request] = ()) -> list[Launch]:
        """Raises the `InputError` of a request that is refused."""
        step = self.core.step(inputs, self.now)
        for reply in step.replies:
            if isinstance(reply, Exception):
                raise reply
        return self._follow(step)

    def _follow(self, step: Step) -> list[Launch]:
        self._last, live = step, self.core.parts.attempts.live
        launches = [each for c in step.commands if isinstance(c, Accept) for each in c.launches]
        for command in step.commands:
            if isinstance(command, Kill) and (placed := live.get(command.attempt)):
                heapq.heappush(self._ends, (ends_by(placed, self.now) or 0, command.attempt))
                if command.preempted:
                    self._victims[command.attempt] = placed
        if launches:
            launches += self.step(self._start([live[each.attempt.id] for each in launches]))
        return launches

    def _start(self, started: list[Placed]) -> list[Event]:
        for placed in started:
            since, limit = placed.attempt.running_since, placed.ask.group.max_runtime
            if limit is not None:
                end = (self.now if since is None else since) + limit
                heapq.heappush(self._ends, (end, placed.attempt.id))
        return [ExecutorChanged(placed.attempt.id, ExecutorState.RUNNING) for placed in started]

    def forecast(self, asks: Collection[Ask]) -> Forecast:
        """Goes on until these have started, as if all work finished at its `max_runtime`."""
        self.core.paused = False
        waiting, starts = set(asks), {}
        live = self.core.parts.attempts.live
        for _ in range(_MOST_STEPS):
            for launch in self.step(self._ended()):
                if (ask := live[launch.attempt.id].ask) in waiting:
                    waiting.remove(ask)
                    starts[ask] = (self.now, launch.attempt.node)
            times = [at for at, _ in self._ends[:1]]
            times += [] if self._last.wake_at is None else [self._last.wake_at]
            if not (waiting and times):
                break
            self.now = max(self.now, min(*times, self._last.renew_at or times[0]))
        return Forecast(starts, list(self._victims.values()))

    def _ended(self) -> list[Event]:
        events: list[Event] = []
        while self._ends and self._ends[0][0] <= self.now:
            attempt = heapq.heappop(self._ends)[1]
            if placed := self.core.parts.attempts.live.get(attempt):
                events += [WorkloadWithdrawn(placed.ask.id)] if placed.ask.workload else []
                events.append(ExecutorChanged(attempt, ExecutorState.FINISHED))
        return events
