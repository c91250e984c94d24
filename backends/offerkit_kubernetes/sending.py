"""The writes that give a launch its node: a binding, or a pod that names the node."""

import tenacity

from offerkit_kubernetes.api import Api, ApiError, Raw, path_of
from offerkit_kubernetes.attempts import BOUND_AS
from offerkit_kubernetes.demand import DemandPods
from offerkit_kubernetes.flights import Flight
from offerkit_kubernetes.reporter import Reporter
from offerkit_kubernetes.templates import make_pod

# In a 403 that may pass: a full quota, and a role or account that is yet to be made or read.
_PASSING = (
    *("exceeded quota", "unknown for quota", "service account"),
    *("cannot create resource", "cannot patch resource", "cannot get resource"),
)


def is_lasting(error: ApiError) -> bool:
    """Whether a pod was refused for what it is: invalid, or against a policy."""
    if error.status == 403:
        return not any(words in str(error) for words in _PASSING)
    return error.status in (400, 422)


class Sender:
    def __init__(self, api: Api, reporter: Reporter, demand: DemandPods, instance: str) -> None:
        self._api = api
        self._reporter = reporter
        self._demand = demand
        self._instance = instance

    def send(self, flight: Flight) -> None:
        launch, attempt = flight.launch, flight.launch.attempt
        if uid := flight.uid:
            annotations = {BOUND_AS: attempt.id} if launch.workload else {}
            metadata = {"name": flight.name, "uid": uid, "annotations": annotations}
            binding = {"metadata": metadata, "target": {"kind": "Node", "name": attempt.node}}
            self._api.call(
                "POST", path_of("pods", flight.namespace, flight.name, "binding"), binding
            )
        else:
            uid = self.create(flight, make_pod(launch, self._instance))
        flight.sent = True
        self._reporter.scheduled(flight.namespace, flight.name, uid, attempt.node)

    def create(self, flight: Flight, pod: Raw) -> str:
        """Returns its uid. Demand pods give way, which the quota takes a moment to notice."""

        def is_in_the_way(error: BaseException) -> bool:
            return "exceeded quota" in str(error) and self._demand.give_way(flight.namespace)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(is_in_the_way),
            wait=tenacity.wait_fixed(0.25),
            stop=tenacity.stop_after_attempt(8),
            reraise=True,
        )
        made = retrying(self._api.call, "POST", path_of("pods", flight.namespace), pod)
        return str(made["metadata"]["uid"])
