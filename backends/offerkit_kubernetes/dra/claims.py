"""The little that is kept of each ResourceClaim, and of a pod's references to claims."""

from collections.abc import Iterable
from contextlib import suppress
from math import ceil
from typing import NamedTuple

from offerkit.model.devices import Grant, Quantities
from offerkit.model.pod_rules import read_node_terms
from offerkit.model.resources import GPU, clamp_quantity
from offerkit_kubernetes.api import Api, Raw, path_of
from offerkit_kubernetes.storage import NodeTerms

FINALIZER = "resource.kubernetes.io/delete-protection"
EXTENDED = "resource.kubernetes.io/extended-resource-claim"  # An annotation.
MARK = "offerkit/allocation"  # An annotation: which scheduler allocates it, and what.
CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"  # Of the resource that every class serves.
EXTENDED_RESOURCES = "extended resources"  # The `DeviceClaim` that asks for such resources.

# Its name in the pod; `namespace/name`, once it has been made; and whether from a template.
Reference = tuple[str, str | None, bool]


class ResourceClaim(NamedTuple):
    uid: str
    version: str
    owner: str | None = None  # The uid of the pod that controls it.
    deleting: bool = False
    finalizers: tuple[str, ...] = ()
    mark: str = ""
    extended: bool = False  # A scheduler made it for its owner's extended resources.
    unusable: str | None = None
    devices: Raw = {}
    allocated: bool = False
    results: tuple[Grant, ...] = ()  # Without admin access, which takes nothing.
    node_terms: NodeTerms = ()
    reserved_for: tuple[str, ...] = ()


class ExtendedClaim(NamedTuple):
    """The claim that serves a pod's extended resources, as the pod's status names it."""

    name: str
    resources: dict[str, str]  # By request, as the core calls them.


def claim_path(name: str, *rest: str) -> str:
    """Takes `namespace/name`, or a namespace alone for all its claims."""
    return path_of("resourceclaims", *name.split("/"), *rest, api="apis/resource.k8s.io/v1")


def core_name(resource: str) -> str:
    return GPU if resource.endswith("/gpu") and not resource.startswith(CLASS_PREFIX) else resource


def taken_by(grants: Iterable[Grant]) -> list[tuple[str, Quantities]]:
    """What the grants take, in a form that compares."""
    return sorted((grant.device, tuple(sorted(grant.consumed))) for grant in grants)


def _result(raw: Raw) -> Grant:
    shares = (raw.get("consumedCapacity") or {}).items() if raw.get("shareID") else ()
    consumed = tuple(sorted((name, ceil(clamp_quantity(str(text)))) for name, text in shares))
    return Grant("{driver}/{pool}/{device}".format_map(raw), raw["request"], consumed=consumed)


def _results(status: Raw) -> list[Raw]:
    listed = ((status.get("allocation") or {}).get("devices") or {}).get("results") or ()
    return [result for result in listed if not result.get("adminAccess")]


def _from_metadata(raw: Raw) -> ResourceClaim:
    metadata = raw["metadata"]
    annotations, owners = metadata.get("annotations") or {}, metadata.get("ownerReferences") or ()
    pods = (each for each in owners if each.get("controller") and each.get("kind") == "Pod")
    return ResourceClaim(
        metadata.get("uid", ""),
        metadata.get("resourceVersion", ""),
        next((each.get("uid") for each in pods), None),
        "deletionTimestamp" in metadata,
        tuple(metadata.get("finalizers") or ()),
        annotations.get(MARK, ""),
        annotations.get(EXTENDED) == "true",
    )


def read_resource_claim(raw: Raw) -> ResourceClaim:
    status = raw.get("status") or {}
    selector = (status.get("allocation") or {}).get("nodeSelector")
    return _from_metadata(raw)._replace(
        devices=(raw.get("spec") or {}).get("devices") or {},
        allocated=status.get("allocation") is not None,
        results=tuple(map(_result, _results(status))),
        node_terms=(read_node_terms(selector),) if selector else (),
        reserved_for=tuple(each["uid"] for each in status.get("reservedFor") or ()),
    )


def fetch_claim(api: Api, name: str) -> ResourceClaim | None:
    raw = api.find(claim_path(name))
    return read_resource_claim(raw) if raw else None


def unreadable_resource_claim(raw: Raw, cause: str) -> ResourceClaim:
    """No pod can use it, and it keeps the whole of each device that it can be seen to have."""
    claim = _from_metadata(raw)._replace(unusable=f"cannot be read: {cause}")
    with suppress(AttributeError, LookupError, TypeError):
        whole = tuple(_result(each | {"shareID": None}) for each in _results(raw["status"]))
        claim = claim._replace(allocated=bool(whole), results=whole)
    return claim


def read_references(pod: Raw) -> tuple[Reference, ...]:
    """Without those for which the controller has found that no claim is needed."""
    if not (entries := pod["spec"].get("resourceClaims")):
        return ()
    statuses = (pod.get("status") or {}).get("resourceClaimStatuses") or ()
    made = {each["name"]: each.get("resourceClaimName") for each in statuses}
    references = []
    for entry in entries:
        local, named = entry["name"], entry.get("resourceClaimName")
        if (name := named or made.get(local)) or local not in made:
            references.append((local, name and f"{pod['metadata']['namespace']}/{name}", not named))
    return tuple(references)


def read_extended_claim(pod: Raw) -> ExtendedClaim | None:
    if not (status := (pod.get("status") or {}).get("extendedResourceClaimStatus")):
        return None
    mappings = status.get("requestMappings") or ()
    return ExtendedClaim(
        f"{pod['metadata']['namespace']}/{status['resourceClaimName']}",
        {each["requestName"]: core_name(each["resourceName"]) for each in mappings},
    )
