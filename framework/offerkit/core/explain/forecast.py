"""A copy of the core to try things on, with a cluster in which every launch works."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from offerkit.core.engine import checkpoint
from offerkit.core.engine.engine import Engine, Step
from offerkit.core.state.asks import Allocation, Ask
from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import Accept, Kill, Launch
from offerkit.model.events import Connected, Event, ExecutorChanged, NodeChanged, WorkloadWithdrawn
from offerkit.model.nodes import Node, Offer
from offerkit.model.ports import without_ports
from offerkit.model.requests import Request
from offerkit.model.runs import Attempt, ExecutorState
from offerkit.model.settings import Settings
from offerkit.model.state import State, Taken

ShouldStop = Callable[[], bool]  # The caller's deadline, since the core has no clock.

_MOST_STEPS = 2000  # So that a forecast ends without a deadline too.


class Forecast(NamedTuple):
    starts: dict[Ask, tuple[float, str]]  # When, and on which node.
    victims: list[Allocation]
    stopped_at: float | None = None  # If it stopped early: no other ask starts before this time.


def offer_of(node: Node, taken: Taken) -> Offer:
    """An offer of all that others leave of a node. The core subtracts ours, so it stays true."""
    free = {name: total - taken.amounts.get(name, 0) for name, total in node.resources.items()}
    ports = without_ports(node.ports, taken.ports)
    return Offer(node.name, node.name, free, ports, holdings=taken.holdings)


def _just_runs(attempt: Attempt) -> bool:
    """Whether the news that it runs would change nothing."""
    return attempt.state is ExecutorState.RUNNING and not (attempt.stop or attempt.unreachable)


def _running(attempts: list[str]) -> list[Event]:
    return [ExecutorChanged(attempt, ExecutorState.RUNNING) for attempt in attempts]


class Projection:
    """A private core that simulates forward from `state`, assuming that every launch works.

    It changes the records in `state`, so pass a copy.
    """

    def __init__(
        self, state: State, settings: Settings, capabilities: Capabilities, paused: bool = False
    ) -> None:
        self._engine = Engine(settings, replace(capabilities, exclusive_offers=False), paused)
        self.wiring = self._engine.wiring
        self.now = state.now
        self._allocations = self.wiring.cluster.accounts.allocations
        self._victims: dict[str, Allocation] = {}
        checkpoint.load(self.wiring, state)
        report: list[Event] = [NodeChanged(node) for node in state.nodes]
        report += (offer_of(node, state.others.get(node.name, Taken())) for node in state.nodes)
        live = self._allocations.values()
        unsure = [key for key, each in self._allocations.items() if not _just_runs(each.attempt)]
        self.wiring.statuses.unsure = unsure
        self._ends = list(self._limits_of(live))
        heapq.heapify(self._ends)
        report += (Connected(state.workload_ids()), *_running(unsure))
        self._follow(self._engine.resume(state, report))
        if paused:  # It has run no cycle, which would have put a `fair` queue in order.
            self.wiring.pending.follow_changes()

    def step(self, inputs: Iterable[Event | Request] = ()) -> list[Launch]:
        """Steps, and returns the launches. Raises the `InputError` of a request that is refused."""
        step = self._engine.step(inputs, self.now)
        for reply in step.replies:
            if isinstance(reply, Exception):
                raise reply
        return self._follow(step)

    def _follow(self, step: Step) -> list[Launch]:
        self._last, live = step, self._allocations
        launches = [each for c in step.commands if isinstance(c, Accept) for each in c.launches]
        for command in step.commands:
            if isinstance(command, Kill) and (allocation := live.get(command.attempt)):
                heapq.heappush(self._ends, (allocation.ends_by(self.now) or 0, command.attempt))
                if command.preempted:
                    self._victims[command.attempt] = allocation
        if started := [each.attempt.id for each in launches]:
            for end in self._limits_of(map(live.__getitem__, started)):
                heapq.heappush(self._ends, end)
            launches += self.step(_running(started))
        return launches

    def _limits_of(self, allocations: Iterable[Allocation]) -> Iterator[tuple[float, str]]:
        """When each attempt reaches its `max_runtime`, if it has one."""
        for each in allocations:
            if (limit := each.ask.group.max_runtime) is not None:
                since = each.attempt.running_since
                yield (self.now if since is None else since) + limit, each.attempt.id

    def forecast(self, asks: Collection[Ask], should_stop: ShouldStop) -> Forecast:
        """Goes on until these have started, as if all work finished at its `max_runtime`.

        It asks `should_stop` before each step.
        """
        self._engine.paused = False
        waiting, starts = set(asks), {}
        live = self._allocations
        for _ in range(_MOST_STEPS):
            if should_stop():
                break
            for launch in self.step(self._ended()):
                if (ask := live[launch.attempt.id].ask) in waiting:
                    waiting.remove(ask)
                    starts[ask] = (self.now, launch.attempt.node)
            if not waiting or (due := self._next_time()) is None:
                return Forecast(starts, list(self._victims.values()))
            self.now = max(self.now, due)
        return Forecast(starts, list(self._victims.values()), stopped_at=self.now)

    def _next_time(self) -> float | None:
        """When the next step is due, or `None` if only renewals remain."""
        while self._ends and self._ends[0][1] not in self._allocations:
            heapq.heappop(self._ends)  # Evicted before its `max_runtime`.
        times = [at for at, _ in self._ends[:1]]
        times += [] if self._last.wake_at is None else [self._last.wake_at]
        return min(*times, self._last.renew_at or times[0]) if times else None

    def _ended(self) -> list[Event]:
        events: list[Event] = []
        while self._ends and self._ends[0][0] <= self.now:
            attempt = heapq.heappop(self._ends)[1]
            if allocation := self._allocations.get(attempt):
                events += [WorkloadWithdrawn(allocation.ask.id)] if allocation.ask.workload else []
                # A victim that is said to have finished would not run again.
                end = ExecutorState.KILLED if allocation.attempt.stop else ExecutorState.FINISHED
                events.append(ExecutorChanged(attempt, end))
        return events
