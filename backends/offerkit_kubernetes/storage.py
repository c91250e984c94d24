"""The little that is kept of claims, volumes, storage classes and CSINodes."""

from typing import NamedTuple

from offerkit.model.neighbours import Labels
from offerkit.model.nodes import Node
from offerkit.model.pod_rules import read_node_terms, read_term
from offerkit.model.selectors import Requirement, Term
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.requests import read_quantities

SELECTED_NODE = "volume.kubernetes.io/selected-node"

_BOUND = "pv.kubernetes.io/bind-completed"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
# Each key, and the one that stands in for it on a node that lacks it.
_ZONE_KEYS = {
    "topology.kubernetes.io/zone": None,
    "topology.kubernetes.io/region": None,
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
_IN_NO_ZONE = tuple(Requirement(key, "DoesNotExist") for key in _ZONE_KEYS)
# The built-in kinds of disk that a CSI driver now serves: provisioner, source and its id, driver.
_MIGRATED = (
    ("kubernetes.io/aws-ebs", "awsElasticBlockStore", "volumeID", "ebs.csi.aws.com"),
    ("kubernetes.io/gce-pd", "gcePersistentDisk", "pdName", "pd.csi.storage.gke.io"),
    ("kubernetes.io/azure-disk", "azureDisk", "diskURI", "disk.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder", "volumeID", "cinder.csi.openstack.org"),
    ("kubernetes.io/portworx-volume", "portworxVolume", "volumeID", "pxd.portworx.com"),
)

NodeTerms = tuple[tuple[Term, ...], ...]
Limits = tuple[tuple[str, int], ...]


class Traits(NamedTuple):
    """What a claim asks of a volume, or what a volume has."""

    storage_class: str = ""
    size: int = 0
    access_modes: frozenset[str] = frozenset()
    volume_mode: str = ""
    attributes_class: str = ""

    def could_hold(self, wanted: "Traits") -> bool:
        return (
            self.size >= wanted.size
            and self.volume_mode == wanted.volume_mode
            and self.attributes_class == wanted.attributes_class
        )


class Claim(NamedTuple):
    trouble: str | None
    uid: str = ""
    version: str = ""
    volume: str | None = None  # Once it is bound.
    named_volume: str = ""  # Even before.
    selected_node: str | None = None
    owner: str | None = None  # Its controller's uid.
    traits: Traits = Traits()
    selector: Term = ()


class Volume(NamedTuple):
    version: str
    traits: Traits
    labels: Labels
    node_terms: NodeTerms
    attachment: tuple[str, str]  # Its driver and handle, if it has any.
    claim: tuple[str, str] | None  # The name and the uid, if any, of the one that it is kept for.
    available: bool

    def suits(self, wanted: Traits, selector: Term) -> bool:
        """Its class aside."""
        labels = dict(self.labels)
        return (
            self.traits.could_hold(wanted)
            and self.traits.access_modes >= wanted.access_modes
            and all(each.matches(labels.get(each.key)) for each in selector)
        )


class StorageClass(NamedTuple):
    waits_for_pod: bool
    driver: str  # Empty if nothing provisions its volumes.
    node_terms: NodeTerms


def reaches(node_terms: NodeTerms, node: Node) -> bool:
    def holds(each: Requirement) -> bool:
        return each.matches(node.name if each.on_name else node.labels.get(each.key))

    return all(any(all(map(holds, term)) for term in terms) for terms in node_terms)


def _traits(raw: Raw, amounts: Raw | None) -> Traits:
    spec, annotations = raw["spec"], raw["metadata"].get("annotations") or {}
    return Traits(
        annotations.get(_BETA_CLASS, spec.get("storageClassName") or ""),
        read_quantities(amounts).get("storage", 0),
        frozenset(spec.get("accessModes") or ()),
        spec.get("volumeMode") or "Filesystem",
        spec.get("volumeAttributesClassName") or "",
    )


def read_claim(raw: Raw) -> Claim:
    metadata, spec = raw["metadata"], raw["spec"]
    annotations, owners = metadata.get("annotations") or {}, metadata.get("ownerReferences") or ()
    trouble = None
    if "deletionTimestamp" in metadata:
        trouble = "is being deleted"
    elif (raw.get("status") or {}).get("phase") == "Lost":
        trouble = "has lost its volume"
    elif spec.get("volumeName") and _BOUND not in annotations:
        trouble = "is not bound yet"
    return Claim(
        trouble,
        metadata.get("uid", ""),
        metadata.get("resourceVersion", ""),
        spec.get("volumeName") if _BOUND in annotations else None,
        spec.get("volumeName") or "",
        annotations.get(SELECTED_NODE),
        next((each["uid"] for each in owners if each.get("controller")), None),
        _traits(raw, (spec.get("resources") or {}).get("requests")),
        read_term(spec.get("selector") or {}),
    )


def _zone_terms(labels: dict[str, str]) -> NodeTerms:
    """A node without any of these labels is in every zone. A malformed list counts for nothing."""
    entries = []
    for key, stand_in in _ZONE_KEYS.items():
        if all(values := tuple(labels.get(key, "").split("__"))):
            terms = [_IN_NO_ZONE, (Requirement(key, "In", values),)]
            if stand_in:
                terms.append(
                    (Requirement(key, "DoesNotExist"), Requirement(stand_in, "In", values))
                )
            entries.append(tuple(terms))
    return tuple(entries)


def _attachment(spec: Raw) -> tuple[str, str]:
    if csi := spec.get("csi"):
        return csi["driver"], csi["volumeHandle"]
    found = ((driver, spec[source][key]) for _, source, key, driver in _MIGRATED if source in spec)
    return next(found, ("", ""))


def read_volume(raw: Raw) -> Volume:
    metadata, spec = raw["metadata"], raw["spec"]
    labels, claim = metadata.get("labels") or {}, spec.get("claimRef")
    required = (spec.get("nodeAffinity") or {}).get("required")
    phase = (raw.get("status") or {}).get("phase")
    return Volume(
        metadata.get("resourceVersion", ""),
        _traits(raw, spec.get("capacity")),
        tuple(labels.items()),
        ((read_node_terms(required),) if required else ()) + _zone_terms(labels),
        _attachment(spec),
        (f"{claim.get('namespace')}/{claim.get('name')}", claim.get("uid", "")) if claim else None,
        claim is None and phase == "Available" and "deletionTimestamp" not in metadata,
    )


def read_storage_class(raw: Raw) -> StorageClass:
    allowed, provisioner = raw.get("allowedTopologies") or (), str(raw["provisioner"])
    terms = tuple(
        tuple(Requirement(e["key"], "In", tuple(e["values"])) for e in t["matchLabelExpressions"])
        for t in allowed
        if t.get("matchLabelExpressions")  # An empty term matches nothing.
    )
    drivers = {_NO_PROVISIONER: ""} | {name: driver for name, _, _, driver in _MIGRATED}
    waits = raw.get("volumeBindingMode") == "WaitForFirstConsumer"
    return StorageClass(waits, drivers.get(provisioner, provisioner), (terms,) if allowed else ())


def read_attach_limits(raw: Raw) -> Limits:
    """Of a CSINode. A driver without a count has no limit."""
    drivers = raw["spec"].get("drivers") or ()
    counts = {each["name"]: (each.get("allocatable") or {}).get("count") for each in drivers}
    return tuple(sorted((name, int(count)) for name, count in counts.items() if count is not None))
