"""A pod as a shape."""

from functools import lru_cache

import msgspec

from offerkit.model.pod_rules import MAX_INT32, MAX_LABELS, RULE_KEYS, add_pod_rules, excess
from offerkit.model.resources import DEFAULT_GPU_VENDOR
from offerkit.model.shapes import Rules, Shape, make_shape
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.features import needed_features
from offerkit_kubernetes.requests import effective_requests, few_enough, host_ports, to_amounts


@lru_cache(4096)
def _checked(shape: Shape) -> Shape:
    """Raises for what no API server would pass, as an annotation or a template may hold.

    Thousands of pods have equal shapes, and the cache gives them one copy.
    """
    shape = msgspec.json.decode(msgspec.json.encode(shape), type=Shape)
    rules = shape.rules
    for key, numbers in {
        "weight": [preference.weight for preference in rules.preferences],
        "maxSkew": [spread.max_skew for spread in rules.spread],
        "minDomains": [spread.min_domains for spread in rules.spread],
    }.items():
        if not all(0 < number <= MAX_INT32 for number in numbers):
            raise ValueError(f"{key} must be from 1 to {MAX_INT32:,}")
    if not all(-(2**63) <= (each.toleration_seconds or 0) < 2**63 for each in rules.tolerations):
        raise ValueError("tolerationSeconds must fit in 64 bits")
    return shape


def _blocked_shape(amounts: dict[str, int], cause: str) -> Shape:
    """It goes nowhere, and takes its room if it is on a node already."""
    return make_shape(few_enough(amounts), rules=Rules(blocked=cause))


def claims(pod: Raw, only_ephemeral: bool = False) -> tuple[str, ...]:
    """The volume claims that a pod uses, as `namespace/name`."""
    metadata, names = pod["metadata"], []
    for volume in pod["spec"].get("volumes") or ():
        if volume.get("persistentVolumeClaim") and not only_ephemeral:
            names.append(volume["persistentVolumeClaim"]["claimName"])
        elif volume.get("ephemeral"):
            names.append(f"{metadata['name']}-{volume['name']}")
    return tuple(f"{metadata['namespace']}/{name}" for name in names)


def _too_many_labels(metadata: Raw) -> str | None:
    labels = len(metadata.get("labels") or ())
    over = labels > MAX_LABELS
    return f"it has {labels:,} labels, over the limit of {MAX_LABELS:,}" if over else None


def read_shape(pod: Raw, outside: bool = False) -> Shape:
    """The resource claims of an outside pod are added later, since they lie in other objects."""
    spec = pod["spec"]
    amounts, vendors = to_amounts(effective_requests(pod))
    blocked = None
    if spec.get("resourceClaims") and not outside:
        blocked = "a submitted pod cannot have resource claims (DRA); ask for resources instead"
    elif len(vendors) > 1:
        blocked = "it asks for GPUs of several vendors, which offerkit cannot place"
    if cause := _too_many_labels(pod["metadata"]):
        return _blocked_shape(amounts, cause)
    vendor = vendors[0] if vendors else DEFAULT_GPU_VENDOR
    given = {key: spec[key] for key in RULE_KEYS if key in spec}
    # Only spread constraints read the labels, which often differ from pod to pod.
    labels = pod["metadata"].get("labels") if "topologySpreadConstraints" in given else None
    rules = Rules(
        gpu_vendor=vendor,
        host_ports=host_ports(spec),
        volumes=claims(pod),
        blocked=blocked,
        features=needed_features(spec),
    )
    return _shape(tuple(amounts.items()), rules, msgspec.json.encode((given, labels)))


@lru_cache(4096)
def _shape(amounts: tuple[tuple[str, int], ...], rules: Rules, more: bytes) -> Shape:
    """`more` is the JSON of a spec's rules, and of its pod's labels."""
    shape = make_shape(dict(amounts), rules=add_pod_rules(rules, *msgspec.json.decode(more)))
    cause = excess(shape)
    return _blocked_shape(dict(amounts), cause) if cause else _checked(shape)
