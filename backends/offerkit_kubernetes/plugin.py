"""The entry point `kubernetes`. Every command loads it, so the client is imported late."""

from collections.abc import Sequence

from offerkit.backend import Backend, Plugin
from offerkit.model.errors import InputError
from offerkit.model.nodes import Node
from offerkit_kubernetes.settings import KubernetesSettings


def _create(settings: KubernetesSettings, nodes: Sequence[Node] | None) -> Backend:
    from offerkit_kubernetes.backend import KubernetesBackend

    if nodes is not None:
        raise InputError("--cluster does not apply to the kubernetes backend")
    return KubernetesBackend(settings)


plugin = Plugin(create=_create, settings=KubernetesSettings)
