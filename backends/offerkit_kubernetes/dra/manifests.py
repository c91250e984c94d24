"""DRA's objects in a file, where no controller has made the claims of templates."""

from typing import Any

from offerkit.model.errors import quote
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.dra.claims import read_resource_claim
from offerkit_kubernetes.dra.classes import read_device_class
from offerkit_kubernetes.dra.inventory import CLAIMS
from offerkit_kubernetes.dra.kinds import GROUP
from offerkit_kubernetes.dra.slices import read_slice
from offerkit_kubernetes.dra.taints import read_taint_rule
from offerkit_kubernetes.view import View

_TEMPLATE, _CLAIM, _RULE = "ResourceClaimTemplate", "ResourceClaim", "DeviceTaintRule"
_READERS: dict[str, Any] = {
    "DeviceClass": read_device_class,
    "ResourceSlice": read_slice,
    _RULE: read_taint_rule,
    _CLAIM: read_resource_claim,
    _TEMPLATE: lambda raw: raw["spec"]["spec"],
}
KINDS = frozenset(_READERS)
_VERSIONS = (f"{GROUP}/v1", f"{GROUP}/v1beta2")  # Earlier ones have other fields.


def key_of(raw: Raw) -> str:
    namespaced = raw["kind"] in (_CLAIM, _TEMPLATE)
    return ("{namespace}/{name}" if namespaced else "{name}").format_map(raw["metadata"])


class Manifests:
    def __init__(self) -> None:
        self._digests: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}

    def add(self, raw: Raw) -> None:
        kind, version = raw["kind"], raw.get("apiVersion", _VERSIONS[0])
        if kind != _RULE and version not in _VERSIONS:
            raise ValueError(f"{quote(version)} cannot be read; use {_VERSIONS[0]}")
        self._digests[kind][key_of(raw)] = _READERS[kind](raw)

    def make_claims(self, pod: Raw) -> None:
        """Does for a pod what the controller would, where the file does not have the result."""
        metadata, claims = pod["metadata"], self._digests[_CLAIM]
        namespace, status = metadata["namespace"], pod.get("status") or {}
        made = {each["name"]: each for each in status.get("resourceClaimStatuses") or ()}
        for entry in pod["spec"].get("resourceClaims") or ():
            local, template = entry["name"], entry.get("resourceClaimTemplateName")
            if (spec := self._digests[_TEMPLATE].get(f"{namespace}/{template}")) is None:
                continue
            # No claim can have a name with a colon.
            fresh = {"name": local, "resourceClaimName": f"{metadata['name']}:{local}"}
            name = made.setdefault(local, fresh).get("resourceClaimName")
            if name and (key := f"{namespace}/{name}") not in claims:
                owner = {"kind": "Pod", "controller": True, "uid": metadata["uid"]}
                own = {"uid": key, "ownerReferences": [owner]}
                claims[key] = read_resource_claim({"metadata": own, "spec": spec})
        if made:
            pod["status"] = status | {"resourceClaimStatuses": list(made.values())}

    def apply(self, view: View) -> None:
        inventory, digests = view.inventory, self._digests
        inventory.apply_classes(digests["DeviceClass"], True)
        inventory.apply_slices(digests["ResourceSlice"], True)
        inventory.apply_rules("", digests[_RULE], True)
        view.apply_resource_claims(digests[_CLAIM], True)
        inventory.set_unread(CLAIMS, None)
