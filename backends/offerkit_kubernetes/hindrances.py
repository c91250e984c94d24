"""What keeps a pod off every node for a cause that lies in other objects."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

from offerkit.model.nodes import Node
from offerkit.model.resources import GPU
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.pods import Pod
from offerkit_kubernetes.volumes import Volumes


def read_device_class(raw: Raw) -> tuple[str, ...]:
    """The extended resources by which a pod can ask for its devices."""
    implicit = f"deviceclass.resource.kubernetes.io/{raw['metadata']['name']}"
    return tuple(filter(None, (implicit, (raw.get("spec") or {}).get("extendedResourceName"))))


def _extended(amounts: Iterable[tuple[str, int]], gpu_vendor: str) -> list[str]:
    names = (f"{gpu_vendor}/gpu" if name == GPU else name for name, amount in amounts if amount)
    return [name for name in names if "/" in name]


class Hindrances:
    """Each method that takes a change returns the keys of what has changed for pods."""

    def __init__(self, volumes: Volumes) -> None:
        self._volumes = volumes
        self._device_classes: dict[str, tuple[str, ...]] = {}
        self._by_dra: set[str] = set()
        self._advertised = Counter[str]()  # The nodes that have each extended resource.

    def apply_claims(self, claims: dict[str, Any], complete: bool) -> list[Hashable]:
        return [("claim", name) for name in self._volumes.apply_claims(claims, complete)]

    def apply_device_classes(self, classes: dict[str, Any], complete: bool) -> list[Hashable]:
        known = classes if complete else self._device_classes | classes
        self._device_classes = {name: served for name, served in known.items() if served}
        before = self._by_dra
        self._by_dra = {name for served in self._device_classes.values() for name in served}
        return [("resource", name) for name in sorted(before ^ self._by_dra)]

    def follow_node(self, old: Node | None, new: Node | None) -> list[Hashable]:
        before = {name for name in self._by_dra if self._advertised[name]}
        for node, count in ((old, self._advertised.subtract), (new, self._advertised.update)):
            if node:
                count(_extended(node.resources.items(), node.gpu_vendor))
        now = {name for name in self._by_dra if self._advertised[name]}
        return [("resource", name) for name in sorted(before ^ now)]

    def of(self, pod: Pod) -> tuple[str | None, list[Hashable]]:
        """The first for a pod that waits, and the keys that the answer rests on."""
        if pod.node or pod.workload is None:
            return None, []
        shape = pod.workload.group.shape
        resources = _extended(shape.resources, shape.rules.gpu_vendor)
        keys: list[Hashable] = [("resource", name) for name in resources]
        keys += (("claim", name) for name in pod.ephemeral_claims)
        for name in pod.ephemeral_claims:
            if (claim := self._volumes.claims.get(name)) and claim.owner != pod.uid:
                return f"the claim {name} of its ephemeral volume was not made for it", keys
        for name in resources:
            # A node that advertises it has a device plugin, and needs no claim.
            if name in self._by_dra and not self._advertised[name]:
                return f"its {name} is served only by DRA, which offerkit cannot allocate", keys
        return None, keys
