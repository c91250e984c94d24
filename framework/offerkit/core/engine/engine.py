"""One step: apply the inputs, fire the timers, run a cycle, and hand over the outbox."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from msgspec import Struct

from offerkit.core.engine.audit import Audit
from offerkit.core.engine.cycle import Cycle
from offerkit.core.engine.inputs import Inputs, Reply
from offerkit.core.engine.wiring import Wiring
from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import Accept, Command
from offerkit.model.events import Event, ExecutorChanged
from offerkit.model.requests import Request
from offerkit.model.settings import Settings
from offerkit.model.state import Note, Record, State


class Step(Struct):
    """What one step has decided.

    Store `records` and `notes` before sending `commands`. Later steps change the records.
    """

    records: list[Record] = []
    notes: list[Note] = []
    commands: list[Command] = []
    waits: list[float] = []  # Seconds, for each executor that got its first place.
    replies: list[Reply] = []  # One for each request, in order.
    wake_at: float | None = None  # When a delay, backoff or deadline ends.
    renew_at: float | None = None  # When a reservation or a held offer is next renewed.


class Engine:
    def __init__(self, settings: Settings, capabilities: Capabilities, paused: bool) -> None:
        self.wiring = Wiring(settings, capabilities)
        self.inputs = Inputs(self.wiring)
        self.paused = paused
        self._audit = Audit(self.wiring, self.inputs)
        self._cycle = Cycle(self.wiring)

    def step(self, inputs: Iterable[Event | Request], now: float) -> Step:
        wiring, on_event = self.wiring, self.inputs.on_event
        clock = wiring.cluster.clock
        clock.now = max(now, clock.now)
        replies: list[Reply] = []
        in_a_row: Iterable[tuple[type, Iterator[Any]]] = groupby(inputs, type)
        for kind, items in in_a_row:
            if kind is ExecutorChanged:
                wiring.statuses.update(items)
            elif handle := on_event.get(kind):
                for item in items:
                    handle(item)
            else:
                replies += map(self._audit.reply, items)
        wiring.statuses.drop_answered()
        # After the events, so that ending exactly on `max_runtime` is a finish.
        clock.timers.fire(clock.now)
        clock.renewals.fire(clock.now)
        if wiring.contact.connected:  # Until then, the controllers are not known.
            wiring.external.runs.end_empty()
        wiring.pipelines.review()
        if wiring.contact.ready and not self.paused:
            self._cycle.run()
        elif wiring.contact.connected:
            self._cycle.pause()
        else:
            # Rows are laid out in steps only, so that it makes no difference whether anyone reads.
            wiring.cluster.table.sync()
        wiring.statuses.set_deadline()
        wiring.pending.wait_times.store()
        cluster = wiring.cluster
        if cluster.queues.unsettled:
            half_life = cluster.settings.fairness.half_life
            cluster.fairness.settle(half_life, cluster.holds.nominations.values())
        cluster.tenants.forget_ended(cluster.accounts.released, len(cluster.accounts.allocations))
        taken = cluster.outbox.take()
        return Step(*taken, replies, clock.timers.next(), clock.renewals.next())

    def resume(self, state: State, report: Iterable[Event]) -> Step:
        """The first step after loading `state`, on a cluster that is exactly as it describes.

        `report` has the nodes, offers, the connection and the status of all that runs.
        """
        self.wiring.reservations.unchanged = {node.name: node for node in state.nodes}
        step = self.step(report, state.now)
        self.wiring.reservations.unchanged = {}
        if not any(isinstance(command, Accept) for command in step.commands):
            # Hearing all that again is no change that would call for a search for victims.
            self.wiring.preemption.load(state)
            step.wake_at = self.wiring.cluster.clock.timers.next()
        return step
