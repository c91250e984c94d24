"""A claim's allocation, laid out as kube-scheduler writes it."""

import hashlib
import uuid
from collections.abc import Iterable, Iterator

from offerkit.model.devices import Grant, Quantities
from offerkit.model.resources import MEMORY, format_amount
from offerkit.model.selectors import NODE_NAME
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.dra.claims import ResourceClaim
from offerkit_kubernetes.dra.plans import Plan, alternatives


def mark_for(scheduler_name: str, grants: Iterable[Grant]) -> str:
    """The annotation outlasts the allocation, so it also says which devices that has."""
    digest = hashlib.sha256(" ".join(sorted(g.device for g in grants)).encode()).hexdigest()
    return f"{scheduler_name}/{digest[:16]}"


def write_quantities(amounts: Quantities) -> dict[str, str]:
    return {name: format_amount(MEMORY, amount) for name, amount in amounts}


def _result(grant: Grant, request: Raw, shareable: bool) -> Raw:
    driver, _, rest = grant.device.partition("/")
    pool, _, device = rest.rpartition("/")  # Only a pool's name may have slashes.
    result: Raw = {"request": grant.request, "driver": driver, "pool": pool, "device": device}
    if tolerations := request.get("tolerations"):
        result["tolerations"] = tolerations
    if shareable:
        result["shareID"] = str(uuid.uuid4())
        result["consumedCapacity"] = write_quantities(grant.consumed)
    return result


def _config(claim: ResourceClaim, chosen: dict[str, Raw], plan: Plan) -> Iterator[Raw]:
    """That of the classes, and then the claim's own, less what is for other alternatives."""
    by_class: dict[str, list[str]] = {}
    for name, request in chosen.items():
        by_class.setdefault(request["deviceClassName"], []).append(name)
    for class_name, names in by_class.items():
        for entry in plan.config[class_name]:
            yield entry | {"source": "FromClass", "requests": names}
    unchosen = alternatives(claim).keys() - chosen.keys()
    for entry in claim.devices.get("config") or ():
        named = entry.get("requests")
        if not named or any("/" not in name or name not in unchosen for name in named):
            yield entry | {"source": "FromClaim"}


def allocation(claim: ResourceClaim, grants: tuple[Grant, ...], node: str, plan: Plan) -> Raw:
    granted = {grant.request for grant in grants}
    chosen = {name: request for name, request in alternatives(claim).items() if name in granted}
    results = [
        _result(grant, request, grant.device in plan.shareable)
        for name, request in chosen.items()
        for grant in grants
        if grant.request == name
    ]
    devices = {"results": results, "config": list(_config(claim, chosen, plan))}
    term = {"matchFields": [{"key": NODE_NAME, "operator": "In", "values": [node]}]}
    return {"devices": devices, "nodeSelector": {"nodeSelectorTerms": [term]} if results else None}
