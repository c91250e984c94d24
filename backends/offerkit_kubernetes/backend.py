"""The Kubernetes backend: its threads, and the checks that an application passes on submission."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import msgspec
import urllib3
from msgspec.structs import replace

from offerkit.backend import (
    Backend,
    Bounds,
    Emit,
    Logs,
    Store,
    each_group,
    instance_id,
    start_thread,
)
from offerkit.model.applications import Application, Group
from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import Command
from offerkit.model.errors import InputError, NotFoundError
from offerkit.model.pod_rules import total_excess
from offerkit.model.runs import Attempt
from offerkit_kubernetes import templates
from offerkit_kubernetes.api import Api, ApiError, Raw, path_of
from offerkit_kubernetes.bounds import check_annotations, check_template
from offerkit_kubernetes.commands import Commands
from offerkit_kubernetes.kinds import PODS, kinds
from offerkit_kubernetes.lease import Lease
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shared import Shared
from offerkit_kubernetes.watch import Kind, Watch

_LEASE = "lease"
_TICK = 1.0


class KubernetesBackend(Backend):
    capabilities = Capabilities()

    def __init__(self, settings: KubernetesSettings) -> None:
        self._settings = settings
        self._api = Api(settings)
        self._inbox: queue.SimpleQueue[Sequence[Command]] = queue.SimpleQueue()

    def start(self, emit: Emit, store: Store) -> None:
        self._shared = shared = Shared(emit)
        self._lease = Lease(self._api, self._settings, store)
        self._commands = Commands(self._api, shared, self._settings, instance_id(store))
        shared.may_write = self._lease.valid
        watched = kinds(shared.view, self._settings)
        others = [kind.path for kind in watched if kind.path != PODS]
        shared.expect([_LEASE, PODS, *others])
        for kind in watched:
            # Pods are read against the rest, and none is told of before the lease is ours.
            self._spawn(partial(self._watch, kind, [_LEASE, *others] if kind.path == PODS else []))
        self._spawn(self._take_commands)
        renew = partial(self._lease.run, shared.stopping, partial(shared.set_state, _LEASE))
        self._writers = [self._spawn(shared.write) for _ in range(self._settings.writers)]
        self._writers.append(self._spawn(renew))

    def _spawn(self, body: Callable[[], None]) -> threading.Thread:
        return start_thread(body, self._shared.fail)

    def _watch(self, kind: Kind, after: list[str]) -> None:
        def apply(digests: dict[str, Any], complete: bool) -> None:
            with shared.changing():
                kind.apply(digests, complete)

        shared = self._shared
        shared.wait_until_fresh(after)
        on_state = partial(shared.set_state, kind.path)
        Watch(self._api, kind._replace(apply=apply), shared.stopping, on_state).run()

    def _take_commands(self) -> None:
        tick_at = 0.0
        while not self._shared.stopping.is_set():
            with suppress(queue.Empty):
                self._commands.take(self._inbox.get(timeout=_TICK))
            if time.monotonic() >= tick_at:
                tick_at = time.monotonic() + _TICK
                self._commands.tick()

    def send(self, commands: Sequence[Command]) -> None:
        self._inbox.put(commands)

    def stop(self) -> None:
        self._shared.stop()
        deadline = time.monotonic() + 5
        for thread in self._writers:
            thread.join(max(deadline - time.monotonic(), 0))
        self._lease.release()

    def prepare(self, application: Application, bounds: Bounds) -> Application:
        admit = partial(self._admit, application, bounds)
        pairs = each_group(application, admit)
        namespaces = {pod["metadata"]["namespace"] for _, pod in pairs}
        if len(namespaces) > 1:
            raise InputError("all groups of an application run in one namespace", "executors")
        if cause := total_excess(group.shape for group, _ in pairs):
            raise InputError(cause, "executors")
        [namespace] = namespaces
        return replace(
            application,
            groups=tuple(group for group, _ in pairs),
            # A priority class counts where the application names no priority, or a lower one.
            priority=max(
                [
                    application.priority,
                    *filter(None, (pod["spec"].get("priority") for _, pod in pairs)),
                ]
            ),
            namespace=namespace,
            namespace_labels=self._shared.view.namespaces.get(namespace, ()),
        )

    def _admit(self, application: Application, bounds: Bounds, group: Group) -> tuple[Group, Raw]:
        """A dry run shows what admission adds to the pod, or why it would refuse it."""
        namespace = bounds.namespace or self._api.namespace
        with _as_input_error():
            if not bounds.admin:
                check_template(templates.own_template(group), namespace)
            merged = templates.merge(group, self._settings, namespace)
        pod = templates.trial_pod(application, merged)
        if not bounds.admin:
            check_annotations(pod["metadata"]["annotations"])
        path = path_of("pods", pod["metadata"]["namespace"])
        try:
            pod = self._api.call("POST", path, pod, dryRun="All", fieldValidation="Strict")
        except ApiError as error:
            # A full quota or an outage passes, and the application can wait for that. An API
            # server that has just started forbids everything until it has read its roles.
            outage = error.in_doubt or (error.status == 403 and not self._shared.connected)
            if not (outage or error.status in (401, 429) or "exceeded quota" in str(error)):
                raise InputError(f"Kubernetes refuses its pod: {error}") from None
        with _as_input_error():
            return templates.as_admitted(group, merged, pod), pod

    def logs(self, attempt: Attempt, follow: bool) -> Logs:
        path = path_of("pods", *attempt.backend_id.split("/")) if attempt.backend_id else None
        pod: Raw | None = self._api.find(path) if path else None
        if pod is None:
            raise NotFoundError(
                "that attempt has no pod, or its pod has been deleted with its logs"
            )
        container = pod["spec"]["containers"][0]["name"]
        response = self._api.stream(
            f"{path}/log", None, container=container, follow=str(follow).lower()
        )

        def close() -> None:
            with suppress(OSError, RuntimeError, ValueError):  # It has been read to its end.
                response.shutdown()

        return Logs(_chunks(response), close)


@contextmanager
def _as_input_error() -> Iterator[None]:
    """A template is the user's own data, and may have any structure."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, msgspec.MsgspecError) as error:
        raise InputError(f"the pod template is not laid out as a pod is ({error})") from None


def _chunks(response: Any) -> Iterator[bytes]:
    with response, suppress(urllib3.exceptions.HTTPError):
        yield from response.stream()
