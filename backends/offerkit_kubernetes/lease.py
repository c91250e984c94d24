"""The Lease that lets only one instance act for a scheduler name."""

import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from offerkit.backend import Store
from offerkit.model.errors import OperationError
from offerkit_kubernetes.api import Api, ApiError, Raw, path_of
from offerkit_kubernetes.settings import KubernetesSettings

_API = "apis/coordination.k8s.io/v1"
_HOLDER = "lease holder"  # The last of this state to set about taking it.
_EARLIER = "earlier lease holder"  # The one of this state that it was taking it from.


class Lease:
    def __init__(self, api: Api, settings: KubernetesSettings, store: Store) -> None:
        self._api = api
        self._store = store
        self._name = settings.scheduler_name
        self._seconds = settings.lease_seconds
        self._collection = path_of("leases", settings.lease_namespace, api=_API)
        self._path = path_of("leases", settings.lease_namespace, self._name, api=_API)
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        # Only one server at a time has the state, so those who held the lease from it are done.
        stored = store.read()
        self._predecessors = {stored.get(_HOLDER), stored.get(_EARLIER)}
        self._recorded = False
        self._valid_until = 0.0
        self._other: tuple[Raw, float] | None = None  # Another's lease, and when it was first seen.
        api.may_write = self.valid

    def valid(self) -> bool:
        return time.monotonic() < self._valid_until

    def run(self, stopping: threading.Event, on_state: Callable[[str | None], None]) -> None:
        """Raises `OperationError` once another live instance holds the lease."""
        while not stopping.is_set():
            try:
                on_state(self._renew())
            except (OperationError, OSError) as error:
                if self._is_deposed():  # Its successor may well hold the lease.
                    return
                if not isinstance(error, ApiError | OSError):
                    raise
                throttled = isinstance(error, ApiError) and error.status == 429
                if not (throttled and self.valid()):
                    on_state(f"the lease: {error}")
            stopping.wait(min(self._seconds / 6, 2))

    def _is_deposed(self) -> bool:
        return self._api.fence is not None and not self._api.fence.left()

    def _renew(self) -> str | None:
        started, timeout = time.monotonic(), self._seconds / 3
        lease = self._api.find(self._path, timeout, patient=False)
        spec = lease["spec"] if lease else {}
        holder = spec.get("holderIdentity")
        is_own = holder == self._identity or holder in self._predecessors
        if holder and not is_own and not self._has_lapsed(spec):
            return f"waiting for the lease of {holder} to lapse"
        if not self._recorded:
            # First, so that a successor knows the holder whether or not the write is made.
            self._store.write({_HOLDER: self._identity, _EARLIER: holder if is_own else None})
            self._recorded = True
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        ours = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": self._seconds,
            "renewTime": now,
        }
        if lease:
            self._write("PUT", self._path, lease | {"spec": ours}, timeout)
        else:
            body = {"metadata": {"name": self._name}, "spec": ours}
            self._write("POST", self._collection, body, timeout)
        self._predecessors.clear()
        # Short of the whole term, so that we stop before anyone else may start.
        self._valid_until = started + self._seconds * 2 / 3
        return None

    def _write(self, method: str, path: str, body: Raw, timeout: float) -> None:
        """A 429 is not waited out: that could take longer than the term, and say nothing."""
        self._api.call(method, path, body, timeout=timeout, patient=False, needs_lease=False)

    def _has_lapsed(self, spec: Raw) -> bool:
        """By our own clock, from when we first saw it, as clocks differ between machines."""
        first, since = self._other = self._other or (spec, time.monotonic())
        if self._valid_until or spec != first:
            self._valid_until = 0.0
            raise OperationError(
                f"{spec['holderIdentity']} holds the lease for the scheduler name {self._name!r}; "
                "only one instance may run"
            )
        return bool(time.monotonic() - since > spec.get("leaseDurationSeconds", self._seconds))

    def release(self) -> None:
        held, self._valid_until = self.valid(), 0.0
        with suppress(ApiError):
            lease = self._api.find(self._path, 2, patient=False) if held else None
            if lease and lease["spec"].get("holderIdentity") == self._identity:
                self._write("PUT", self._path, lease | {"spec": {}}, 2)
