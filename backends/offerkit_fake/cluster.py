"""The fake cluster in virtual time: it takes commands, runs executors and reports events."""

import heapq
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import count

from msgspec.structs import replace

from offerkit.model.applications import Process
from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import (
    Accept,
    Command,
    DeclineOffers,
    Kill,
    Launch,
    Reconcile,
    Revive,
    Suppress,
)
from offerkit.model.devices import Grant
from offerkit.model.events import (
    Connected,
    Event,
    ExecutorChanged,
    NodeChanged,
    NodeRemoved,
    WorkloadWithdrawn,
)
from offerkit.model.nodes import Node
from offerkit.model.resources import GPU, Amounts
from offerkit.model.runs import ExecutorState
from offerkit.model.state import Taken
from offerkit_fake.allocators import ExclusiveAllocator, StandingAllocator, within
from offerkit_fake.faults import Faults
from offerkit_fake.machine import Machine, Task, covers

_TROUBLE_WITHIN = 60.0  # How soon trouble strikes an executor that would run for ever.


class FakeCluster:
    def __init__(
        self, nodes: Sequence[Node], exclusive: bool = False, faults: Faults | None = None
    ) -> None:
        self.capabilities = Capabilities(
            gpu_shares=True, exclusive_offers=exclusive, tells_finishes=True
        )
        self.faults = faults or Faults()
        # A snapshot of Mesos may have parts, and here there are no pools to draw on them.
        self.machines = {node.name: Machine(replace(node, parts=())) for node in nodes}
        self.mesos = ExclusiveAllocator(self.machines) if exclusive else None
        self.tasks: dict[str, Task] = {}
        self.in_flight: dict[str, Task] = {}
        self.unfit: list[str] = []  # Launches that failed the cluster's own arithmetic.
        self.now = 0.0
        self._allocator = self.mesos or StandingAllocator(self.machines)
        self._random = random.Random(self.faults.seed)
        self._agenda: list[tuple[float, tuple[str, int], Task | Callable[[], None]]] = []
        self._order = count()
        self._news_due: dict[str, float] = {}
        self._events: list[Event] = []
        self.connect()

    def connect(self, workloads: frozenset[str] = frozenset()) -> None:
        """Reports the cluster as to a scheduler that has just started."""
        self._allocator.restart()
        self._events = [NodeChanged(machine.node) for machine in self.machines.values()]
        self._events.append(Connected(workloads))

    def resume(
        self,
        running: Iterable[Launch],
        others: Mapping[str, Taken],
        workloads: frozenset[str],
        now: float,
    ) -> None:
        self.now = now
        self.connect(workloads)
        for name, taken in others.items():
            if name in self.machines:
                self.machines[name].resume(taken)
        for launch in running:
            attempt, machine = launch.attempt, self.machines.get(launch.attempt.node)
            if machine and machine.has_gpus(task := machine.task_for(launch)):
                since = now if attempt.running_since is None else attempt.running_since
                self._begin(task, launch.group.process, since, launch.index)
            else:
                self._refuse(attempt.id, "its node is gone or has shrunk", node_at_fault=False)

    def poll(self, now: float) -> list[Event]:
        self._advance(now)
        events, self._events = self._events, []
        return [*events, *self._allocator.offers(now)]

    def next_change(self) -> float | None:
        if self._events or (self._allocator.changed and not (self.mesos and self.mesos.suppressed)):
            return self.now
        while self._agenda and self._is_over(self._agenda[0][2]):
            heapq.heappop(self._agenda)
        return self._agenda[0][0] if self._agenda else None

    def next_renewal(self) -> float | None:
        return self.mesos.next_expiry() if self.mesos else None

    def apply(self, commands: Sequence[Command], now: float) -> None:
        self._advance(now)
        for command in commands:
            match command:
                case Accept():
                    self._accept(command)
                case Kill(attempt):
                    self.end(attempt, ExecutorState.KILLED)
                case Reconcile(attempts):
                    self._reconcile(attempts)
                case DeclineOffers(node, offers, seconds) if self.mesos:
                    self.mesos.decline(node, offers, now + seconds)
                case Revive() if self.mesos:
                    self.mesos.revive()
                case Suppress() if self.mesos:
                    self.mesos.suppressed = True

    def put_node(self, node: Node) -> None:
        """Adds a node, or changes the labels, taints, cordon or devices of one."""
        self.machines.setdefault(node.name, Machine(node)).follow(node)
        self._allocator.changed[node.name] = None
        self._events.append(NodeChanged(node))

    def lose_node(self, name: str, downtime: float | None = None) -> None:
        if machine := self.machines.pop(name, None):
            self.rescind(name)
            if self.mesos:  # Its allocator drops an agent's filters with the agent.
                self.mesos.refusals.pop(name, None)
            for task in [*machine.tasks.values(), *self.in_flight.values()]:
                if task.node == name:
                    self.tasks.pop(task.id, None)
                    self.in_flight.pop(task.id, None)
            self._events.append(NodeRemoved(name))
            if downtime is not None:
                self._at(self.now + downtime, partial(self.put_node, machine.node))

    def rescind(self, node: str) -> None:
        if self.mesos:
            self._events += self.mesos.rescind(node)

    def occupy(self, node: str, name: str, amounts: Amounts, grants: Sequence[Grant] = ()) -> bool:
        """Another scheduler takes room and devices, if it can get them all."""
        machine = self.machines[node]
        free = self.mesos.unoffered(machine).resources if self.mesos else machine.free
        if not covers(free, (), amounts, ()) or (GPU in amounts and GPU in machine.devices.served):
            return False
        on_offer = self.mesos and self.mesos.held.get(node)
        if grants and (on_offer or machine.devices.refusal(name, grants)):
            return False
        machine.add(Task(name, node, dict(amounts), grants=tuple(grants)))
        self._allocator.changed[node] = None
        return True

    def vacate(self, node: str, name: str) -> None:
        self.machines[node].remove(self.machines[node].tasks[name])
        self._allocator.changed[node] = None

    def run(self, task: Task) -> None:
        self.machines[task.node].add(task)
        self.tasks[task.id] = task
        self._allocator.changed[task.node] = None
        if task.ends_at is not None:
            self._at(task.ends_at, task)

    def end(self, attempt: str, state: ExecutorState, exit_code: int | None = None) -> None:
        if task := self.tasks.pop(attempt, None):
            self.machines[task.node].remove(task)
            self._allocator.changed[task.node] = None
            if task.workload:
                self._events.append(WorkloadWithdrawn(task.workload))
        elif not self.in_flight.pop(attempt, None):
            state = ExecutorState.LOST
        self._tell(ExecutorChanged(attempt, state, exit_code))

    def _at(self, time: float, what: Task | Callable[[], None]) -> None:
        # Ends at one instant go by id, so that a resumed cluster has them in the same order.
        order = (what.id if isinstance(what, Task) else "", next(self._order))
        heapq.heappush(self._agenda, (time, order, what))

    def _is_over(self, what: Task | Callable[[], None]) -> bool:
        return isinstance(what, Task) and self.tasks.get(what.id) is not what

    def _advance(self, now: float) -> None:
        while self._agenda and self._agenda[0][0] <= now:
            time, _, what = heapq.heappop(self._agenda)
            self.now = max(self.now, time)
            if not isinstance(what, Task):
                what()
            elif not self._is_over(what):
                state = ExecutorState.FAILED if what.exit_code else ExecutorState.FINISHED
                self.end(what.id, state, what.exit_code)
        self.now = max(self.now, now)

    def _happens(self, chance: float) -> bool:
        return chance > 0 and self._random.random() < chance

    def _accept(self, accept: Accept) -> None:
        machine = self.machines.get(accept.node)
        tasks = [machine.task_for(launch) for launch in accept.launches] if machine else []
        offer = self.mesos.answer(accept.node, accept.offers) if self.mesos else None
        if not machine or (self.mesos and not offer) or self._happens(self.faults.rescind):
            for launch in accept.launches:
                self._refuse(launch.attempt.id, "offer rescinded", node_at_fault=False)
        elif offer and not within(offer, tasks):
            for task in tasks:
                self._refuse_unfit(task, "more than was offered")
        else:
            for launch, task in zip(accept.launches, tasks, strict=True):
                self._send_on(launch, task)

    def _send_on(self, launch: Launch, task: Task) -> None:
        if self._happens(self.faults.drop):
            return
        self.in_flight[task.id] = task
        # A Mesos master counts a launch as it accepts it, so only the news of it can be late.
        if self.faults.launch_delay and not self.mesos:
            delay = self._random.uniform(0, self.faults.launch_delay)
            self._at(self.now + delay, partial(self._arrive, launch, task))
        else:
            self._arrive(launch, task)

    def _arrive(self, launch: Launch, task: Task) -> None:
        if not self.in_flight.pop(task.id, None):
            return
        machine = self.machines[task.node]
        if cause := machine.mismatch(launch) or machine.refusal(task) or self._elsewhere(task):
            self._refuse_unfit(task, cause)
        elif self._happens(self.faults.refuse):
            self._refuse(task.id, "launch refused", node_at_fault=True)
        else:
            self._begin(task, launch.group.process, self.now, launch.index)

    def _elsewhere(self, task: Task) -> str | None:
        """Names a shared claim of the task that has its devices on another node."""
        for claim in (grant.claim for grant in task.grants if grant.shared):
            for name, machine in self.machines.items():
                if name != task.node and claim in machine.devices.holdings:
                    return f"the claim {claim} is on {name}"
        return None

    def _begin(self, task: Task, process: Process, since: float, index: int = 0) -> None:
        runs_for, block = process.runs_for, process.blocks.get("fake", {})
        if index in block.get("indexes", [index]):
            task.exit_code = block.get("exit_code", 0)
        task.ends_at = None if runs_for is None else max(since + runs_for, self.now)
        span = _TROUBLE_WITHIN if runs_for is None else runs_for
        if self._happens(self.faults.crash):
            task.ends_at, task.exit_code = self.now + self._random.uniform(0, span), 1
        if self._happens(self.faults.lose_node):
            lose = partial(self.lose_node, task.node, self.faults.node_downtime)
            self._at(self.now + self._random.uniform(0, span), lose)
        self.run(task)
        self._tell(ExecutorChanged(task.id, ExecutorState.RUNNING, backend_id=task.id))

    def _refuse_unfit(self, task: Task, cause: str) -> None:
        self.unfit.append(f"{task.id} on {task.node}: {cause}")
        self._refuse(task.id, f"launch refused: {cause}", node_at_fault=False)

    def _refuse(self, attempt: str, reason: str, node_at_fault: bool) -> None:
        lost = ExecutorState.LOST
        self._tell(ExecutorChanged(attempt, lost, reason=reason, node_at_fault=node_at_fault))

    def _reconcile(self, attempts: Sequence[str]) -> None:
        for attempt in attempts:
            if attempt in self.tasks:
                self._tell(ExecutorChanged(attempt, ExecutorState.RUNNING, backend_id=attempt))
            elif attempt not in self.in_flight:
                self._refuse(attempt, "unknown to the cluster", node_at_fault=False)

    def _tell(self, news: ExecutorChanged) -> None:
        """News of one attempt may be late or repeated, but keeps its order."""
        for _ in range(1 + self._happens(self.faults.repeat)):
            if self.faults.update_delay or news.attempt in self._news_due:
                due = self.now + self._random.uniform(0, self.faults.update_delay)
                due = self._news_due[news.attempt] = max(due, self._news_due.get(news.attempt, 0))
                self._at(due, partial(self._deliver, news, due))
            else:
                self._events.append(news)

    def _deliver(self, news: ExecutorChanged, due: float) -> None:
        self._events.append(news)
        if self._news_due.get(news.attempt) == due:
            del self._news_due[news.attempt]
