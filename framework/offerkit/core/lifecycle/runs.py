"""The live runs, from their submission to the end of their last attempt."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.lifecycle.results import count_end, result_of
from offerkit.core.lifecycle.suspensions import Suspensions
from offerkit.core.lifecycle.transitions import PENDING, move
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.reserve.nominations import Nominations
from offerkit.core.reserve.reservations import Reservations
from offerkit.core.state.asks import Ask, LiveRun, Plan
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.gangs import Gang, SubmittedGang
from offerkit.core.state.roster import gaps
from offerkit.model import journal
from offerkit.model.commands import peer_variables
from offerkit.model.errors import NotFoundError, quote
from offerkit.model.runs import ENDINGS, ON_NODE, Executor, ExecutorState, Run, RunState


class Runs:
    def __init__(
        self,
        cluster: ClusterState,
        pending: PendingQueue,
        reservations: Reservations,
        nominations: Nominations,
        attempts: Attempts,
    ) -> None:
        self._cluster = cluster
        self._clock = cluster.clock
        self._outbox = cluster.outbox
        self._pending = pending
        self._reservations = reservations
        self._nominations = nominations
        self._attempts = attempts
        self.suspensions = Suspensions(cluster.outbox)
        self.by_id: dict[str, LiveRun] = {}
        self.by_name: dict[str, LiveRun] = {}  # Only those that have not ended.
        self._namesakes: list[LiveRun] = []  # Stored live runs whose name a later one has too.
        self.sequence = 0  # The highest that any run has had.
        self.executors = 0  # The sum of the `count` of every ask in `by_id`.
        # For `Pipelines`, which takes them in each step.
        self.new_followers: list[LiveRun] = []
        self.just_ended: dict[str, RunState] = {}

    def next_sequence(self) -> int:
        self.sequence += 1
        return self.sequence

    def find(self, name: str, run_id: str | None) -> LiveRun:
        if name not in self.by_name or run_id not in (None, self.by_name[name].record.id):
            raise NotFoundError(f"no live application is named {quote(name)}")
        return self.by_name[name]

    def add(self, record: Run, stored: Iterable[Executor] = ()) -> LiveRun:
        """Takes up a new run, or a stored one with the executors that have a record."""
        queue = self._cluster.queues.join(record.application.queue)
        run = self.by_id[record.id] = LiveRun(record, queue)
        self.sequence = max(self.sequence, record.sequence)
        if record.ended is None:
            if namesake := self.by_name.get(record.application.name):
                self._namesakes.append(namesake)
            self.by_name[record.application.name] = run
        if record.state is RunState.RUNNING:
            self._cluster.accounts.seat(run)
        if record.application.is_gang:
            run.gang = SubmittedGang(run)
            self.activate_after_backoff(run)
        if record.awaits and record.unmet:
            self.new_followers.append(run)
        suspended = self.suspensions.reason_for(record)
        for executor in stored:
            run.asks[executor.group].executors[executor.index] = executor
        for ask in run.asks.values():
            ask.suspended = suspended
        for ask in run.asks.values():
            self._take_up(ask)
        if suspended or record.awaits or record.reason:
            self.suspensions.show(run)
        return run

    def _take_up(self, ask: Ask) -> None:
        record = ask.run.record
        size = record.sizes[ask.group.name]
        if not ask.executors and record.ended is None:
            self.resize(ask, size, new=size)
            self.enqueue(ask, (), [range(size)] if size else ())
            return
        kept = [executor for executor in ask.executors.values() if not executor.removed]
        count = size - len(ask.executors) + len(kept)
        self.resize(ask, count, new=count)
        for executor in kept:
            count_end(ask, executor, 1)
        self._attempts.adopt(ask, ask.placed())
        fresh = gaps(size, ask.executors) if record.ended is None else ()
        self.enqueue(ask, [executor for executor in kept if executor.state is PENDING], fresh)

    def resize(self, ask: Ask, count: int, new: int = 0) -> None:
        """Sets how many executors an ask has, of which `new` have not been seen before."""
        self.executors += count - ask.count
        ask.count = count
        if not ask.suspended:
            # A long sweep competes for room only with those that have a turn.
            self._cluster.histogram.add(ask.group.shape, min(new, ask.group.parallelism or new))

    def activate_after_backoff(self, run: LiveRun) -> None:
        if run.gang and (until := run.record.not_before or 0) > self._clock.now:
            activate = partial(self._pending.activate_gang, run.gang)
            self._clock.timers.set(("gang", run.record.id), until, activate)

    def enqueue(self, ask: Ask, executors: Iterable[Executor], fresh: Iterable[range] = ()) -> None:
        """Has pending executors wait for a place, each after its backoff and in its turn.

        `fresh` has the indexes of those that have no record yet.
        """
        if not ask.pending:
            ask.waiting_since = self._clock.now
        if ask.suspended:
            ask.follow()
            self._cluster.dirty.joined.append(ask)  # Only so that its owner is told why.
            return
        ready = list(fresh)
        for executor in executors:
            if executor.not_before is not None and executor.not_before > self._clock.now:
                resume = partial(self.enqueue, ask, [executor])
                self._clock.timers.set(_backoff_key(ask, executor), executor.not_before, resume)
                ask.backs_off_until = max(ask.backs_off_until, executor.not_before)
            else:
                ready.append(range(slot := ask.slot(executor), slot + 1))
        ask.line_up(ready)
        self._pending.update(ask)
        self.gang_changed(ask)

    def gang_changed(self, ask: Ask) -> None:
        """Has the ask's gang tried again, and ends a reservation for members that it has lost."""
        if gang := ask.gang:
            self._reservations.follow(gang, ask)
            self._pending.activate_gang(gang)

    def launch(self, plan: Plan, borrowing: bool = False) -> None:
        """Starts what a plan places, and nominates the room of a gang's stand-ins."""
        peers: dict[str, str] = {}
        later = []
        if not (borrowing or self._cluster.holds.of(plan[0][0])):
            self._cluster.fairness.take_turn(plan[0][0])
        for ask, assignments in plan:
            gang = ask.gang
            if gang and gang.is_stand_in(ask):
                later.append((gang, ask, [each.node for each in assignments]))
                continue
            self._attempts.launch(ask, assignments, peers, borrowing)
            self.mark_running(ask.run)
            for assignment in assignments if ask.nomination or gang else ():
                self._nominations.spend(ask, assignment.node)
            if ask.nomination:  # It may have spent a stand-in's, on another node than its own.
                self._nominations.drop(ask, keep=len(ask.pending))
            self._reservations.end(ask, "started")
            self._pending.update(ask)
        run = plan[0][0].run
        if isinstance(run.gang, SubmittedGang):
            peers.update(_addresses(run))
        for gang, stand_in, nodes in later:
            until = self._clock.now + (gang.timeout or self._cluster.settings.gangs.timeout)
            self._nominations.make(stand_in, nodes, until)

    def mark_running(self, run: LiveRun) -> None:
        record = run.record
        if record.state is RunState.PENDING or (record.unseated and record.ended is None):
            record.state, record.unseated = RunState.RUNNING, False
            if record.started is None:
                record.started = self._clock.now
            self._cluster.accounts.seat(run)
            self._outbox.record(record)

    def unseat(self, run: LiveRun) -> None:
        """Takes a run's place under `max_applications`. It needs one anew to start again."""
        run.record.unseated = True
        self._cluster.accounts.seat(run)
        self._outbox.record(run.record)

    def withdraw(self, ask: Ask, executors: Iterable[Executor], reason: str) -> None:
        """Stops the executors that are on a node, and takes the pending ones out of the queue."""
        gone = set()
        for executor in executors:
            if executor.state in ON_NODE:
                allocation = self._attempts.allocation(executor)
                self._attempts.stop(allocation, ExecutorState.KILLED, reason)
            elif executor.state is PENDING:
                move(executor, ExecutorState.KILLED)
                gone.add(ask.slot(executor))
                self._clock.timers.cancel(_backoff_key(ask, executor))
                self._outbox.record(executor)
        ask.pending = [n for n in sorted(ask.pending) if n not in gone]
        if ask.backlog and gone:
            ask.backlog.discard(gone)
        ask.follow()
        self._nominations.drop(ask, keep=len(ask.pending))
        if not ask.pending:
            self._reservations.end(ask, "withdrawn")
            self._pending.update(ask)

    def dequeue(self, ask: Ask) -> None:
        """Takes an ask out of the queue, and leaves its executors pending."""
        for executor in ask.executors.values():
            self._clock.timers.cancel(_backoff_key(ask, executor))
        ask.pending = []
        self.withdraw(ask, (), "")

    def remove_ask(self, ask: Ask) -> None:
        """Takes the ask of an external workload that has ended out of its run."""
        del ask.run.asks[ask.id]
        self.resize(ask, 0)
        self._reservations.forget(ask)
        self.suspensions.forget_pod(ask)

    def end(self, run: LiveRun, state: RunState, reason: str | None) -> None:
        record = run.record
        record.state, record.reason, record.ended = state, reason, self._clock.now
        self._outbox.record(record)
        self.just_ended[record.id] = state
        self._outbox.journal.add(journal.ended(record))
        self._free_name(run)
        self._cluster.accounts.seat(run)
        self._clock.timers.cancel(("gang", record.id))
        self._clock.timers.cancel(("soft gang", record.id))
        for ask in run.asks.values():
            ask.pending, ask.backlog = [], None  # Those without a record need none.
            if ask.finished == ask.count > 0 and not (ask.on_nodes or ask.gang):
                continue
            executors = (ask.executors[slot] for slot in sorted(ask.executors))
            self.withdraw(ask, executors, f"the application {ENDINGS[state]}")
        self.drop_stand_ins(run.gang)
        self.drop_if_stopped(run)

    def _free_name(self, run: LiveRun) -> None:
        name = run.record.application.name
        if run in self._namesakes:
            self._namesakes.remove(run)
        elif heirs := [each for each in self._namesakes if each.record.application.name == name]:
            self.by_name[name] = heirs[-1]
            self._namesakes.remove(heirs[-1])
        else:
            del self.by_name[name]

    def rename(self, run: LiveRun, name: str) -> None:
        """Gives a live run a name that no other has."""
        self._free_name(run)
        run.record.application = replace(run.record.application, name=name)
        self.by_name[name] = run
        self._outbox.record(run.record)

    def drop_stand_ins(self, gang: Gang | None) -> None:
        """Lets go of the room that is kept for a gang's later pods."""
        for stand_in in gang.expected.values() if gang else ():
            self._nominations.drop(stand_in)

    def drop_if_stopped(self, run: LiveRun) -> None:
        """Forgets an ended run once none of it is on a node."""
        if not run.on_nodes:
            del self.by_id[run.record.id]
            self.executors -= sum(ask.count for ask in run.asks.values())
            self._cluster.queues.leave(run.queue)
            self.suspensions.forget_run(run)

    def finish_if_done(self, run: LiveRun) -> None:
        if result := result_of(run):
            self.end(run, *result)


def _addresses(run: LiveRun) -> dict[str, str]:
    """The variables that give each gang group's lowest index that is on a node."""
    variables: dict[str, str] = {}
    for ask in run.asks.values():
        if ask.group.min and (first := next((e for e in ask.placed() if not e.removed), None)):
            variables |= peer_variables(ask.group.name, first.attempts[-1])
    return variables


def _backoff_key(ask: Ask, executor: Executor) -> tuple[str, str]:
    return ("backoff", f"{ask.id}.{executor.index}")
