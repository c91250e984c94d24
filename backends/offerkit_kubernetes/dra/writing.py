"""Writing one launch's claims: the finalizer first, then the allocation with its consumer."""

from collections.abc import Callable

from offerkit.model.devices import Grant
from offerkit.model.nodes import Node
from offerkit_kubernetes.api import MERGE_PATCH, STRATEGIC_PATCH, Api, ApiError, Raw, path_of
from offerkit_kubernetes.dra.allocations import allocation, mark_for
from offerkit_kubernetes.dra.claims import (
    EXTENDED,
    FINALIZER,
    MARK,
    ResourceClaim,
    claim_path,
    fetch_claim,
    read_resource_claim,
)
from offerkit_kubernetes.dra.plans import ClashError, Plan
from offerkit_kubernetes.dra.rechecks import claim_trouble
from offerkit_kubernetes.dra.serving import Layout, lay_out, with_claim
from offerkit_kubernetes.flights import Flight

_MOST_STEPS = 12  # For one claim. It takes two, and one more for each write that comes between.
_DROPPED = "the API server drops the fields of a share: its gate DRAConsumableCapacity is off"


class ClaimWriter:
    """It runs unlocked, and raises `ApiError` or `ClashError`. `written` has what to undo."""

    def __init__(
        self, api: Api, scheduler_name: str, flight: Flight, plan: Plan, node: Node
    ) -> None:
        self._api = api
        self._scheduler_name = scheduler_name
        self._flight = flight
        self._plan = plan
        self._node = node
        self.written: set[str] = set()

    def for_outside(self) -> None:
        for name, claim in self._plan.found.items():
            self._reserve(name, claim, self._plan.grants[name])
        if made := self._plan.made:
            self._serve_extended(made)

    def for_submitted(self, pod: Raw, create: Callable[[Raw], None]) -> None:
        """`create` gives the flight its uid, so that the claim has an owner from the start."""
        if made := self._plan.made:
            layout = lay_out(pod["spec"], self._plan.grants[made], self._plan.classes)
            create(with_claim(pod, made.partition("/")[2], layout))
            self._make(made, layout, {})

    def _serve_extended(self, name: str) -> None:
        flight, plan = self._flight, self._plan
        pod = self._api.find(path_of("pods", flight.namespace, flight.name))
        if pod is None or pod["metadata"]["uid"] != flight.uid:
            raise ClashError("the pod is gone")
        layout = lay_out(pod["spec"], plan.grants[name], plan.classes)
        single = lay_out(pod["spec"], plan.grants[name], plan.classes, exact=False)
        if layout != single and not self._is_valid(name, layout):
            layout = single
        self._make(name, layout, {EXTENDED: "true"})
        if "extendedResourceClaimStatus" not in self._name_in_pod(name, layout)["status"]:
            raise ClashError("the API server's gate DRAExtendedResource is off")

    def _is_valid(self, name: str, layout: Layout) -> bool:
        """In 1.34, a container may have only one request for each resource."""
        try:
            self._name_in_pod(name, layout, "All")
        except ApiError as error:
            if error.status != 422:
                raise
            return False
        return True

    def _name_in_pod(self, name: str, layout: Layout, dry_run: str | None = None) -> Raw:
        flight = self._flight
        status = {"resourceClaimName": name.partition("/")[2], "requestMappings": layout.mappings}
        patch = {"metadata": {"uid": flight.uid}, "status": {"extendedResourceClaimStatus": status}}
        path = path_of("pods", flight.namespace, flight.name, "status")
        return self._api.call("PATCH", path, patch, MERGE_PATCH, dryRun=dry_run)

    def _make(self, name: str, layout: Layout, annotations: dict[str, str]) -> None:
        flight = self._flight
        owner = {"apiVersion": "v1", "kind": "Pod", "name": flight.name, "uid": flight.uid}
        metadata = {
            "name": name.partition("/")[2],
            "ownerReferences": [owner | {"controller": True}],
            "finalizers": [FINALIZER],
            "annotations": annotations | {MARK: mark_for(self._scheduler_name, layout.grants)},
        }
        body = {"metadata": metadata, "spec": {"devices": {"requests": layout.requests}}}
        path = claim_path(flight.namespace)
        claim = read_resource_claim(self._write(name, "POST", path, body, "application/json"))
        for sent, kept in zip(layout.requests, claim.devices["requests"], strict=True):
            if "capacity" in sent["exactly"] and "capacity" not in kept["exactly"]:
                raise ClashError(_DROPPED)
        self._reserve(name, claim, tuple(layout.grants))

    def _write(self, name: str, method: str, path: str, body: Raw, kind: str) -> Raw:
        try:
            answer = self._api.call(method, path, body, kind)
        except ApiError as error:
            if error.in_doubt:
                self.written.add(name)
            raise
        self.written.add(name)
        return answer

    def _reserve(self, name: str, first: ResourceClaim, grants: tuple[Grant, ...]) -> None:
        """Goes on from whatever state the claim is in, as another launch may share it."""
        claim: ResourceClaim | None = first
        for _ in range(_MOST_STEPS):
            trouble = claim_trouble(claim, first.uid, grants, self._node)
            if trouble or claim is None:
                raise ClashError(f"offer rescinded: the claim {name} {trouble}")
            if self._flight.uid in claim.reserved_for:
                return
            try:
                claim = read_resource_claim(self._step(name, claim, grants))
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
                claim = fetch_claim(self._api, name)
        raise ClashError(f"the claim {name} keeps changing")

    def _step(self, name: str, claim: ResourceClaim, grants: tuple[Grant, ...]) -> Raw:
        flight, path = self._flight, claim_path(name, "status")
        status: Raw = {
            "reservedFor": [{"resource": "pods", "name": flight.name, "uid": flight.uid}]
        }
        if claim.allocated:  # Without a version, or the pods that share it would all conflict.
            patch = {"metadata": {"uid": claim.uid}, "status": status}
            return self._write(name, "PATCH", path, patch, STRATEGIC_PATCH)
        metadata: Raw = {"resourceVersion": claim.version}
        mark = mark_for(self._scheduler_name, grants)
        if FINALIZER not in claim.finalizers or claim.mark != mark:
            metadata["finalizers"] = list(dict.fromkeys((*claim.finalizers, FINALIZER)))
            metadata["annotations"] = {MARK: mark}
            return self._write(name, "PATCH", claim_path(name), {"metadata": metadata}, MERGE_PATCH)
        status["allocation"] = allocation(claim, grants, self._node.name, self._plan)
        patch = {"metadata": metadata, "status": status}
        answer = self._write(name, "PATCH", path, patch, MERGE_PATCH)
        if _shares(answer) != _shares(patch):
            raise ClashError(_DROPPED)
        return answer


def _shares(claim: Raw) -> list[tuple[str | None, object]]:
    results = claim["status"]["allocation"]["devices"].get("results") or ()
    return [(each.get("shareID"), sorted(each.get("consumedCapacity") or ())) for each in results]
