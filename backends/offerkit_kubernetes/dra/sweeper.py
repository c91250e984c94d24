"""Seeing each undo through, and finding what a crash or a late write has left behind."""

import logging
import time
from collections.abc import Callable, Iterable
from functools import partial

from msgspec import Struct

from offerkit_kubernetes.api import Api, ApiError
from offerkit_kubernetes.dra.claims import FINALIZER
from offerkit_kubernetes.dra.undoing import Target, Undoer
from offerkit_kubernetes.news import ENDED
from offerkit_kubernetes.pods import Pod
from offerkit_kubernetes.shared import Shared

log = logging.getLogger(__name__)

BEING_FREED = "its claims are being freed"

_SWEEP_EVERY = 5.0
_LONGEST_PAUSE = 30.0


class _Undo(Struct):
    target: Target
    claims: set[str] = set()
    then: dict[str, Callable[[], None]] = {}  # By the attempt that waits for it.
    busy: bool = False
    confirmed: set[str] | None = None  # The claims of its last run, if that went through.
    trouble: str | None = None
    pause: float = 0.5
    again_at: float = 0.0


def _target(pod: Pod) -> Target:
    return Target(pod.namespace, pod.name, pod.uid, pod.unbound_attempt)


class Sweeper:
    """Methods without an underscore are called with the view locked.

    No launch of a pod passes its check while the pod is `dirty`, and no pod is swept while the
    ledger expects a launch of it. So the two never write at once.
    """

    def __init__(self, api: Api, shared: Shared, scheduler_name: str) -> None:
        self._shared = shared
        self._pods = shared.view.pods
        self._ledger = shared.view.claims
        self._undoer = Undoer(api, scheduler_name)
        self._undos: dict[str, _Undo] = {}
        self._unmarking: set[str] = set()
        self._sweep_at = 0.0

    def _left_by(self, pod: Pod | None) -> set[str] | None:
        """The claims to release, if anything has been written that a pod is not using."""
        if not (pod and pod.ours):
            return None
        claims = self._ledger.claims
        names = {name for name in self._ledger.extended_of(pod.uid) if not claims[name].deleting}
        if pod.phase in ENDED:  # In 1.34, the controller leaves these until the pod is deleted.
            return {name for name in names if self._undoer.has_marked(claims[name])} or None
        if pod.node or pod.presence.terminating:
            return None
        for _, name, _ in pod.resource_claims:
            if name in claims and (pod.unbound_attempt or pod.uid in claims[name].reserved_for):
                names.add(name)
        return names if names or pod.extended_claim or pod.unbound_attempt else None

    def is_dirty(self, pod: Pod) -> bool:
        return (pod.unbound_attempt or pod.uid) in self._undos or self._left_by(pod) is not None

    def trouble(self, target: Target) -> str | None:
        return undo.trouble if (undo := self._undos.get(target.key)) else None

    def undo(
        self, target: Target, claims: Iterable[str], then: dict[str, Callable[[], None]]
    ) -> None:
        """Calls `then` once the API server has confirmed it, and the view agrees."""
        undo = self._undos.setdefault(target.key, _Undo(target))
        undo.claims.update(claims)
        undo.then |= then
        if undo.confirmed is None:
            self._advance(undo)

    def sweep(self, pod: Pod, then: dict[str, Callable[[], None]]) -> bool:
        """Says whether there is anything to undo that no launch answers for."""
        carried = pod.uid in self._ledger.carried or pod.unbound_attempt in self._ledger.expected
        if needed := not carried and self.is_dirty(pod):
            self.undo(_target(pod), (), then)
        return needed

    def tick(self) -> None:
        for undo in list(self._undos.values()):
            self._advance(undo)
        uids, self._ledger.ended = self._ledger.ended, set()
        if time.monotonic() >= self._sweep_at:
            self._sweep_at = time.monotonic() + _SWEEP_EVERY
            uids |= self._look_through_claims()
        for pod in filter(None, map(self._pods.get, uids)):
            if not pod.node or pod.phase in ENDED:
                self.sweep(pod, {})

    def _look_through_claims(self) -> set[str]:
        """Has stale finalizers removed, and returns the pods that may need sweeping."""
        ledger = self._ledger
        uids = {pod.uid for pod in ledger.unbound.values()}
        for name, claim in ledger.claims.items():
            uids.update(claim.reserved_for, [claim.owner] if claim.owner else ())
            # A pod's own claim goes with the pod, so an annotation alone is not worth a write.
            in_the_way = FINALIZER in claim.finalizers or not claim.owner
            stale = in_the_way and not claim.allocated and self._undoer.has_marked(claim)
            if stale and not (name in self._unmarking or ledger.awaiting(name)):
                self._unmarking.add(name)
                self._shared.add(partial(self._unmark, name))
        return uids

    def _advance(self, undo: _Undo) -> None:
        if undo.busy:
            return
        target = undo.target
        left = self._left_by(self._pods.get(target.uid) or self._ledger.unbound.get(target.key))
        if left is None and undo.confirmed == undo.claims:
            del self._undos[target.key]
            for then in undo.then.values():
                then()
        elif time.monotonic() >= undo.again_at:
            undo.claims.update(left or ())
            undo.busy, undo.confirmed = True, None
            self._shared.add(partial(self._run, undo, set(undo.claims)), urgent=True)

    def _run(self, undo: _Undo, claims: set[str]) -> None:
        target, confirmed, trouble = undo.target, None, None
        try:
            self._undoer.undo(target, claims)
            confirmed = claims
        except ApiError as error:
            if (trouble := str(error)) != undo.trouble:
                name = f"{target.namespace}/{target.name}"
                log.warning("cannot free the devices of %s yet: %s", name, error)
        finally:
            with self._shared.changing():
                undo.busy, undo.confirmed, undo.trouble = False, confirmed, trouble
                undo.again_at = time.monotonic() + undo.pause
                undo.pause = min(undo.pause * 2, _LONGEST_PAUSE)

    def _unmark(self, name: str) -> None:
        try:
            self._undoer.unmark(name)
        except ApiError as error:
            log.debug("the claim %s keeps its finalizer for now: %s", name, error)
        finally:
            with self._shared.changing():
                self._unmarking.discard(name)
