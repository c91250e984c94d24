"""Whether a launch can still have its devices. The API server accepts any allocation at all."""

from collections import Counter
from collections.abc import Iterator

from offerkit.model.commands import Launch
from offerkit.model.devices import Device, DeviceRequest, Grant
from offerkit.model.nodes import Node
from offerkit.model.shapes import Shape
from offerkit_kubernetes.dra.claims import ResourceClaim, taken_by
from offerkit_kubernetes.dra.plans import Plan
from offerkit_kubernetes.storage import reaches
from offerkit_kubernetes.view import View

_CLOSING = ("NoSchedule", "NoExecute")


def claim_trouble(
    claim: ResourceClaim | None, uid: str, grants: tuple[Grant, ...], node: Node
) -> str | None:
    """Why a claim cannot be given these grants or, if there are none, be joined."""
    if claim is None or claim.deleting:
        return "was deleted"
    if claim.uid != uid:
        return "was replaced"
    if not claim.allocated:
        freed = not grants and claim.devices.get("requests")
        return claim.unusable or ("is no longer allocated" if freed else None)
    if grants and taken_by(grants) != taken_by(claim.results):
        return "was given other devices"
    return claim.unusable or (None if reaches(claim.node_terms, node) else "is on another node")


def _requests(shape: Shape, *claim_names: str) -> dict[str, DeviceRequest]:
    claims = (claim for claim in shape.rules.claims if claim.name in claim_names)
    return {each.name: each for claim in claims for entry in claim.requests for each in entry}


def _claim_obstacles(view: View, launch: Launch, plan: Plan) -> Iterator[str]:
    ledger, node = view.claims, view.nodes[launch.attempt.node]
    for name, then in plan.found.items():
        grants = plan.grants[name]
        if trouble := claim_trouble(ledger.claims.get(name), then.uid, grants, node):
            yield f"the claim {name} {trouble}"
        for other in ledger.awaiting(name):
            if other.claims[name] and taken_by(other.claims[name]) != taken_by(
                grants or then.results
            ):
                yield f"another pod is giving the claim {name} other devices"


def _device_trouble(device: Device, grant: Grant, request: DeviceRequest | None) -> str | None:
    for taint in device.taints:
        tolerations = request.tolerations if request else ()
        if taint.effect in _CLOSING and not any(each.tolerates(taint) for each in tolerations):
            return f"has the taint {taint.key}"
    capacities = {each.name for each in device.capacity if device.shareable}
    return None if capacities == dict(grant.consumed).keys() else "has changed"


def _is_overdrawn(device: Device, grants: list[Grant]) -> bool:
    if not device.shareable:
        return len(grants) > 1
    return any(
        sum(dict(g.consumed).get(each.name, 0) if g.consumed else each.value for g in grants)
        > each.value
        for each in device.capacity
    )


def _overlaps(view: View, node: Node, own: list[Device]) -> Iterator[str]:
    held: dict[str, list[Grant]] = {}
    for holding in view.claims.holdings(node.name):
        for grant in holding.grants:
            held.setdefault(grant.device, []).append(grant)
    drawn = Counter[str]()
    for _, device in filter(None, map(view.inventory.device, held)):
        drawn.update(dict(device.counters))
    counters = dict(node.counters)
    for device in own:
        if _is_overdrawn(device, held.get(device.id, [])):
            yield f"another claim took the device {device.id}"
        if any(drawn[name] > counters.get(name, 0) for name, _ in device.counters):
            yield f"another claim took a device that overlaps {device.id}"


def device_obstacles(view: View, launch: Launch, plan: Plan) -> Iterator[str]:
    """The ledger must expect the launch already."""
    yield from _claim_obstacles(view, launch, plan)
    node, own = view.nodes[launch.attempt.node], []
    for grant in launch.attempt.grants:
        at, device = view.inventory.device(grant.device) or (None, None)
        request = _requests(launch.group.shape, grant.claim).get(grant.request)
        if device is None or at != node.name:
            yield f"the device {grant.device} is gone"
        elif trouble := _device_trouble(device, grant, request):
            yield f"the device {grant.device} {trouble}"
        else:
            own.append(device)
    # What another launch has allocated, and may yet have to give up, is as good as its own.
    for name, claim in plan.found.items():
        if not plan.grants[name] and any(each.claims[name] for each in view.claims.awaiting(name)):
            found = (view.inventory.device(grant.device) for grant in claim.results)
            own += (device for _, device in filter(None, found))
    yield from _overlaps(view, node, own)


def stale_choices(view: View, launch: Launch, plan: Plan) -> Iterator[str]:
    """What has changed since the core chose, of the things that only selections show."""
    shape, uid = launch.group.shape, launch.workload or ""
    listed = {device.id: device.selections for device in view.nodes[launch.attempt.node].devices}
    seen, pod = view.teller.seen_of(uid), view.pods.get(uid)
    for name, grants in plan.grants.items():
        if not grants or (name in plan.found and plan.found[name].allocated):
            continue
        if seen and pod and name in plan.found:
            names = [name, *(local for local, each, _ in pod.resource_claims if each == name)]
            if _requests(seen.workload.group.shape, *names) != _requests(shape, *names):
                yield f"the claim {name} asks for other devices now"
        for grant in grants:
            request = _requests(shape, grant.claim).get(grant.request)
            selection = request.selection if request else grant.request
            if grant.device in listed and selection not in listed[grant.device]:
                yield f"the device {grant.device} has changed"
