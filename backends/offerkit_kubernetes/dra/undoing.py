"""Taking back what was written for a pod that is not using it. Each write names a version."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import tenacity

from offerkit_kubernetes.api import MERGE_PATCH, Api, ApiError, Raw, path_of
from offerkit_kubernetes.attempts import unbound_attempt_of
from offerkit_kubernetes.dra.allocations import mark_for
from offerkit_kubernetes.dra.claims import (
    FINALIZER,
    MARK,
    ResourceClaim,
    claim_path,
    fetch_claim,
    read_extended_claim,
    read_resource_claim,
)
from offerkit_kubernetes.news import ENDED


class Target(NamedTuple):
    """The pod that something was written for."""

    namespace: str
    name: str
    uid: str  # Empty if its creation is in doubt.
    submitted_as: str | None  # Its attempt, if offerkit made it.

    @property
    def key(self) -> str:
        return self.submitted_as or self.uid


def _despite_conflicts(step: Callable[[], None]) -> None:
    """Each step reads anew what it changes."""
    tenacity.Retrying(
        retry=tenacity.retry_if_exception(
            lambda error: isinstance(error, ApiError) and error.status in (404, 409)
        ),
        stop=tenacity.stop_after_attempt(8),
        reraise=True,
    )(step)


class Undoer:
    """It runs unlocked. Whatever does not raise `ApiError` is confirmed."""

    def __init__(self, api: Api, scheduler_name: str) -> None:
        self._api = api
        self._scheduler_name = scheduler_name

    def has_marked(self, claim: ResourceClaim) -> bool:
        return claim.mark.rpartition("/")[0] == self._scheduler_name

    def undo(self, target: Target, claims: Iterable[str]) -> None:
        _despite_conflicts(partial(self._undo, target, sorted(claims)))

    def _undo(self, target: Target, claims: list[str]) -> None:
        path = path_of("pods", target.namespace, target.name)
        pod = self._api.find(path)
        if pod and self._is_target(pod, target):
            if not pod["spec"].get("nodeName"):
                self._reset_pod(path, pod, target)
            elif pod["status"].get("phase") not in ENDED:
                return  # It was bound after all, and needs its claims.
        for name in claims:
            self._release(name, target)

    def _is_target(self, pod: Raw, target: Target) -> bool:
        if target.uid:
            return bool(pod["metadata"]["uid"] == target.uid)
        return unbound_attempt_of(pod) == target.submitted_as

    def _reset_pod(self, path: str, pod: Raw, target: Target) -> None:
        """With the version, neither write can hit a pod that has been bound meanwhile."""
        known = {key: pod["metadata"][key] for key in ("uid", "resourceVersion")}
        if target.submitted_as:
            self._api.call("DELETE", path, {"preconditions": known})
        elif read_extended_claim(pod):
            patch = {"metadata": known, "status": {"extendedResourceClaimStatus": None}}
            self._api.call("PATCH", f"{path}/status", patch, MERGE_PATCH)

    def _release(self, name: str, target: Target) -> None:
        if not (raw := self._api.find(claim_path(name))):
            return
        claim = read_resource_claim(raw)
        if target.uid in claim.reserved_for:
            others = [each for each in raw["status"]["reservedFor"] if each["uid"] != target.uid]
            status: Raw = {"reservedFor": others}
            if not others and claim.mark == mark_for(self._scheduler_name, claim.results):
                status |= {"allocation": None, "devices": None}
            patch = {"metadata": {"resourceVersion": claim.version}, "status": status}
            answer = self._api.call("PATCH", claim_path(name, "status"), patch, MERGE_PATCH)
            claim = read_resource_claim(answer)
        made = claim.owner == target.uid and (claim.extended or target.submitted_as)
        if made and not claim.deleting:
            self._api.call("DELETE", claim_path(name), {"preconditions": {"uid": claim.uid}})
            self.unmark(name)
        else:
            self._unmark(name, claim)

    def unmark(self, name: str) -> None:
        """Takes our annotation and the finalizer off a claim that has no allocation."""
        _despite_conflicts(lambda: self._unmark(name, fetch_claim(self._api, name)))

    def _unmark(self, name: str, claim: ResourceClaim | None) -> None:
        if claim and self.has_marked(claim) and not claim.allocated:
            metadata = {
                "resourceVersion": claim.version,
                "finalizers": [each for each in claim.finalizers if each != FINALIZER],
                "annotations": {MARK: None},
            }
            self._api.call("PATCH", claim_path(name), {"metadata": metadata}, MERGE_PATCH)
