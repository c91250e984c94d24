"""Launches that need claims: every claim of a gang before any of its bindings, or else none."""

import time
from collections.abc import Callable, Hashable
from functools import partial
from itertools import chain
from typing import Protocol

from offerkit.model.applications import OnFailure
from offerkit.model.events import ExecutorChanged
from offerkit.model.runs import ExecutorState
from offerkit_kubernetes.api import Api
from offerkit_kubernetes.dra.ledger import Expected
from offerkit_kubernetes.dra.plans import ClashError, make_plan
from offerkit_kubernetes.dra.rechecks import device_obstacles, stale_choices
from offerkit_kubernetes.dra.sweeper import BEING_FREED, Sweeper
from offerkit_kubernetes.dra.undoing import Target
from offerkit_kubernetes.dra.writing import ClaimWriter
from offerkit_kubernetes.flights import Convoy, Flight
from offerkit_kubernetes.shared import Shared

_WATCH_LIMIT = 60.0


class Pilot(Protocol):
    """What a convoy needs of the launcher."""

    flights: dict[str, Flight]

    def obstacle(self, flight: Flight) -> str | None: ...
    def start(self, flight: Flight, urgent: bool) -> None: ...
    def drop(self, flight: Flight, end: ExecutorChanged) -> None: ...


def _lost(flight: Flight, reason: str) -> ExecutorChanged:
    return ExecutorChanged(flight.id, ExecutorState.LOST, reason=reason)


def _target(flight: Flight) -> Target:
    submitted_as = None if flight.launch.workload else flight.id
    return Target(flight.namespace, flight.name, flight.uid, submitted_as)


