"""An application's life: what follows when it is submitted or killed, or an attempt ends."""

import heapq
from collections.abc import Iterable
from functools import partial

from offerkit.core.asks import Ask, LiveRun, Placed
from offerkit.core.attempts import Attempts
from offerkit.core.gangs import DeclaredGang, SubmittedGang
from offerkit.core.journal import Journal
from offerkit.core.lines import Lines
from offerkit.core.mix import Mix
from offerkit.core.nodes import NodeState
from offerkit.core.planner import Plan
from offerkit.core.promises import Promises
from offerkit.core.queues import Queues
from offerkit.core.reservations import Reservations
from offerkit.model.commands import peer_variables
from offerkit.model.errors import NotFoundError, quote
from offerkit.model.runs import ON_NODE, Executor, ExecutorState, Run, RunState
from offerkit.model.settings import Settings

_ENDINGS = {RunState.FINISHED: "finished", RunState.FAILED: "failed", RunState.KILLED: "was killed"}


def preempted_for(application: str) -> str:
    return f"preempted for {application}"


class Runs:
    def __init__(
        self,
        journal: Journal,
        queues: Queues,
        lines: Lines,
        reservations: Reservations,
        promises: Promises,
        attempts: Attempts,
        mix: Mix,
        settings: Settings,
    ) -> None:
        self._journal = journal
        self._queues = queues
        self._lines = lines
        self._reservations = reservations
        self._promises = promises
        self._attempts = attempts
        self.mix = mix
        self.settings = settings
        self.by_id: dict[str, LiveRun] = {}
        self.by_name: dict[str, LiveRun] = {}  # Only those that have not ended.
        self.sequence = 0  # The highest that any run has had.
        self.executors = 0  # Of all the runs in `by_id`.

    def next_sequence(self) -> int:
        self.sequence += 1
        return self.sequence

    def find(self, name: str, run_id: str | None) -> LiveRun:
        if name not in self.by_name or run_id not in (None, self.by_name[name].record.id):
            raise NotFoundError(f"no live application is named {quote(name)}")
        return self.by_name[name]

    def add(self, record: Run, stored: Iterable[Executor] = ()) -> LiveRun:
        """Takes up a new run, or a stored one with the executors that have a record."""
        run = self.by_id[record.id] = LiveRun(record, self._queues.get(record.application.queue))
        self.sequence = max(self.sequence, record.sequence)
        self.executors += sum(record.sizes[name] for name in run.asks)
        if record.ended is None:
            self.by_name[record.application.name] = run
        if record.state is RunState.RUNNING:
            self._queues.set_running(run, True)
        if record.application.is_gang:
            run.gang = SubmittedGang(run)
            self.wake_after_backoff(run)
        for name, ask in run.asks.items():
            ask.executors = [
                Executor(record.id, name, index) for index in range(record.sizes[name])
            ]
        for executor in stored:
            run.asks[executor.group].executors[executor.index] = executor
        for ask in run.asks.values():
            kept = [executor for executor in ask.executors if not executor.removed]
            ask.count = len(kept)
            self.mix.add(ask.group.shape, ask.count)
            ask.finished = sum(executor.state is ExecutorState.FINISHED for executor in kept)
            for executor in ask.executors:
                if executor.state in ON_NODE:
                    self._attempts.adopt(ask, executor)
            self.queue(ask, [e for e in kept if e.state is ExecutorState.PENDING])
        return run

    def wake_after_backoff(self, run: LiveRun) -> None:
        if run.gang and (run.record.not_before or 0) > self._journal.now:
            wake = partial(self._lines.wake_gang, run.gang)
            self._journal.timers.set(("gang", run.record.id), run.record.not_before or 0, wake)

    def queue(self, ask: Ask, executors: Iterable[Executor]) -> None:
        """Has pending executors wait for a place, each after its backoff."""
        if not ask.indexes:
            ask.since = self._journal.now
        for executor in executors:
            if executor.not_before is not None and executor.not_before > self._journal.now:
                resume = partial(self.queue, ask, [executor])
                self._journal.timers.set(_backoff_key(ask, executor), executor.not_before, resume)
            else:
                heapq.heappush(ask.indexes, ask.slot(executor))
        self._lines.update(ask)
        self.gang_changed(ask)

    def gang_changed(self, ask: Ask) -> None:
        if gang := ask.gang:
            if claim := self._reservations.claims.get(gang):
                wanted = {member for member, _ in gang.needs()}
                if claim.lead not in wanted or any(
                    not wanted.issuperset(h.members) for h in claim.holds
                ):
                    self._reservations.release(claim, "withdrawn")
            self._lines.wake_gang(gang)

    def launch(self, plan: Plan) -> None:
        peers: dict[str, str] = {}
        for ask, spots in plan:
            gang = ask.gang
            if isinstance(gang, DeclaredGang) and not ask.workload:
                continue
            self._attempts.launch(ask, spots, peers)
            if ask.promised or gang:
                for spot in spots:
                    self._promises.spend(ask, spot.node)
            self._reservations.end(ask, "started")
            self._lines.update(ask)
            self.mark_running(ask.run)
        run = plan[0][0].run
        if isinstance(run.gang, SubmittedGang):
            peers.update(_addresses(run))
        elif isinstance(run.gang, DeclaredGang):
            until = self._journal.now + (run.gang.timeout or self.settings.gangs.timeout)
            for ask in dict.fromkeys(ask for ask, _ in plan if not ask.workload):
                self._promises.make(
                    ask, [s.node for a, spots in plan if a is ask for s in spots], until
                )

    def mark_running(self, run: LiveRun) -> None:
        record = run.record
        if run.queue.fair:
            self._queues.reranked[run] = None
        if record.state is RunState.PENDING:
            record.state = RunState.RUNNING
            self._queues.set_running(run, True)
            self._journal.record(record)

    def preempt(self, ask: Ask, victims: list[Placed], nodes: dict[Ask, list[NodeState]]) -> None:
        reason = preempted_for(ask.run.record.application.name)
        for placed in victims:
            self._attempts.stop(placed, ExecutorState.PREEMPTED, reason)
        self._reservations.end(ask, "preempted instead")
        grace = max(placed.ask.group.grace_period for placed in self._attempts.stopping.values())
        for member, listed in nodes.items():
            self._promises.make(
                member, listed, self._journal.now + grace + self.settings.failures.lost_after
            )

    def withdraw(self, ask: Ask, executors: Iterable[Executor], reason: str) -> None:
        """Stops the executors that are on a node, and takes the pending ones out of line."""
        for executor in executors:
            if executor.state in ON_NODE:
                placed = self._attempts.live[executor.attempts[-1].id]
                self._attempts.stop(placed, ExecutorState.KILLED, reason)
            elif executor.state is ExecutorState.PENDING:
                executor.state = ExecutorState.KILLED
                self._journal.timers.cancel(_backoff_key(ask, executor))
                self._journal.record(executor)
        pending = ExecutorState.PENDING
        ask.indexes = [i for i in sorted(ask.indexes) if ask.executors[i].state is pending]
        self._promises.drop(ask, keep=len(ask.indexes))
        if not ask.indexes:
            self._reservations.end(ask, "withdrawn")
            self._lines.update(ask)

    def unqueue(self, ask: Ask) -> None:
        """Takes an ask out of line, and leaves its executors pending."""
        for executor in ask.executors:
            self._journal.timers.cancel(_backoff_key(ask, executor))
        ask.indexes = []
        self.withdraw(ask, (), "")

    def end(self, run: LiveRun, state: RunState, reason: str | None) -> None:
        record = run.record
        record.state, record.reason, record.ended = state, reason, self._journal.now
        self._journal.record(record)
        del self.by_name[record.application.name]
        self._queues.set_running(run, False)
        self._journal.timers.cancel(("gang", record.id))
        for ask in run.asks.values():
            self.withdraw(ask, ask.executors, f"the application {_ENDINGS[state]}")
        self.drop_declared(run)
        self.drop_if_stopped(run)

    def drop_declared(self, run: LiveRun) -> None:
        for stand_in in run.gang.expected.values() if isinstance(run.gang, DeclaredGang) else ():
            self._promises.drop(stand_in)

    def drop_if_stopped(self, run: LiveRun) -> None:
        if not any(ask.per_node for ask in run.asks.values()):
            del self.by_id[run.record.id]
            self.executors -= sum(len(ask.executors) for ask in run.asks.values())

    def finish_if_done(self, run: LiveRun) -> None:
        """A run that is scaled to nothing has not finished: it waits to be scaled up."""
        for ask in run.deciding:
            if ask.finished != ask.count:
                return
        if any(ask.finished for ask in run.deciding):
            self.end(run, RunState.FINISHED, None)


def _addresses(run: LiveRun) -> dict[str, str]:
    """Of each gang group's index 0, or of its lowest index that is on a node."""
    variables: dict[str, str] = {}
    for ask in run.asks.values():
        placed = (e.attempts[-1] for e in ask.executors if e.state in ON_NODE and not e.removed)
        if ask.group.min and (attempt := next(placed, None)):
            variables |= peer_variables(ask.group.name, attempt)
    return variables


def _backoff_key(ask: Ask, executor: Executor) -> tuple[str, str]:
    return ("backoff", f"{ask.id}.{executor.index}")
