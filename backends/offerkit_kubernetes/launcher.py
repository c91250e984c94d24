"""Carrying out launches: a pod for a submitted executor, a binding for an outside one."""

import time
from contextlib import suppress
from functools import partial
from itertools import chain

import tenacity

from offerkit.model.commands import Launch
from offerkit.model.events import ExecutorChanged
from offerkit.model.resources import PODS, add_amounts
from offerkit.model.runs import ExecutorState
from offerkit_kubernetes.api import Api, ApiError, Raw, path_of
from offerkit_kubernetes.attempts import BOUND_AS, attempt_of
from offerkit_kubernetes.binder import Binder
from offerkit_kubernetes.demand import DemandPods
from offerkit_kubernetes.reporter import Reporter
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shared import Shared
from offerkit_kubernetes.templates import make_pod, pod_name
from offerkit_kubernetes.view import View

_PROVISIONING_LIMIT = 600.0  # As kube-scheduler's.
# In a 403 that may pass: a full quota, and a role or account that is yet to be made or read.
_PASSING = ("exceeded quota", "unknown for quota", "cannot create resource", "service account")


def _is_lasting(error: ApiError) -> bool:
    """Whether a pod was refused for what it is: invalid, or against a policy."""
    if error.status == 403:
        return not any(words in str(error) for words in _PASSING)
    return error.status in (400, 422)