class Convoys:
    """Methods without an underscore are called with the view locked."""

    def __init__(self, api: Api, shared: Shared, scheduler_name: str, pilot: Pilot) -> None:
        self._api = api
        self._shared = shared
        self._view = shared.view
        self._ledger = shared.view.claims
        self._scheduler_name = scheduler_name
        self._pilot = pilot
        self.sweeper = Sweeper(api, shared, scheduler_name)
        self._unseen: dict[str, float] = {}  # Written, and until when the watch has to show it.
        self._ledger.on_change = self._review

    def _needs_claims(self, flight: Flight) -> bool:
        pod = self._view.pods.get(flight.uid)
        involved = pod and (pod.resource_claims or pod.uid in self._ledger.carried)
        return bool(
            flight.launch.attempt.grants or involved or (pod and self.sweeper.is_dirty(pod))
        )

    def _gang_of(self, flight: Flight) -> Hashable:
        """One that is in none stands for itself."""
        launch = flight.launch
        if seen := self._view.teller.seen_of(flight.uid):
            if seen.workload.gang:
                return flight.namespace, seen.workload.gang
            together = bool(seen.workload.declares)
        else:
            together = (
                launch.group.min > 0 or launch.application.on_failure is OnFailure.RESTART_GANG
            )
        return launch.run if together else flight

    def form(self, flights: list[Flight], short_runs: set[str]) -> None:
        """Takes the flights of one step, and the runs that have lost one of its launches."""
        gangs: dict[Hashable, list[Flight]] = {
            self._gang_of(flight): [] for flight in flights if self._needs_claims(flight)
        }
        for flight in flights if gangs else ():
            gangs.get(self._gang_of(flight), []).append(flight)
        for gang, members in gangs.items():
            convoy = Convoy(members, {flight.id for flight in members})
            for flight in members:
                flight.convoy = convoy
            if gang is not members[0] and members[0].launch.run in short_runs:
                self.turn_back(members[0], _lost(members[0], "a pod of its application is gone"))

    def obstacle(self, flight: Flight) -> str | None:
        """From the first call on, the ledger keeps the flight's devices from everyone else."""
        view, launch, stale = self._view, flight.launch, []
        if flight.plan is None:
            pod = view.pods.get(flight.uid)
            if pod and (pod.uid in self._ledger.carried or self.sweeper.is_dirty(pod)):
                return "the claims of an earlier attempt had to be freed first"
            try:
                flight.plan = make_plan(view, launch, flight.namespace, flight.name)
            except ClashError as error:
                return str(error)
            stale = list(stale_choices(view, launch, flight.plan))
            self._expect(flight)
        obstacle = next(chain(device_obstacles(view, launch, flight.plan), stale), None)
        return obstacle and f"offer rescinded: {obstacle}"

    def _expect(self, flight: Flight) -> None:
        if flight.plan:
            expected = Expected(flight.launch.attempt.node, flight.uid, flight.plan.grants)
            self._ledger.expect(flight.id, expected)

    def writer_for(self, flight: Flight) -> ClaimWriter:
        """The flight is left alone from now until `follow_writer`."""
        assert flight.plan is not None
        flight.writing, node = True, self._view.nodes[flight.launch.attempt.node]
        writer = ClaimWriter(self._api, self._scheduler_name, flight, flight.plan, node)
        flight.written = writer.written if flight.plan.grants else None
        return writer

    def follow_pod(self, flight: Flight, uid: str) -> None:
        """Takes in the pod that has been made for a flight."""
        flight.uid = uid
        if flight.id in self._ledger.expected:
            self._expect(flight)

    def follow_writer(self, flight: Flight) -> None:
        flight.writing = False
        if flight.end:
            self._undo(flight)
        elif flight.id in self._pilot.flights:
            self._unseen[flight.id] = time.monotonic() + _WATCH_LIMIT
            self._review(flight.id)

    def _review(self, attempt: str) -> None:
        """Once the watch shows a write, it has shown every allocation that came before it."""
        flight, claims = self._pilot.flights.get(attempt), self._ledger.claims
        if not (attempt in self._unseen and flight and flight.plan and flight.convoy):
            return
        if all(n in claims and flight.uid in claims[n].reserved_for for n in flight.plan.grants):
            del self._unseen[attempt]
            self._count_ready(flight.convoy, attempt)

    def _count_ready(self, convoy: Convoy, attempt: str) -> None:
        if attempt in convoy.unready:
            convoy.unready.remove(attempt)
            if not convoy.unready:
                self._shared.add(partial(self._clear, convoy), urgent=True)

    def _clear(self, convoy: Convoy) -> None:
        with self._shared.changing():
            for flight in (flights := self._under_way(convoy)):
                if obstacle := self._pilot.obstacle(flight):
                    self.turn_back(flight, _lost(flight, obstacle))
                    return
            convoy.cleared = True
            for flight in reversed(flights):
                self._pilot.start(flight, urgent=True)

    def _under_way(self, convoy: Convoy) -> list[Flight]:
        return [each for each in convoy.flights if each.id in self._pilot.flights and not each.end]

    def turn_back(self, flight: Flight, end: ExecutorChanged) -> None:
        """Undoes a flight, and with it those of its convoy that can still be held back."""
        if flight.end or flight.convoy is None:
            return
        convoy, cause = flight.convoy, end.reason or "it was killed"
        others = [each for each in self._under_way(convoy) if not (each is flight or each.sending)]
        for each in others:
            each.end = _lost(each, f"{flight.name} of its gang could not be launched: {cause}")
        flight.end, flight.sending, flight.sent = end, False, False
        convoy.cause = convoy.cause or flight
        convoy.undoing.update(each.id for each in (flight, *others))
        for each in (flight, *others):
            self._unseen.pop(each.id, None)
            if not each.writing:
                self._undo(each)

    def _undo(self, flight: Flight) -> None:
        then: dict[str, Callable[[], None]] = {flight.id: partial(self._undone, flight)}
        if flight.written is not None:
            self.sweeper.undo(_target(flight), flight.written, then)
            return
        self._ledger.expect(flight.id, None)
        if not ((pod := self._view.pods.get(flight.uid)) and self.sweeper.sweep(pod, then)):
            self._undone(flight)

    def _undone(self, flight: Flight) -> None:
        """The core hears of a gang's ends together, so that it places the gang anew as one."""
        assert flight.convoy is not None
        self._ledger.expect(flight.id, None)
        flight.convoy.undoing.discard(flight.id)
        if not flight.convoy.undoing:
            # The cause comes first, as the core gives the first end as the reason for a restart.
            for each in (flight.convoy.cause or flight, *flight.convoy.flights):
                if each.end and each.id in self._pilot.flights:
                    self._pilot.drop(each, each.end)

    def forget(self, flight: Flight) -> None:
        """Takes a flight that has ended, or whose pod is seen on its node."""
        self._unseen.pop(flight.id, None)
        self._ledger.expect(flight.id, None)
        if flight.convoy:
            self._count_ready(flight.convoy, flight.id)

    def state_of(self, flight: Flight) -> str | None:
        """Why a flight is still on its way, if it is being undone."""
        if flight.end is None:
            return None
        trouble = self.sweeper.trouble(_target(flight))
        return BEING_FREED + (f", which fails: {trouble}" if trouble else "")

    def tick(self) -> None:
        self.sweeper.tick()
        now = time.monotonic()
        for flight in [self._pilot.flights[attempt] for attempt in self._unseen]:
            if flight.uid not in self._view.pods and flight.launch.workload:
                self.turn_back(flight, _lost(flight, "the pod is gone"))
            elif now > self._unseen.get(flight.id, now):
                self.turn_back(flight, _lost(flight, "its claims did not stay reserved for it"))
