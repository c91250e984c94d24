"""The claim that stands for a pod's plain resources, where device classes serve those."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from offerkit.model.devices import Grant
from offerkit.model.resources import clamp_quantity
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.attempts import UNBOUND_IN
from offerkit_kubernetes.dra.allocations import write_quantities
from offerkit_kubernetes.dra.claims import core_name
from offerkit_kubernetes.dra.plans import ClashError

_LOCAL_NAME = "offerkit-devices"
_CONTAINERS = ("initContainers", "containers")


class Span(NamedTuple):
    """A container's part of the devices that its pod has for one resource."""

    container: str
    resource: str
    start: int
    end: int


class Layout(NamedTuple):
    requests: list[Raw]
    grants: list[Grant]  # With those requests' names.
    mappings: list[Raw]  # As in a pod's `extendedResourceClaimStatus`.


def _spans(spec: Raw, wanted: str) -> Iterator[Span]:
    """An init container has ended before the next one starts, which takes its devices over."""
    start = 0
    for kind in _CONTAINERS:
        for container in spec.get(kind) or ():
            resources = container.get("resources") or {}
            asked = (resources.get("limits") or {}) | (resources.get("requests") or {})
            for resource, text in asked.items():
                if core_name(resource) == wanted and (count := int(clamp_quantity(str(text)))):
                    yield Span(container["name"], resource, start, start + count)
                    if kind == "containers" or container.get("restartPolicy") == "Always":
                        start += count


def _cuts(spans: list[Span], grants: list[Grant], exact: bool) -> list[int]:
    """Where one request ends and the next begins. Unless `exact`, no container has two."""
    cuts = {edge for span in spans for edge in (span.start, span.end)}
    cuts.update(at for at, (a, b) in enumerate(pairwise(grants), 1) if a.consumed != b.consumed)
    return sorted(at for at in cuts if exact or not any(s.start < at < s.end for s in spans))


def _request(name: str, class_name: str, grants: list[Grant]) -> Raw:
    exactly = {"deviceClassName": class_name, "allocationMode": "ExactCount", "count": len(grants)}
    if least := min(grant.consumed for grant in grants):
        exactly["capacity"] = {"requests": write_quantities(least)}
    return {"name": name, "exactly": exactly}


def lay_out(
    spec: Raw, grants: tuple[Grant, ...], classes: dict[str, str], exact: bool = True
) -> Layout:
    """Shares the grants out among the containers."""
    layout = Layout([], [], [])
    for resource, class_name in classes.items():
        own, spans = [g for g in grants if g.request == resource], list(_spans(spec, resource))
        if (asked := max((span.end for span in spans), default=0)) != len(own):
            raise ClashError(f"its containers ask for {asked} of {resource}, not {len(own)}")
        for start, end in pairwise(_cuts(spans, own, exact)):
            name = f"request-{len(layout.requests)}"
            layout.requests.append(_request(name, class_name, own[start:end]))
            layout.grants.extend(replace(grant, request=name) for grant in own[start:end])
            layout.mappings.extend(
                {"containerName": s.container, "resourceName": s.resource, "requestName": name}
                for s in spans
                if s.start < end and start < s.end
            )
    return layout


def _claiming(container: Raw, layout: Layout) -> Raw:
    own = [each for each in layout.mappings if each["containerName"] == container["name"]]
    if not own:
        return container
    served, given = {each["resourceName"] for each in own}, container["resources"]
    resources: Raw = {
        kind: {name: text for name, text in (given.get(kind) or {}).items() if name not in served}
        for kind in ("requests", "limits")
    }
    resources["claims"] = [{"name": _LOCAL_NAME, "request": each["requestName"]} for each in own]
    return container | {"resources": resources}


def with_claim(pod: Raw, claim_name: str, layout: Layout) -> Raw:
    """A submitted pod without its node, and with a claim in place of the resources it serves."""
    metadata, spec = pod["metadata"], {k: v for k, v in pod["spec"].items() if k != "nodeName"}
    for kind in _CONTAINERS:
        spec[kind] = [_claiming(container, layout) for container in spec.get(kind) or ()]
    spec["resourceClaims"] = [{"name": _LOCAL_NAME, "resourceClaimName": claim_name}]
    annotations = metadata["annotations"] | {UNBOUND_IN: metadata["namespace"]}
    return pod | {"metadata": metadata | {"annotations": annotations}, "spec": spec}
