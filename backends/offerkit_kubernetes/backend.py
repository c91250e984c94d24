"""The Kubernetes backend: its threads, and the logs of its pods."""

import queue
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import urllib3

from offerkit.backend import (
    Backend,
    Bounds,
    Emit,
    Logs,
    Store,
    instance_id,
    start_thread,
)
from offerkit.model.applications import Application
from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import Command
from offerkit.model.errors import NotFoundError
from offerkit.model.runs import Attempt
from offerkit_kubernetes.admission import Admission
from offerkit_kubernetes.api import Api, Raw, path_of
from offerkit_kubernetes.attempts import attempt_of
from offerkit_kubernetes.commands import Commands
from offerkit_kubernetes.kinds import PODS, kinds
from offerkit_kubernetes.lease import Lease
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shared import SELECTORS, Shared
from offerkit_kubernetes.watch import Kind, Watch

_LEASE = "lease"
_TICK = 1.0
# What a kubelet sends in place of a log, with status 200, once it has removed the container.
_NO_LOG = re.compile(rb"(unable to retrieve container logs|failed to try resolving symlinks) .*")


class KubernetesBackend(Backend):
    def __init__(self, settings: KubernetesSettings) -> None:
        self.capabilities = Capabilities(shows_demand=settings.demand_pods, lists_devices=True)
        self._settings = settings
        self._api = Api(settings)
        self._inbox: queue.SimpleQueue[Sequence[Command]] = queue.SimpleQueue()

    def start(self, emit: Emit, store: Store) -> None:
        self._shared = shared = Shared(emit, self._settings)
        self._lease = Lease(self._api, self._settings, store)
        self._commands = Commands(self._api, shared, self._settings, instance_id(store))
        self._admission = Admission(self._api, shared, self._settings, instance_id(store))
        shared.may_write = self._lease.valid
        watched = kinds(shared.view, self._settings)
        others = [kind.path for kind in watched if kind.path != PODS]
        shared.expect([_LEASE, SELECTORS, PODS, *others])
        for kind in watched:
            # Pods are read against the rest, and none is told of before the lease is ours.
            self._spawn(partial(self._watch, kind, [_LEASE, *others] if kind.path == PODS else []))
        self._spawn(shared.judge)
        self._spawn(self._take_commands)
        renew = partial(self._lease.run, shared.stopping, partial(shared.set_state, _LEASE))
        self._writers = [self._spawn(shared.write) for _ in range(self._settings.writers)]
        self._writers.append(self._spawn(renew))

    def _spawn(self, body: Callable[[], None]) -> threading.Thread:
        return start_thread(body, self._shared.fail)

    def _watch(self, kind: Kind, after: list[str]) -> None:
        def locked(change: Callable[..., None], *arguments: Any) -> None:
            with shared.changing():
                change(*arguments)

        shared = self._shared
        shared.wait_until_fresh(after)
        on_state = partial(shared.set_state, kind.path)
        if_absent = partial(locked, kind.if_absent) if kind.if_absent else None
        kind = kind._replace(apply=partial(locked, kind.apply), if_absent=if_absent)
        Watch(self._api, kind, shared.stopping, on_state).run()

    def _take_commands(self) -> None:
        tick_at = 0.0
        while not self._shared.stopping.is_set():
            with suppress(queue.Empty):
                self._commands.take(self._inbox.get(timeout=_TICK))
            if time.monotonic() >= tick_at:
                tick_at = time.monotonic() + _TICK
                self._commands.tick()
                with self._shared.changing() as view:
                    view.inventory.forget_unused(view.teller.rests_on)

    def send(self, commands: Sequence[Command]) -> None:
        self._inbox.put(commands)

    def stop(self) -> None:
        self._shared.stop()
        deadline = time.monotonic() + 5
        for thread in self._writers:
            thread.join(max(deadline - time.monotonic(), 0))
        self._lease.release()

    def prepare(self, application: Application, bounds: Bounds) -> Application:
        return self._admission.prepare(application, bounds)

    def logs(self, attempt: Attempt, follow: bool) -> Logs:
        return self.tail(attempt, follow, None)

    def tail(self, attempt: Attempt, follow: bool, lines: int | None) -> Logs:
        path = path_of("pods", *attempt.backend_id.split("/")) if attempt.backend_id else None
        pod: Raw | None = self._api.find(path) if path else None
        # A controller may have given the name to a later pod.
        if pod is None or attempt_of(pod) != attempt.id:
            raise NotFoundError(
                "that attempt has no pod, or its pod has been deleted with its logs"
            )
        container = pod["spec"]["containers"][0]["name"]
        response = self._api.stream(
            f"{path}/log", None, container=container, follow=str(follow).lower(), tailLines=lines
        )

        def close() -> None:
            with suppress(OSError, RuntimeError, ValueError):  # It has been read to its end.
                response.shutdown()

        return Logs(_chunks(response), close)


def _chunks(response: Any) -> Iterator[bytes]:
    with response, suppress(urllib3.exceptions.HTTPError):
        yield from (chunk for chunk in response.stream() if not _NO_LOG.fullmatch(chunk))
