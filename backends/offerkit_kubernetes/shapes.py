"""A pod as a shape."""

from functools import lru_cache

from msgspec.structs import replace

from offerkit.model.pod_rules import add_pod_rules
from offerkit.model.resources import DEFAULT_GPU_VENDOR
from offerkit.model.shapes import NO_RULES, Shape, make_shape
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.requests import effective_requests, host_ports, to_amounts


@lru_cache(4096)
def _shared(shape: Shape) -> Shape:
    """Thousands of pods have equal shapes, and need only one copy."""
    return shape


def claims(pod: Raw) -> tuple[str, ...]:
    """The volume claims that a pod uses, as `namespace/name`."""
    metadata, names = pod["metadata"], []
    for volume in pod["spec"].get("volumes") or ():
        if volume.get("persistentVolumeClaim"):
            names.append(volume["persistentVolumeClaim"]["claimName"])
        elif volume.get("ephemeral"):
            names.append(f"{metadata['name']}-{volume['name']}")
    return tuple(f"{metadata['namespace']}/{name}" for name in names)


def read_shape(pod: Raw) -> Shape:
    spec = pod["spec"]
    amounts, vendors = to_amounts(effective_requests(pod))
    blocked = None
    if spec.get("resourceClaims"):
        blocked = "it uses resource claims (DRA), which offerkit cannot allocate"
    elif len(vendors) > 1:
        blocked = "it asks for GPUs of several vendors, which offerkit cannot place"
    rules = replace(
        add_pod_rules(NO_RULES, spec, pod["metadata"].get("labels")),
        gpu_vendor=vendors[0] if vendors else DEFAULT_GPU_VENDOR,
        host_ports=host_ports(spec),
        volumes=claims(pod),
        blocked=blocked,
    )
    return _shared(make_shape(amounts, rules=rules))
