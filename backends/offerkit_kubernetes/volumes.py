"""Volume claims, volumes and storage classes, as the nodes where each claim can be used."""

from typing import Any, NamedTuple

from offerkit.model.events import Event, VolumeChanged, VolumeRemoved
from offerkit.model.pod_rules import read_node_terms
from offerkit.model.selectors import NODE_NAME, Requirement, Term
from offerkit_kubernetes.api import Raw

SELECTED_NODE = "volume.kubernetes.io/selected-node"

_BOUND = "pv.kubernetes.io/bind-completed"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"

NodeTerms = tuple[tuple[Term, ...], ...]


class Claim(NamedTuple):
    version: str
    volume: str | None  # Once it is bound.
    storage_class: str
    selected_node: str | None
    one_pod: bool
    trouble: str | None


class StorageClass(NamedTuple):
    waits_for_pod: bool
    provisions: bool
    node_terms: NodeTerms


def read_claim(raw: Raw) -> Claim:
    metadata, spec = raw["metadata"], raw["spec"]
    annotations = metadata.get("annotations") or {}
    trouble = None
    if "deletionTimestamp" in metadata:
        trouble = "is being deleted"
    elif (raw.get("status") or {}).get("phase") == "Lost":
        trouble = "has lost its volume"
    elif spec.get("volumeName") and _BOUND not in annotations:
        trouble = "is not bound yet"
    return Claim(
        metadata.get("resourceVersion", ""),
        spec.get("volumeName") if _BOUND in annotations else None,
        spec.get("storageClassName") or "",
        annotations.get(SELECTED_NODE),
        "ReadWriteOncePod" in (spec.get("accessModes") or ()),
        trouble,
    )


def read_volume(raw: Raw) -> NodeTerms:
    required = (raw["spec"].get("nodeAffinity") or {}).get("required")
    return (read_node_terms(required),) if required else ()


def read_storage_class(raw: Raw) -> StorageClass:
    allowed = raw.get("allowedTopologies") or ()
    terms = tuple(
        tuple(Requirement(e["key"], "In", tuple(e["values"])) for e in t["matchLabelExpressions"])
        for t in allowed
        if t.get("matchLabelExpressions")  # An empty term matches nothing.
    )
    waits = raw.get("volumeBindingMode") == "WaitForFirstConsumer"
    return StorageClass(waits, raw["provisioner"] != _NO_PROVISIONER, (terms,) if allowed else ())


class Volumes:
    def __init__(self) -> None:
        self.claims: dict[str, Claim] = {}
        self.volumes: dict[str, NodeTerms] = {}
        self.classes: dict[str, StorageClass] = {}
        self._users: dict[str, set[str]] = {}
        self._told: dict[str, VolumeChanged] = {}
        self._changed: set[str] = set()

    def apply(self, known: dict[str, Any], digests: dict[str, Any], complete: bool) -> None:
        """`known` is one of this object's three maps."""
        changes = dict.fromkeys(known) | digests if complete else digests
        for key, digest in changes.items():
            known.pop(key, None)
            if digest is not None:
                known[key] = digest
        if known is self.claims:
            self._changed.update(changes)
        else:
            using = (
                k
                for k, c in self.claims.items()
                if c.volume in changes or c.storage_class in changes
            )
            self._changed.update(using)

    def use(self, names: tuple[str, ...], user: str, using: bool) -> None:
        for name in names:
            users = self._users.setdefault(name, set())
            users.add(user) if using else users.discard(user)
            if not users:
                del self._users[name]
            self._changed.add(name)

    def describe(self, name: str, user: str | None = None) -> VolumeChanged:
        claim = self.claims.get(name)
        if claim is None or claim.trouble:
            return VolumeChanged(name, blocked=claim.trouble if claim else "does not exist")
        if claim.one_pod and self._users.get(name, set()) - {user}:
            return VolumeChanged(name, blocked="is ReadWriteOncePod, and another pod uses it")
        if claim.volume:
            terms = self.volumes.get(claim.volume)
            return VolumeChanged(name, terms or (), "has no volume" if terms is None else None)
        storage = self.classes.get(claim.storage_class)
        if storage is None or not storage.waits_for_pod:
            return VolumeChanged(name, blocked="is not bound yet")
        if not storage.provisions:
            return VolumeChanged(
                name, blocked="needs an existing volume chosen, which offerkit cannot do"
            )
        if claim.selected_node:
            pinned = Requirement(NODE_NAME, "In", (claim.selected_node,), on_name=True)
            return VolumeChanged(name, (((pinned,),),))
        return VolumeChanged(name, storage.node_terms)

    def events(self) -> list[Event]:
        events: list[Event] = []
        names, self._changed = self._changed, set()
        for name in sorted(names):
            if name not in self.claims:
                if self._told.pop(name, None):
                    events.append(VolumeRemoved(name))
            elif (volume := self.describe(name)) != self._told.get(name):
                self._told[name] = volume
                events.append(volume)
        return events
