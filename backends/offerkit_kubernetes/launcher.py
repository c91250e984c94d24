"""Carrying out launches: a pod for a submitted executor, a binding for an outside one."""

import time
from collections import deque
from functools import partial
from itertools import chain

from offerkit.model.commands import Launch
from offerkit.model.events import ExecutorChanged
from offerkit.model.resources import GPU, MILLI, add_amounts
from offerkit.model.runs import ExecutorState
from offerkit_kubernetes.api import Api, ApiError, Raw, path_of
from offerkit_kubernetes.attempts import attempt_of
from offerkit_kubernetes.binder import Binder
from offerkit_kubernetes.demand import DemandPods
from offerkit_kubernetes.dra.convoys import Convoys
from offerkit_kubernetes.dra.plans import ClashError
from offerkit_kubernetes.dra.writing import ClaimWriter
from offerkit_kubernetes.flights import Flight, counted_amounts
from offerkit_kubernetes.reporter import Reporter
from offerkit_kubernetes.sending import Sender, is_lasting
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shared import Job, Shared
from offerkit_kubernetes.templates import make_pod, pod_name
from offerkit_kubernetes.view import View

_PROVISIONING_LIMIT = 600.0  # As kube-scheduler's.
_VOUCH_AFTER = 1.0


class Launcher:
    """Methods without an underscore are called with the view locked."""

    def __init__(
        self,
        api: Api,
        shared: Shared,
        reporter: Reporter,
        demand: DemandPods,
        instance: str,
        settings: KubernetesSettings,
    ) -> None:
        self._api = api
        self._shared = shared
        self._reporter = reporter
        self._instance = instance
        self._sender = Sender(api, reporter, demand, instance)
        self._binder = Binder(api, shared)
        self._scheduler_names = settings.scheduler_names
        self.flights: dict[str, Flight] = {}
        self._claimed: dict[str, dict[str, Flight]] = {}  # By node: past their last check.
        self._parked: dict[str, Flight] = {}
        self._boarding: list[Flight] = []
        self._departed = deque[tuple[float, list[Flight]]]()  # Each recent step's, and when.
        self._short_runs: set[str] = set()  # In this step, a launch of each has found no pod.
        self._in_doubt: dict[str, Job] = {}
        self._convoys = Convoys(api, shared, settings.scheduler_name, self)
        self.sweeper = self._convoys.sweeper
        shared.view.on_landed = self._land

    def launch(self, launch: Launch) -> None:
        pod = self._shared.view.pods.get(launch.workload or "")
        if launch.workload and pod is None:
            self._tell(launch, ExecutorState.LOST, "the pod is gone")
            self._short_runs.add(launch.run)
            return
        names = (
            (pod.namespace, pod.name) if pod else (launch.application.namespace, pod_name(launch))
        )
        flight = Flight(launch, *names, launch.workload or "", counted_amounts(launch))
        self.flights[flight.id] = flight
        self._shared.view.expect(flight.id, flight.namespace)
        self._boarding.append(flight)

    def depart(self) -> None:
        """Starts the launches of one step."""
        flights, self._boarding = self._boarding, []
        self._convoys.form([each for each in flights if each.id in self.flights], self._short_runs)
        self._short_runs.clear()
        for flight in flights:
            self.start(flight)
        if flights:
            self._departed.append((time.monotonic(), flights))

    def start(self, flight: Flight, urgent: bool = False) -> None:
        self._shared.add(partial(self._fly, flight), urgent=urgent)

    def cancel(self, flight: Flight) -> None:
        """One that is on its way cannot be recalled; the core kills it again on news of it."""
        if not flight.sending:
            self._end(flight, ExecutorChanged(flight.id, ExecutorState.KILLED))

    def reconcile(self, flight: Flight) -> None:
        if flight.sent:
            self._shared.add(partial(self._verify, flight, "the pod is gone"))
            return
        parked = "its volumes are being provisioned" if flight.parked_until else None
        self._tell(flight.launch, ExecutorState.STARTING, self._convoys.state_of(flight) or parked)

    def tick(self) -> None:
        self._convoys.tick()
        self._vouch_for_queued()
        jobs, self._in_doubt = self._in_doubt, {}
        for job in jobs.values():
            self._shared.add(job)

    def _vouch_for_queued(self) -> None:
        """The core would take launches that only wait for a writer for lost."""
        while self._departed and self._departed[0][0] + _VOUCH_AFTER <= time.monotonic():
            for flight in self._departed.popleft()[1]:
                if flight.id in self.flights and not (flight.sent or flight.end):
                    self.reconcile(flight)

    def review_parked(self) -> None:
        self._binder.tick()
        claims = self._shared.view.volumes.claims
        for attempt, flight in list(self._parked.items()):
            names, node = flight.launch.group.shape.rules.volumes, flight.launch.attempt.node
            if flight.end:
                continue
            if all(name in claims and claims[name].volume for name in names):
                del self._parked[attempt]
                self.start(flight)
            elif not all(self._binder.is_under_way(name, node) for name in names):
                self._lose(flight, "provisioning a volume failed")
            elif time.monotonic() > (flight.parked_until or 0):
                self._lose(flight, "provisioning a volume took too long")

    def _land(self, attempt: str) -> None:
        if flight := self.flights.pop(attempt, None):
            self._parked.pop(attempt, None)
            del self._shared.view.expected[attempt]
            node = flight.launch.attempt.node
            if self._claimed.get(node, {}).pop(attempt, None) and not self._claimed[node]:
                del self._claimed[node]
            self._shared.view.volumes.use(flight.launch.group.shape.rules.volumes, attempt, False)
            self._shared.view.volumes.keep(flight.chosen, False)
            if flight.convoy:
                self._convoys.forget(flight)

    def _tell(self, launch: Launch, state: ExecutorState, reason: str | None) -> None:
        self._shared.view.events.append(ExecutorChanged(launch.attempt.id, state, reason=reason))

    def drop(self, flight: Flight, end: ExecutorChanged) -> None:
        self._land(flight.id)
        self._shared.view.events.append(end)

    def _end(self, flight: Flight, end: ExecutorChanged) -> None:
        with self._shared.changing():
            if flight.id in self.flights:
                self._convoys.turn_back(flight, end) if flight.convoy else self.drop(flight, end)

    def _lose(self, flight: Flight, reason: str, may_return: bool = False) -> None:
        state = ExecutorState.LOST
        self._end(flight, ExecutorChanged(flight.id, state, reason=reason, may_return=may_return))

    def _fail(self, flight: Flight, reason: str) -> None:
        state = ExecutorState.FAILED
        self._end(flight, ExecutorChanged(flight.id, state, None, reason[:500], cannot_start=True))

    def obstacle(self, flight: Flight) -> str | None:
        """The API server accepts any over-commit, so the room is checked again just before."""
        view, attempt = self._shared.view, flight.launch.attempt
        if attempt.node not in view.nodes:
            return "the node is gone"
        if flight.amounts.get(GPU, 0) % MILLI:
            return "the node has no GPU that can be shared"
        free = view.free(view.nodes[attempt.node])
        for other in self._claimed.get(attempt.node, {}).values():
            if other is not flight:
                add_amounts(free, other.amounts, -1)
        for name, amount in flight.amounts.items():
            if free.get(name, 0) < amount:
                return f"offer rescinded: another scheduler took the {name}"
        obstacle = self._convoys.obstacle(flight) if flight.convoy else None
        return obstacle or self._volume_obstacle(view, flight)

    def _volume_obstacle(self, view: View, flight: Flight) -> str | None:
        attempt, names = flight.launch.attempt, flight.launch.group.shape.rules.volumes
        if not names:
            return None
        node, pod = view.nodes[attempt.node], view.pods.get(flight.launch.workload or "")
        coming = (each for each in self._claimed.get(node.name, {}).values() if each is not flight)
        others = chain(
            view.claims_on(node.name), *(f.launch.group.shape.rules.volumes for f in coming)
        )
        if node.attach_limits and (driver := self._binder.over_limit(names, others, node)):
            return f"offer rescinded: the node can attach no more {driver} volumes"
        hindrance = view.hindrances.of(pod)[0] if pod else None
        return hindrance or self._binder.obstacle(names, node, attempt.id)

    def _fly(self, flight: Flight) -> None:
        writer = None
        try:
            if writer := self._check_and_send(flight):
                self._write_claims(flight, writer)
        except Exception as error:
            # Otherwise it would stay on its way for ever, and hold its room.
            self._lose(flight, f"internal error: {type(error).__name__}", may_return=True)
            raise
        finally:
            if writer:
                with self._shared.changing():
                    self._convoys.follow_writer(flight)

    def _check_and_send(self, flight: Flight) -> ClaimWriter | None:
        """Returns a writer instead, if its claims come next. It is called again after each wait."""
        attempt, volumes = flight.launch.attempt, flight.launch.group.shape.rules.volumes
        with self._shared.changing() as view:
            if attempt.id not in self.flights or flight.end:
                return None
            if obstacle := self.obstacle(flight):
                self._lose(flight, obstacle)
                return None
            self._claimed.setdefault(attempt.node, {})[attempt.id] = flight
            view.volumes.use(volumes, attempt.id, True)
            unbound = [name for name in volumes if not view.volumes.claims[name].volume]
            if unbound:
                flight.chosen |= self._binder.choose(volumes, view.nodes[attempt.node])
            elif flight.convoy and not flight.convoy.cleared:
                return self._convoys.writer_for(flight)
            flight.sending = not unbound
        try:
            self._provision(flight, unbound) if unbound else self._sender.send(flight)
        except ApiError as error:
            flight.sent = flight.sending
            if flight.sending and (error.in_doubt or error.status == 409):
                self._verify(flight, str(error))
            elif flight.sending and not flight.launch.workload and is_lasting(error):
                self._fail(flight, f"Kubernetes refuses its pod: {error}")
            else:
                self._lose(flight, str(error))
        return None

    def _write_claims(self, flight: Flight, writer: ClaimWriter) -> None:
        def create(pod: Raw) -> None:
            uid = self._sender.create(flight, pod)
            with self._shared.changing():
                self._convoys.follow_pod(flight, uid)

        launch = flight.launch
        try:
            if launch.workload:
                writer.for_outside()
            else:
                writer.for_submitted(make_pod(launch, self._instance), create)
        except (ApiError, ClashError) as error:
            what = "claim" if flight.uid else "pod"
            if isinstance(error, ApiError) and not launch.workload and is_lasting(error):
                self._fail(flight, f"Kubernetes refuses its {what}: {error}")
            else:
                self._lose(flight, str(error))
            if launch.workload:
                pod = (flight.namespace, flight.name, flight.uid)
                message = f"its claims could not be allocated: {error}"
                self._reporter.event(pod, "Warning", "FailedScheduling", message)

    def _provision(self, flight: Flight, unbound: list[str]) -> None:
        """Asks for its volumes, and parks it until they are bound."""
        attempt = flight.launch.attempt
        self._binder.request(unbound, flight.chosen, attempt.node)
        with self._shared.changing():
            if attempt.id in self.flights and not flight.end:
                flight.parked_until = time.monotonic() + _PROVISIONING_LIMIT
                self._parked[attempt.id] = flight
                self.reconcile(flight)
                self.review_parked()

    def _verify(self, flight: Flight, reason: str) -> None:
        """Without an answer it is tried again: the core does not ask once it has had news."""
        try:
            raw = self._api.find(path_of("pods", flight.namespace, flight.name))
        except ApiError:
            with self._shared.changing():
                if flight.id in self.flights:
                    self._in_doubt[flight.id] = partial(self._verify, flight, reason)
            return
        ours = raw and raw["spec"].get("schedulerName") in self._scheduler_names
        if not (raw and ours) or attempt_of(raw) != flight.id:
            self._lose(flight, reason, may_return=True)
