"""Attempts from launch to end. Every launch and every stop has a deadline."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

from offerkit.core.asks import Ask, Placed
from offerkit.core.journal import Journal
from offerkit.core.neighbours import Neighbours
from offerkit.core.nodes import NodeState
from offerkit.core.queues import Queues
from offerkit.core.set_aside import SetAside
from offerkit.core.table import NodeTable
from offerkit.core.trial import Spot
from offerkit.model.commands import Acknowledge, Kill, Launch, Reconcile
from offerkit.model.events import ExecutorChanged
from offerkit.model.resources import GPU, MILLI
from offerkit.model.runs import ON_NODE, Attempt, Executor, ExecutorState, Stop, WrittenOff
from offerkit.model.settings import FailureSettings

KEPT_ATTEMPTS = 100  # Per executor. Preemptions and refused launches have no other bound.
WRITTEN_OFF_FOR = 14 * 86400.0  # As long as a Mesos master remembers an unreachable agent.
_ASK_AGAIN_AFTER = 3.0
_CHASE = ("chase", "")


class Attempts:
    def __init__(
        self,
        journal: Journal,
        table: NodeTable,
        queues: Queues,
        set_aside: SetAside,
        neighbours: Neighbours,
        settings: FailureSettings,
    ) -> None:
        self._journal = journal
        self._table = table
        self._queues = queues
        self._set_aside = set_aside
        self._neighbours = neighbours
        self.settings = settings
        self.on_end: Callable[[Placed], None] = lambda placed: None
        self.connected = False
        self.live: dict[str, Placed] = {}
        self.launches: dict[NodeState, list[Launch]] = {}  # Not yet in an accept.
        self.in_doubt: dict[str, float] = {}  # Since when no news has confirmed each.
        self.unreconciled: set[str] = set()  # No news since connecting; placing waits for these.
        self.written_off: dict[str, WrittenOff] = {}
        self.strays: set[str] = set()  # Ours by their labels, but unknown. Never killed unasked.
        self.overdrawn = 0  # Launches that did not fit their room. Any is a fault of the core.
        self.stopping: dict[str, Placed] = {}

    def _begin(self, ask: Ask, executor: Executor, spot: Spot, known_id: str = "") -> Attempt:
        node, earlier = spot.node, executor.attempts
        number = earlier[-1].number + 1 if earlier else 0
        attempt_id = known_id or f"{ask.id}.{executor.index}.{number}"
        host, now = node.node.host or node.name, self._journal.now
        attempt = Attempt(attempt_id, number, node.name, host, spot.gpus, spot.ports, now)
        executor.attempts = (*earlier[1 - KEPT_ATTEMPTS :], attempt)
        executor.state = ExecutorState.STARTING
        self._journal.record(executor)
        self._add(Placed(ask, executor, attempt, node))
        return attempt

    def launch(self, ask: Ask, spots: list[Spot], peers: dict[str, str]) -> None:
        """`peers` may be filled in until the step ends."""
        run, workload = ask.run.record, ask.id if ask.workload else None
        for spot in spots:
            executor = ask.executors[heapq.heappop(ask.indexes)]
            attempt = self._begin(ask, executor, spot)
            self.in_doubt[attempt.id] = attempt.start
            self.launches.setdefault(spot.node, []).append(
                Launch(
                    run.id,
                    run.application,
                    ask.group,
                    executor.index,
                    ask.count,
                    attempt,
                    peers,
                    workload,
                )
            )
        for node, count in Counter([spot.node for spot in spots]).items():
            ask.count_on(node, count)
            self.overdrawn += min(map(node.room.amounts.__getitem__, ask.demand.amounts)) < 0

    def discover(self, ask: Ask, attempt_id: str, name: str) -> None:
        """Takes up an outside workload that is on a node already, whether or not it fits."""
        node = self._table.node(name)
        devices = range(node.node.resources.get(GPU, 0) // MILLI)
        gpus = tuple(device for device in devices if node.devices[device] == MILLI)
        self._begin(ask, ask.executors[0], Spot(node, gpus[: ask.demand.whole], ()), attempt_id)
        ask.count_on(node, 1)
        self._table.touch(node)

    def adopt(self, ask: Ask, executor: Executor) -> None:
        """Takes up an attempt that was live when the state was stored."""
        attempt = executor.attempts[-1]
        placed = Placed(ask, executor, attempt, self._table.node(attempt.node))
        self._add(placed)
        ask.count_on(placed.node, 1)
        placed.node.uncounted.discard(attempt.id)  # No offer is known that could have left it out.
        self._table.touch(placed.node)
        self._limit_runtime(placed)
        if attempt.stop:
            self.stopping[attempt.id] = placed

    def _add(self, placed: Placed) -> None:
        """The caller counts it in its ask, which is cheaper for many at once."""
        self.live[placed.attempt.id] = placed
        placed.node.add(placed)
        placed.ask.up += placed.attempt.stop is None
        self._neighbours.place(
            placed.attempt.id, placed.node.name, placed.ask, placed.attempt.ports
        )

    def of(self, asks: Iterable[Ask]) -> list[Placed]:
        executors = (executor for ask in asks for executor in ask.executors)
        return [self.live[e.attempts[-1].id] for e in executors if e.state in ON_NODE]

    def connect(self) -> None:
        self.connected = True
        self.unreconciled = set(self.live)
        self.in_doubt = dict.fromkeys(self.live, self._journal.now)
        self._journal.timers.cancel(_CHASE)
        if self.live or self.written_off:
            self._ask_again((*self.live, *self.written_off))

    def _ask_again(self, attempts: tuple[str, ...] = ()) -> None:
        """A Mesos master that has just started leaves some questions unanswered."""
        if self.connected and (attempts := attempts or tuple(sorted(self.unreconciled))):
            self._journal.commands.append(Reconcile(attempts))
            self._journal.renewals.set(
                ("reconcile", ""), self._journal.now + _ASK_AGAIN_AFTER, self._ask_again
            )

    def update(self, news: ExecutorChanged) -> None:
        if news.receipt is not None:
            self._journal.commands.append(Acknowledge(news.receipt))
        placed = self.live.get(news.attempt)
        if placed is None:
            self._update_unknown(news)
            return
        attempt = placed.attempt
        self.unreconciled.discard(attempt.id)
        if news.unreachable or (news.unlisted and _may_run_unseen(placed)):
            self.in_doubt.setdefault(attempt.id, self._journal.now)
            return
        self.in_doubt.pop(attempt.id, None)
        attempt.backend_id = news.backend_id or attempt.backend_id
        if news.state not in ON_NODE:
            attempt.exit_code = news.exit_code
            self._blame(placed, news)
            if news.may_return:
                self.write_off(placed, news.reason)
            else:
                self.end(placed, news.state, news.reason)
            return
        if attempt.stop:
            # The kill may have overtaken its launch.
            self._kill(placed)
        if attempt.state is ExecutorState.STARTING:
            attempt.state = placed.executor.state = news.state
            attempt.reason = news.reason
            self._journal.record(placed.executor)
            if news.state is ExecutorState.RUNNING:
                if placed.node.hold:
                    self._table.touch(placed.node)  # The time by which it is met may change.
                attempt.running_since = self._journal.now
                self._limit_runtime(placed)

    def _update_unknown(self, news: ExecutorChanged) -> None:
        if news.state not in ON_NODE or news.unreachable:
            self.strays.discard(news.attempt)
        elif news.attempt in self.written_off:
            self._journal.commands.append(Kill(news.attempt, 0.0))
        else:
            self.strays.add(news.attempt)

    def _blame(self, placed: Placed, news: ExecutorChanged) -> None:
        if placed.attempt.stop:
            return
        if news.state is ExecutorState.FINISHED:
            self._set_aside.succeeded(placed.node)
        elif news.state is ExecutorState.FAILED or news.node_at_fault:
            self._set_aside.failed(placed.node)

    def _limit_runtime(self, placed: Placed) -> None:
        limit, since = placed.ask.group.max_runtime, placed.attempt.running_since
        # An outside workload's limit is its own cluster's to enforce.
        if limit is not None and since is not None and not placed.ask.workload:
            stop = partial(self.stop, placed, ExecutorState.FAILED, "passed max_runtime")
            self._journal.timers.set(("runtime", placed.attempt.id), since + limit, stop)

    def stop(self, placed: Placed, state: ExecutorState, reason: str) -> None:
        """The attempt keeps its room until the backend says that it has ended."""
        if placed.attempt.stop is None:
            placed.attempt.stop = Stop(state, reason, self._journal.now)
            placed.ask.up -= 1
            self._journal.record(placed.executor)
            self.stopping[placed.attempt.id] = placed
            self._kill(placed)

    def _kill(self, placed: Placed) -> None:
        if self.connected:
            stop = placed.attempt.stop
            why = stop.reason if stop and stop.state is ExecutorState.PREEMPTED else None
            self._journal.commands.append(
                Kill(placed.attempt.id, placed.ask.group.grace_period, why)
            )

    def lose_with_node(self, placed: Placed) -> None:
        """A node may come back under its name, and what is left for it must not run then."""
        if not placed.ask.workload:
            self._kill(placed)
        self.write_off(placed, "node lost")

    def write_off(self, placed: Placed, reason: str | None) -> None:
        # An outside workload is never replaced, so one that turns up is no duplicate.
        if not placed.ask.workload:
            record = WrittenOff(placed.attempt.id, self._journal.now + WRITTEN_OFF_FOR)
            self._journal.record(record)
            self.remember(record)
        self.end(placed, ExecutorState.LOST, reason)

    def remember(self, record: WrittenOff) -> None:
        self.written_off[record.attempt] = record
        forget = partial(self.written_off.pop, record.attempt)
        self._journal.renewals.set(("written off", record.attempt), record.until, forget)

    def end(self, placed: Placed, state: ExecutorState, reason: str | None) -> None:
        attempt, ask, node = placed.attempt, placed.ask, placed.node
        if attempt.stop:
            # How a process answers SIGTERM says nothing about why it was stopped.
            state, reason = attempt.stop.state, attempt.stop.reason
            del self.stopping[attempt.id]
        attempt.state, attempt.reason, attempt.end = state, reason, self._journal.now
        del self.live[attempt.id]
        self.in_doubt.pop(attempt.id, None)
        self.unreconciled.discard(attempt.id)
        if ask.group.max_runtime is not None:
            self._journal.timers.cancel(("runtime", attempt.id))
        node.remove(placed)
        self._table.grow(node)
        ask.count_on(node, -1)
        ask.up -= attempt.stop is None
        self._queues.eased |= ask.run.queue.limited
        if ask.run.queue.fair:
            self._queues.reranked[ask.run] = None
        self._neighbours.unplace(attempt.id)
        self._journal.record(placed.executor)
        self.on_end(placed)

    def set_deadline(self) -> None:
        """One timer serves all launches and stops that await an answer."""
        timers = self._journal.timers
        if not (self.connected and (self.in_doubt or self.stopping)):
            timers.cancel(_CHASE)
        elif _CHASE not in timers:
            due = self._journal.now + self.settings.confirm_timeout
            timers.set(_CHASE, due, partial(self._chase, due))

    def _chase(self, due: float) -> None:
        """A launch in doubt is reconciled, never sent again. A kill is safe to repeat."""
        if not self.connected:
            return
        now, settings = self._journal.now, self.settings
        self.unreconciled.clear()
        if now - due > settings.confirm_timeout:
            # The scheduler itself stood still, which says nothing about the cluster.
            self.in_doubt = {attempt: since + now - due for attempt, since in self.in_doubt.items()}
        overdue = []
        for attempt_id, since in list(self.in_doubt.items()):
            if since + settings.lost_after <= now:
                self.write_off(self.live[attempt_id], "no news from the cluster")
            elif since + settings.confirm_timeout <= now:
                overdue.append(attempt_id)
        if overdue:
            self._journal.commands.append(Reconcile(tuple(overdue)))
        for placed in self.stopping.values():
            stop = placed.attempt.stop
            if stop and stop.asked + placed.ask.group.grace_period <= now:
                self._kill(placed)


def _may_run_unseen(placed: Placed) -> bool:
    """It is known to have reached its node, or that node is out of touch."""
    node = placed.node.node
    away = not node.resources or not (node.schedulable or node.closed)
    return away or placed.attempt.running_since is not None
