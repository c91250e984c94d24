"""A Node object as the model's node."""

from offerkit.model.nodes import NOT_READY, UNREACHABLE, Node
from offerkit.model.resources import (
    DEFAULT_GPU_VENDOR,
    GPU,
    MAX_DEVICES,
    MILLI,
    PODS,
    can_be_asked_for,
)
from offerkit.model.selectors import Taint
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.requests import condition, few_enough, read_quantities, to_amounts
from offerkit_kubernetes.settings import KubernetesSettings

_TROUBLES = {"False": NOT_READY, "Unknown": UNREACHABLE}  # By the status of `Ready`.


def read_node(raw: Raw, settings: KubernetesSettings) -> Node:
    spec, status = raw.get("spec") or {}, raw.get("status") or {}
    labels = raw["metadata"].get("labels") or {}
    # The API server checks no name here. A pod's GPUs always have their vendor's.
    listed = (status.get("allocatable") or {}).items()
    usable = {name: text for name, text in listed if name != GPU and can_be_asked_for(name)}
    amounts, vendors = to_amounts(read_quantities(usable))
    if GPU in amounts:
        amounts[GPU] = min(amounts[GPU], MAX_DEVICES * MILLI)
    addresses = {
        entry["type"]: entry["address"] for entry in reversed(status.get("addresses") or ())
    }
    return Node(
        name=raw["metadata"]["name"],
        resources=few_enough({PODS: 0} | amounts),
        ports=settings.ports,
        gpu_vendor=vendors[0] if vendors else DEFAULT_GPU_VENDOR,
        gpu_model=labels.get(settings.gpu_model_label, ""),
        labels=labels,
        taints=tuple(
            Taint(t["key"], t.get("value", ""), t["effect"]) for t in spec.get("taints") or ()
        ),
        schedulable=not spec.get("unschedulable"),
        trouble=_TROUBLES.get((condition(raw, "Ready") or {}).get("status", ""), ""),
        host=addresses.get("InternalIP") or addresses.get("ExternalIP") or "",
        features=tuple(sorted(status.get("declaredFeatures") or ())),
    )


def closed_node(raw: Raw, cause: str) -> Node:
    """An unreadable node takes nothing new. Removing it would give up what runs there."""
    metadata = raw["metadata"]
    return Node(metadata["name"], {PODS: 0}, labels=metadata.get("labels") or {}, schedulable=False)
