"""The kinds of object that DRA adds to the view."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.dra.claims import read_resource_claim, unreadable_resource_claim
from offerkit_kubernetes.dra.classes import read_device_class
from offerkit_kubernetes.dra.inventory import CLAIMS
from offerkit_kubernetes.dra.slices import read_slice
from offerkit_kubernetes.dra.taints import read_taint_rule
from offerkit_kubernetes.view import View
from offerkit_kubernetes.watch import Kind, as_absent

GROUP = "resource.k8s.io"
_RULE_VERSIONS = ("v1", "v1beta2", "v1alpha3")  # From 1.37, 1.36 and 1.34.


def _kind(
    view: View,
    path: str,
    digest: Callable[[Raw], Any],
    take: Callable[[dict[str, Any], bool], None],
) -> Kind:
    """While it cannot be read no device is listed, unless it is one that need not exist."""
    inventory, plural = view.inventory, path.rpartition("/")[2]

    def apply(digests: dict[str, Any], complete: bool, unread: str | None = None) -> None:
        take(digests, complete)
        inventory.set_unread(path, unread)
        if complete or path != CLAIMS:
            view.restock()

    def if_absent(status: int) -> None:
        if status == 403:
            apply({}, True, f"offerkit's role does not let it list and watch {plural}.{GROUP}")
        elif plural == "devicetaintrules":
            apply({}, True)
        else:
            apply({}, True, f"the cluster does not serve {GROUP}/v1")

    return Kind(f"/apis/{GROUP}/{path}", digest, apply, as_absent, False, True, if_absent)


def device_kinds(view: View) -> Iterator[Kind]:
    inventory = view.inventory
    yield _kind(view, "v1/deviceclasses", read_device_class, inventory.apply_classes)
    yield _kind(view, "v1/resourceslices", read_slice, inventory.apply_slices)
    claims = _kind(view, CLAIMS, read_resource_claim, view.apply_resource_claims)
    yield claims._replace(fail_safe=unreadable_resource_claim)
    for version in _RULE_VERSIONS:
        take = partial(inventory.apply_rules, version)
        yield _kind(view, f"{version}/devicetaintrules", read_taint_rule, take)
