"""Getting a volume for each claim of a launch. With `WaitForFirstConsumer`, nobody else does."""

import time
from collections.abc import Iterable
from urllib.parse import quote

from offerkit.model.nodes import Node
from offerkit_kubernetes.api import MERGE_PATCH, Api, ApiError, path_of
from offerkit_kubernetes.shared import Shared
from offerkit_kubernetes.storage import SELECTED_NODE, reaches

# With it, the volume controller frees the volume again if the claim gets another.
_NOT_BY_USER = {"pv.kubernetes.io/bound-by-controller": "yes"}
_ASK_AGAIN_AFTER = 2.0


def _path(volume: str) -> str:
    return f"/api/v1/persistentvolumes/{quote(volume, safe='')}"


class Binder:
    """All but `request` are called with the view locked."""

    def __init__(self, api: Api, shared: Shared) -> None:
        self._api = api
        self._shared = shared
        self._volumes = shared.view.volumes
        self._forbidden = ""  # The last volume whose write was.
        self._ask_at = 0.0

    def obstacle(self, names: tuple[str, ...], node: Node, user: str) -> str | None:
        """Why the node will not do for these claims any longer."""
        volumes = self._volumes
        for name in names:
            volume = volumes.describe(name, user)
            if volume.blocked or not reaches(volume.node_terms, node):
                return f"volume claim {name} {volume.blocked or 'is meant for another node'}"
        for name, found in volumes.match(names, node).items():
            if not (found or volumes.can_provision(name, node)):
                return f"another claim took the volume that matched {name}"
        return None

    def over_limit(self, names: Iterable[str], others: Iterable[str], node: Node) -> str | None:
        """The driver of which the node cannot attach these beside the others."""
        attached = set(map(self._volumes.attachment, others))
        new = set(map(self._volumes.attachment, names)) - attached
        for driver, most in node.attach_limits:
            added, present = (sum(each == driver for each, _ in some) for some in (new, attached))
            if added and added + present > most:
                return driver
        return None

    def choose(self, names: tuple[str, ...], node: Node) -> dict[str, str]:
        """The existing volumes that these claims get. They are kept from others from now on."""
        chosen = {name: found for name, found in self._volumes.match(names, node).items() if found}
        self._volumes.keep(chosen, True)
        return chosen

    def is_under_way(self, name: str, node: str) -> bool:
        claim = self._volumes.claims.get(name)
        return bool(claim and (self._volumes.volume_for(name) or claim.selected_node == node))

    def request(self, names: Iterable[str], chosen: dict[str, str], node: str) -> None:
        """The volume controller finishes each binding, after the provisioner if there is one."""
        for name, volume in chosen.items():
            self._bind(name, volume)
        for name in names:
            if name not in chosen:
                self._provision(name, node)

    def _bind(self, name: str, key: str) -> None:
        with self._shared.changing():
            claim, volume = self._volumes.claims.get(name), self._volumes.volumes.get(key)
        if not (claim and volume and volume.available):
            return
        namespace, own_name = name.split("/")
        reference = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "uid": claim.uid}
        patch = {
            # With the version, it cannot take a volume that someone else has just bound.
            "metadata": {"resourceVersion": volume.version, "annotations": _NOT_BY_USER},
            "spec": {"claimRef": reference | {"namespace": namespace, "name": own_name}},
        }
        try:
            self._api.call("PATCH", _path(key), patch, MERGE_PATCH)
        except ApiError as error:
            if error.status == 403 and "cannot patch resource" in str(error):
                with self._shared.changing():
                    self._forbidden = key
                    self._volumes.allow_binding(False)
            raise
        with self._shared.changing():
            # Ahead of the watch, so that it stays taken though the launch is given up.
            if self._volumes.volumes.get(key) is volume:
                taken = volume._replace(claim=(name, claim.uid), available=False)
                self._volumes.apply_volumes({key: taken}, False)

    def _provision(self, name: str, node: str) -> None:
        with self._shared.changing():
            claim = self._volumes.claims.get(name)
            if claim is None or claim.selected_node or self._volumes.volume_for(name):
                return
        metadata = {"resourceVersion": claim.version, "annotations": {SELECTED_NODE: node}}
        path = path_of("persistentvolumeclaims", *name.split("/"))
        self._api.call("PATCH", path, {"metadata": metadata}, MERGE_PATCH)
        with self._shared.changing():
            # Ahead of the watch, or the missing annotation would read as a failure.
            if self._volumes.claims.get(name) is claim:
                self._volumes.apply_claims({name: claim._replace(selected_node=node)}, False)

    def tick(self) -> None:
        if not self._volumes.may_bind and time.monotonic() >= self._ask_at:
            self._ask_at = time.monotonic() + _ASK_AGAIN_AFTER
            self._shared.add(self._ask_again, chore=True)

    def _ask_again(self) -> None:
        """A dry run shows whether the role has been mended."""
        try:
            self._api.call("PATCH", _path(self._forbidden), {}, MERGE_PATCH, dryRun="All")
        except ApiError as error:
            if error.status != 404:
                return
        with self._shared.changing():
            self._volumes.allow_binding(True)
