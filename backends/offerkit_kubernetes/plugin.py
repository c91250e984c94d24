"""The entry point `kubernetes`. Every command loads it, so the client is imported late."""

from collections.abc import Sequence
from typing import Any

from offerkit.backend import Backend, Plugin
from offerkit.model.errors import InputError
from offerkit.model.events import Event
from offerkit.model.nodes import Node
from offerkit_kubernetes.settings import KubernetesSettings


def _create(settings: KubernetesSettings, nodes: Sequence[Node] | None) -> Backend:
    from offerkit_kubernetes.backend import KubernetesBackend

    if nodes is not None:
        raise InputError("--cluster does not apply to the kubernetes backend")
    return KubernetesBackend(settings)


def _read_file(
    settings: KubernetesSettings, documents: list[Any], cluster: list[Any] | None = None
) -> list[Event] | None:
    every = (*documents, *(cluster or ()))
    if not all(isinstance(d, dict) and {"apiVersion", "kind"} <= d.keys() for d in every):
        return None
    from offerkit_kubernetes.reading import read_objects

    return read_objects(settings, documents, cluster)


def _snapshot(settings: KubernetesSettings) -> list[Event]:
    from offerkit_kubernetes.reading import snapshot

    return snapshot(settings)


plugin = Plugin(
    _create,
    KubernetesSettings,
    read_file=_read_file,
    snapshot=_snapshot,
    read_on_cluster=_read_file,
)
