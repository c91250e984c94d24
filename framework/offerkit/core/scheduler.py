"""The seam: events and requests go in; records, commands and the next wake-up come out."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from offerkit.core.cycle import Cycle
from offerkit.core.journal import Record
from offerkit.core.parts import Parts
from offerkit.core.restoring import restore
from offerkit.core.scaling import scale
from offerkit.model.applications import Application
from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import Command, TearDown
from offerkit.model.errors import ConflictError, InputError, quote
from offerkit.model.events import (
    BudgetChanged,
    BudgetRemoved,
    Connected,
    Disconnected,
    Event,
    ExecutorChanged,
    NodeChanged,
    NodeRemoved,
    OccupantChanged,
    OccupantRemoved,
    OfferRescinded,
    VolumeChanged,
    VolumeRemoved,
    WorkloadSeen,
    WorkloadWithdrawn,
)
from offerkit.model.nodes import Cordon, Offer
from offerkit.model.reasons import Wait
from offerkit.model.requests import KillRun, Reload, Request, Scale, Submit
from offerkit.model.resources import GPU, MILLI
from offerkit.model.runs import ExecutorState, Run, RunState
from offerkit.model.settings import Settings

Reply = Run | Cordon | Reload | TearDown | InputError


class Step(Struct):
    """Store `records` before sending `commands`. The records change again in later steps."""

    records: list[Record]
    commands: list[Command]
    replies: list[Reply]  # One for each request, in order.
    wake_at: float | None  # When a delay, backoff or deadline ends.
    renew_at: float | None  # When a reservation or a held offer is next renewed.


class Core:
    """With `paused`, it keeps its books and launches nothing."""

    def __init__(
        self, settings: Settings, capabilities: Capabilities, paused: bool = False
    ) -> None:
        self.parts = parts = Parts(settings, capabilities)
        self.paused = paused
        self._cycle = Cycle(parts)
        self._on_event: dict[type, Callable[[Any], None]] = {
            Connected: self._connect,
            Disconnected: self._disconnect,
            NodeChanged: lambda event: parts.maintenance.put(event.node),
            NodeRemoved: self._remove_node,
            Offer: parts.offers.add,
            OfferRescinded: lambda event: parts.offers.rescind(event.node, event.offer),
            ExecutorChanged: parts.attempts.update,
            WorkloadSeen: parts.outside.seen,
            WorkloadWithdrawn: lambda event: parts.outside.withdraw(event.workload),
            OccupantChanged: lambda e: parts.neighbours.report(e.id, e.node, e.presence),
            OccupantRemoved: lambda event: parts.neighbours.remove(event.id),
            BudgetChanged: lambda event: parts.preemption.set_budget(event.name, event),
            BudgetRemoved: lambda event: parts.preemption.set_budget(event.name, None),
            VolumeChanged: lambda event: parts.filters.set_volume(event.name, event),
            VolumeRemoved: lambda event: parts.filters.set_volume(event.name, None),
        }

    @property
    def ready(self) -> bool:
        """Connected and reconciled."""
        attempts = self.parts.attempts
        return attempts.connected and not attempts.unreconciled

    def restore(self, records: Iterable[Record], now: float) -> None:
        """Takes up the stored records of runs that were live. It comes before the first step."""
        self.parts.journal.now = now
        restore(self.parts, records)

    def step(self, inputs: Iterable[Event | Request], now: float) -> Step:
        journal = self.parts.journal
        journal.now = max(now, journal.now)
        replies: list[Reply] = []
        for item in inputs:
            if handle := self._on_event.get(type(item)):
                handle(item)
            else:
                assert isinstance(item, Request)
                replies.append(self._reply(item))
        # After the events, so that ending exactly on `max_runtime` is a finish.
        journal.timers.fire(journal.now)
        journal.renewals.fire(journal.now)
        self.parts.outside.end_empty_runs()
        if self.ready and not self.paused:
            self._cycle.run()
        elif self.parts.attempts.connected:
            self._cycle.pause()
        self.parts.attempts.set_deadline()
        return Step(*journal.flush(), replies, journal.timers.next(), journal.renewals.next())

    def check(self, application: Application) -> None:
        """Raises `InputError` for what it could never take. Any thread may call this."""
        most = self.parts.queues.leaf(application.queue).settings.max_priority
        if most is not None and application.priority > most:
            raise InputError(
                f"queue {application.queue} allows a priority of at most {most}", "priority"
            )
        for place, group in enumerate(application.groups):
            gpu = dict(group.shape.resources).get(GPU, 0)
            if gpu % MILLI and not self.parts.capabilities.gpu_shares:
                message = "this backend has no GPU shares; ask for whole GPUs"
                raise InputError(message, f"executors[{place}].resources.gpu")

    def waits(self) -> list[Wait]:
        """Why each ask waits, in their order."""
        return [self.parts.obstacles.wait(ask) for ask in self.parts.lines.asks()]

    def _reply(self, request: Request) -> Reply:
        try:
            match request:
                case Submit(run):
                    return self._submit(run)
                case KillRun(name, run_id):
                    live = self.parts.runs.find(name, run_id)
                    if live.record.outside:
                        self.parts.outside.kill(live)
                    else:
                        self.parts.runs.end(live, RunState.KILLED, None)
                    return live.record
                case Scale():
                    return scale(request, self.parts.runs, self.parts.journal)
                case Cordon():
                    return self.parts.maintenance.set(request)
                case Reload(settings):
                    self.parts.reload(settings)
                    return request
                case TearDown():
                    self._tear_down()
                    return request
        except InputError as refusal:
            return refusal

    def _submit(self, run: Run) -> Run:
        self.check(run.application)
        if run.application.name in self.parts.runs.by_name:
            raise ConflictError(
                f"a live application is named {quote(run.application.name)}", "name"
            )
        self.parts.runs.add(run)
        self.parts.journal.record(run)
        return run

    def _tear_down(self) -> None:
        parts = self.parts
        if not parts.capabilities.teardown:
            raise InputError("this backend has no registration to tear down")
        if not self.ready:
            raise ConflictError("the server is not connected to the cluster")
        for run in list(parts.runs.by_name.values()):
            parts.runs.end(run, RunState.KILLED, "torn down")
        for placed in list(parts.attempts.live.values()):
            parts.attempts.end(placed, ExecutorState.KILLED, None)
        parts.journal.commands = [TearDown()]

    def _connect(self, event: Connected) -> None:
        self.parts.outside.keep_only(event.workloads)
        self.parts.attempts.connect()
        self.parts.interest.connect()

    def _disconnect(self, event: Disconnected) -> None:
        parts = self.parts
        parts.attempts.connected = False
        if parts.capabilities.exclusive_offers:
            for offer in parts.offers.in_hand():
                parts.offers.rescind(offer.node)

    def _remove_node(self, event: NodeRemoved) -> None:
        parts = self.parts
        node = parts.table.node(event.node)
        for placed in list(node.live.values()):
            parts.attempts.lose_with_node(placed)
        if node.hold:
            parts.reservations.release(node.hold.claim, "node lost")
        for ask in list(node.promised):
            parts.promises.drop(ask)
        parts.offers.rescind(node.name)
        parts.set_aside.forget(node.name)
        parts.ledger.forget(node.name)
        parts.maintenance.remove(node.name)
        parts.table.remove(node.name)
