"""The Kubernetes backend: its threads, and the logs of its pods."""

import queue
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

from offerkit.backend import (
    Backend,
    Bounds,
    Emit,
    LeaseLeft,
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
from offerkit_kubernetes import barrier
from offerkit_kubernetes.admission import Admission
from offerkit_kubernetes.api import Api, Raw, path_of
from offerkit_kubernetes.attempts import attempt_of
from offerkit_kubernetes.commands import Commands
from offerkit_kubernetes.fence import Fence
from offerkit_kubernetes.kinds import NODES, PODS, kinds
from offerkit_kubernetes.last_words import await_last_words, without_returned
from offerkit_kubernetes.leader_label import LeaderLabel
from offerkit_kubernetes.lease import Lease
from offerkit_kubernetes.news import container_to_read
from offerkit_kubernetes.response import Response
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shared import SELECTORS, Shared
from offerkit_kubernetes.watch import CatchUp, Kind, Watch

_LEASE = "lease"
_TICK = 1.0
_FINISH_LAUNCHES_WITHIN = 0.4
# What a kubelet sends in place of a log, with status 200, once it has removed the container.
_NO_LOG = re.compile(rb"(unable to retrieve container logs|failed to try resolving symlinks) .*")


class KubernetesBackend(Backend):
    def __init__(self, settings: KubernetesSettings) -> None:
        self.capabilities = Capabilities(
            shows_demand=settings.demand_pods, lists_devices=True, tells_finishes=True
        )
        self._settings = settings
        self._api = Api(settings)
        self._inbox = queue.Queue[Sequence[Command]]()
        self._standing_by = False
        self._label = LeaderLabel(self._api)
        self._watches: dict[str, Watch] = {}
        self._threads: list[threading.Thread] = []

    def stand_by(self, lease_left: LeaseLeft) -> None:
        self._api.put_behind(Fence(lease_left))
        self._read(None, [])
        self._standing_by = True

    def why_cold(self) -> str | None:
        return self._shared.why_stale() if self._standing_by else "yet to read the cluster"

    def start(self, emit: Emit, store: Store) -> None:
        self._lease, instance = Lease(self._api, self._settings, store), instance_id(store)
        if self._api.fence:
            self._take_over(emit)
        else:
            self._read(emit, [_LEASE])  # No pod is told of before the lease is ours.
        shared = self._shared
        with shared.changing():
            self._commands = Commands(self._api, shared, self._settings, instance)
        self._admission = Admission(self._api, shared, self._settings, instance)
        shared.may_write = self._lease.valid
        renew = partial(self._lease.run, shared.stopping, partial(shared.set_state, _LEASE))
        self._writers = [self._spawn(renew)]
        self._writers += [self._spawn(shared.write) for _ in range(self._settings.writers)]
        self._spawn(self._take_commands)
        self._spawn(partial(self._label.keep, shared.stopping))

    def _spawn(self, body: Callable[[], None]) -> threading.Thread:
        self._threads.append(thread := start_thread(body, self._shared.fail))
        return thread

    def _read(self, emit: Emit | None, before_pods: list[str]) -> None:
        """Starts the threads that keep the view."""
        self._shared = shared = Shared(emit, self._settings)
        watched = kinds(shared.view, self._settings)
        # Pods are read against the rest.
        first = [*before_pods, *(kind.path for kind in watched if kind.path != PODS)]
        shared.expect([SELECTORS, PODS, *first])
        for kind in watched:
            self._watches[kind.path] = watch = self._watch_of(kind)
            self._spawn(partial(self._follow, watch, first if kind.path == PODS else []))
        self._spawn(shared.judge)
        if emit is None:
            self._spawn(self._idle)

    def _watch_of(self, kind: Kind) -> Watch:
        def locked(change: Callable[..., None], *arguments: Any) -> None:
            with shared.changing():
                change(*arguments)

        def apply(digests: dict[str, Any], complete: bool) -> None:
            if kind.path == NODES:
                await_last_words(self._api, shared, digests, complete)
                digests = without_returned(self._api, digests) if shared.telling else digests
            locked(kind.apply, digests, complete)

        shared = self._shared
        on_state = partial(shared.set_state, kind.path)
        if_absent = partial(locked, kind.if_absent) if kind.if_absent else None
        guarded = kind._replace(apply=apply, if_absent=if_absent)
        return Watch(self._api, guarded, shared.stopping, on_state, shared.let_news_gather)

    def _follow(self, watch: Watch, after: list[str]) -> None:
        self._shared.wait_until_fresh(after)
        watch.run()

    def _idle(self) -> None:
        shared = self._shared
        while not (shared.wait_until_telling(_TICK) or shared.stopping.is_set()):
            with shared.changing() as view:
                view.idle()
                view.inventory.forget_unused(view.teller.rests_on)

    def _take_over(self, emit: Emit) -> None:
        """The core hears nothing until the view has all that the last leader wrote."""

        def touch(kind: str) -> str | None:
            shared.wait_until_fresh([_LEASE])
            return barrier.touch(api, shared, kind)

        api, shared = self._api, self._shared
        sources = {kind: f"{kind} anew" for kind in barrier.WRITTEN}
        shared.take_over(emit, [_LEASE, *sources.values()])
        for kind, source in sources.items():
            then = partial(shared.set_state, source, None)
            self._watches[kind].catch_up(CatchUp(partial(touch, kind), then))

    def _take_commands(self) -> None:
        tick_at = 0.0
        self._shared.wait_until_telling(None)
        while not self._shared.stopping.is_set():
            with suppress(queue.Empty):
                self._commands.take(self._inbox.get(timeout=max(tick_at - time.monotonic(), 0)))
                self._inbox.task_done()
            if time.monotonic() >= tick_at:
                tick_at = time.monotonic() + _TICK
                self._commands.tick()
                with self._shared.changing() as view:
                    view.inventory.forget_unused(view.teller.rests_on)

    def send(self, commands: Sequence[Command]) -> None:
        self._inbox.put(commands)

    def stop(self) -> None:
        if fence := self._api.fence:
            self._finish_launches(fence)
            self._shared.stop()
            # The Lease stays: a successor takes it at once, and no other installation should.
            self.send(())
            self._api.close()
            _join(self._threads, 0.5)  # One that is still connecting ends by itself.
        else:
            self._shared.stop()
            _join(self._writers, 5)
            self._lease.release()

    def _finish_launches(self, fence: Fence) -> None:
        """Gives them a moment, since a successor has to roll back a gang that is half sent."""
        deadline = time.monotonic() + _FINISH_LAUNCHES_WITHIN
        while self._shared.connected and fence.left() and time.monotonic() < deadline:
            with self._shared.changing():
                flights = self._commands.launcher.flights.values()
                unsent = any(not (each.sent or each.parked_until) for each in flights)
                if not (unsent or self._inbox.unfinished_tasks):
                    return
            time.sleep(0.005)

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
        container = container_to_read(pod, follow)
        response = self._api.stream(
            f"{path}/log", None, container=container, follow=str(follow).lower(), tailLines=lines
        )
        return Logs(_chunks(response), response.cut)


def _chunks(response: Response) -> Iterator[bytes]:
    with closing(response), suppress(OSError):
        for pieces in response.batches():
            if chunk := b"".join(piece for piece in pieces if not _NO_LOG.fullmatch(piece)):
                yield chunk


def _join(threads: list[threading.Thread], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