class Flight:
    """A launch that the view does not show yet."""

    __slots__ = (
        "amounts",
        "chosen",
        "launch",
        "name",
        "namespace",
        "parked_until",
        "sending",
        "sent",
    )

    def __init__(self, launch: Launch, namespace: str, name: str) -> None:
        self.launch = launch
        self.namespace = namespace
        self.name = name
        self.amounts = dict(launch.group.shape.resources) | {PODS: 1}
        self.chosen: dict[str, str] = {}  # The existing volumes that are kept for its claims.
        self.parked_until: float | None = None  # While its volumes are being made.
        self.sending = self.sent = False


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
        self._demand = demand
        self._binder = Binder(api, shared)
        self._scheduler_names = settings.scheduler_names
        self.flights: dict[str, Flight] = {}
        self._claimed: dict[str, dict[str, Flight]] = {}  # By node: past their last check.
        self._parked: dict[str, Flight] = {}
        shared.view.on_landed = self._land

    def launch(self, launch: Launch) -> None:
        pod = self._shared.view.pods.get(launch.workload or "")
        if launch.workload and pod is None:
            self._tell(launch, ExecutorState.LOST, "the pod is gone")
            return
        names = (
            (pod.namespace, pod.name) if pod else (launch.application.namespace, pod_name(launch))
        )
        flight = self.flights[launch.attempt.id] = Flight(launch, *names)
        self._shared.view.expect(launch.attempt.id, flight.namespace)
        self._shared.add(partial(self._fly, flight))

    def cancel(self, flight: Flight) -> None:
        """One that is on its way cannot be recalled; the core kills it again on news of it."""
        if not flight.sending:
            self._land(flight.launch.attempt.id)
            self._tell(flight.launch, ExecutorState.KILLED, None)

    def reconcile(self, flight: Flight) -> None:
        if flight.sent:
            self._shared.add(partial(self._verify, flight, "the pod is gone"))
        elif flight.parked_until is None:
            self._tell(flight.launch, ExecutorState.STARTING, None)
        else:
            self._tell(flight.launch, ExecutorState.STARTING, "its volumes are being provisioned")

    def review_parked(self) -> None:
        self._binder.tick()
        claims = self._shared.view.volumes.claims
        for attempt, flight in list(self._parked.items()):
            names, node = flight.launch.group.shape.rules.volumes, flight.launch.attempt.node
            if all(name in claims and claims[name].volume for name in names):
                del self._parked[attempt]
                self._shared.add(partial(self._fly, flight))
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

    def _tell(
        self, launch: Launch, state: ExecutorState, reason: str | None, may_return: bool = False
    ) -> None:
        news = ExecutorChanged(launch.attempt.id, state, reason=reason, may_return=may_return)
        self._shared.view.events.append(news)

    def _lose(self, flight: Flight, reason: str, may_return: bool = False) -> None:
        with self._shared.changing():
            if flight.launch.attempt.id in self.flights:
                self._land(flight.launch.attempt.id)
                self._tell(flight.launch, ExecutorState.LOST, reason, may_return)

    def _fail(self, flight: Flight, reason: str) -> None:
        with self._shared.changing() as view:
            if (attempt := flight.launch.attempt.id) in self.flights:
                self._land(attempt)
                failed = ExecutorChanged(
                    attempt, ExecutorState.FAILED, None, reason[:500], cannot_start=True
                )
                view.events.append(failed)

    def _obstacle(self, view: View, flight: Flight) -> str | None:
        """The API server accepts any over-commit, so the room is checked again just before."""
        attempt = flight.launch.attempt
        if attempt.node not in view.nodes:
            return "the node is gone"
        free = view.free(view.nodes[attempt.node])
        for other in self._claimed.get(attempt.node, {}).values():
            if other is not flight:
                add_amounts(free, other.amounts, -1)
        for name, amount in flight.amounts.items():
            if free.get(name, 0) < amount:
                return f"offer rescinded: another scheduler took the {name}"
        return self._volume_obstacle(view, flight)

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
        try:
            self._check_and_send(flight)
        except Exception as error:
            # Otherwise it would stay on its way for ever, and hold its room.
            self._lose(flight, f"internal error: {type(error).__name__}", may_return=True)
            raise

    def _check_and_send(self, flight: Flight) -> None:
        attempt, volumes = flight.launch.attempt, flight.launch.group.shape.rules.volumes
        with self._shared.changing() as view:
            if attempt.id not in self.flights:
                return
            if obstacle := self._obstacle(view, flight):
                self._lose(flight, obstacle)
                return
            self._claimed.setdefault(attempt.node, {})[attempt.id] = flight
            view.volumes.use(volumes, attempt.id, True)
            unbound = [name for name in volumes if not view.volumes.claims[name].volume]
            if unbound:
                flight.chosen |= self._binder.choose(volumes, view.nodes[attempt.node])
            flight.sending = not unbound
        try:
            self._provision(flight, unbound) if unbound else self._send(flight)
        except ApiError as error:
            flight.sent = True
            if flight.sending and (error.in_doubt or error.status == 409):
                self._verify(flight, str(error))
            elif flight.sending and not flight.launch.workload and _is_lasting(error):
                self._fail(flight, f"Kubernetes refuses its pod: {error}")
            else:
                self._lose(flight, str(error))

    def _provision(self, flight: Flight, unbound: list[str]) -> None:
        """Asks for its volumes, and parks it until they are bound."""
        attempt = flight.launch.attempt
        self._binder.request(unbound, flight.chosen, attempt.node)
        with self._shared.changing():
            if attempt.id in self.flights:
                flight.parked_until = time.monotonic() + _PROVISIONING_LIMIT
                self._parked[attempt.id] = flight
                self.reconcile(flight)
                self.review_parked()

    def _send(self, flight: Flight) -> None:
        launch, attempt = flight.launch, flight.launch.attempt
        if uid := launch.workload:
            metadata = {"name": flight.name, "uid": uid, "annotations": {BOUND_AS: attempt.id}}
            binding = {"metadata": metadata, "target": {"kind": "Node", "name": attempt.node}}
            self._api.call(
                "POST", path_of("pods", flight.namespace, flight.name, "binding"), binding
            )
        else:
            uid = self._create(flight)["metadata"]["uid"]
        flight.sent = True
        self._reporter.scheduled(flight.namespace, flight.name, uid, attempt.node)

    def _create(self, flight: Flight) -> Raw:
        """Demand pods give way to it. The quota's controller takes a moment to count them out."""

        def is_in_the_way(error: BaseException) -> bool:
            return "exceeded quota" in str(error) and self._demand.give_way(flight.namespace)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(is_in_the_way),
            wait=tenacity.wait_fixed(0.25),
            stop=tenacity.stop_after_attempt(8),
            reraise=True,
        )
        pod = make_pod(flight.launch, self._instance)
        return retrying(self._api.call, "POST", path_of("pods", flight.namespace), pod)

    def _verify(self, flight: Flight, reason: str) -> None:
        """If there is no answer, the launch stays in doubt and the core asks again."""
        with suppress(ApiError):
            raw = self._api.find(path_of("pods", flight.namespace, flight.name))
            ours = raw and raw["spec"].get("schedulerName") in self._scheduler_names
            if not (raw and ours) or attempt_of(raw) != flight.launch.attempt.id:
                self._lose(flight, reason, may_return=True)
