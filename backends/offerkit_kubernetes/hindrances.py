"""What keeps a pod off every node for a cause that lies in its volumes' claims."""

from collections.abc import Hashable
from typing import Any

from offerkit_kubernetes.pods import Pod
from offerkit_kubernetes.volumes import Volumes


class Hindrances:
    def __init__(self, volumes: Volumes) -> None:
        self._volumes = volumes

    def apply_claims(self, claims: dict[str, Any], complete: bool) -> list[Hashable]:
        """Returns the keys of what has changed for pods."""
        return [("claim", name) for name in self._volumes.apply_claims(claims, complete)]

    def of(self, pod: Pod) -> tuple[str | None, list[Hashable]]:
        """The first for a pod that waits, and the keys that the answer rests on."""
        if pod.node or pod.workload is None:
            return None, []
        keys: list[Hashable] = [("claim", name) for name in pod.ephemeral_claims]
        for name in pod.ephemeral_claims:
            if (claim := self._volumes.claims.get(name)) and claim.owner != pod.uid:
                return f"the claim {name} of its ephemeral volume was not made for it", keys
        return None, keys
