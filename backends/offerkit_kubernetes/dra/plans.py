"""Which claims a launch must write, and what each of them gets."""

import hashlib
from typing import NamedTuple

from offerkit.model.commands import Launch
from offerkit.model.devices import Grant
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.dra.claims import CLASS_PREFIX, EXTENDED_RESOURCES, ResourceClaim
from offerkit_kubernetes.pods import Pod
from offerkit_kubernetes.view import View


class ClashError(Exception):
    """The cluster is no longer as it was when the core chose."""


class Plan(NamedTuple):
    grants: dict[str, tuple[Grant, ...]]  # By claim. One that is only joined may have none.
    found: dict[str, ResourceClaim]  # Those that exist already, as they were then.
    made: str | None  # The one to be made, for resources that classes serve.
    classes: dict[str, str]  # By those resources.
    config: dict[str, list[Raw]]  # By class.
    shareable: frozenset[str]  # Devices.


def alternatives(claim: ResourceClaim) -> dict[str, Raw]:
    """A claim's requests in their order, by the names that results give them."""
    found = {}
    for request in claim.devices.get("requests") or ():
        if exactly := request.get("exactly"):
            found[request["name"]] = exactly
        for each in request.get("firstAvailable") or ():
            found[f"{request['name']}/{each['name']}"] = each
    return found


def _of_pod(view: View, pod: Pod, grants: tuple[Grant, ...]) -> dict[str, tuple[Grant, ...]]:
    claims: dict[str, tuple[Grant, ...]] = {}
    for local, name, _ in pod.resource_claims:
        if name is None or name not in view.claims.claims:
            raise ClashError(f"its claim {name or local} is gone")
        claims[name] = claims.get(name) or tuple(g for g in grants if g.claim in (local, name))
    return claims


def _class_for(view: View, node: str, resource: str) -> str:
    if resource.startswith(CLASS_PREFIX):
        return resource.removeprefix(CLASS_PREFIX)
    if name := view.inventory.class_for(node, resource):
        return name
    raise ClashError(f"no device class serves {resource} on the node any longer")


def _made_name(launch: Launch, namespace: str, pod_name: str) -> str:
    """Each attempt has its own, so that one whose creation is in doubt can be looked for."""
    if not launch.workload:
        return f"{namespace}/{pod_name}"
    suffix = hashlib.sha256(launch.attempt.id.encode()).hexdigest()[:8]
    return f"{namespace}/{pod_name[:200].rstrip('.-')}-extended-resources-{suffix}"


def make_plan(view: View, launch: Launch, namespace: str, pod_name: str) -> Plan:
    attempt, pod = launch.attempt, view.pods.get(launch.workload or "")
    if launch.workload and pod is None:
        raise ClashError("the pod is gone")
    grants = _of_pod(view, pod, attempt.grants) if pod else {}
    found = {name: view.claims.claims[name] for name in grants}
    served = tuple(g for g in attempt.grants if g.claim in ("", EXTENDED_RESOURCES))
    classes = {grant.request: _class_for(view, attempt.node, grant.request) for grant in served}
    used = list(classes.values())
    for name, claim in found.items():
        requests = alternatives(claim)
        if not all(grant.request in requests for grant in grants[name]):
            raise ClashError(f"the claim {name} was replaced")
        used += (requests[grant.request]["deviceClassName"] for grant in grants[name])
    if made := _made_name(launch, namespace, pod_name) if served else None:
        grants[made] = served
    devices = filter(None, (view.inventory.device(grant.device) for grant in attempt.grants))
    shareable = frozenset(device.id for _, device in devices if device.shareable)
    return Plan(grants, found, made, classes, {n: _config_of(view, n) for n in used}, shareable)


def _config_of(view: View, class_name: str) -> list[Raw]:
    if (config := view.inventory.config_of(class_name)) is None:
        raise ClashError(f"the device class {class_name} is gone")
    return config
