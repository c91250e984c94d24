"""A Node object as the model's node."""

from offerkit.model.nodes import Node
from offerkit.model.resources import DEFAULT_GPU_VENDOR, GPU, MAX_DEVICES, MILLI, PODS
from offerkit.model.selectors import Taint
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.requests import read_quantities, to_amounts
from offerkit_kubernetes.settings import KubernetesSettings


def read_node(raw: Raw, settings: KubernetesSettings) -> Node:
    spec, status = raw.get("spec") or {}, raw.get("status") or {}
    labels = raw["metadata"].get("labels") or {}
    amounts, vendors = to_amounts(read_quantities(status.get("allocatable")))
    if GPU in amounts:
        amounts[GPU] = min(amounts[GPU], MAX_DEVICES * MILLI)
    addresses = {
        entry["type"]: entry["address"] for entry in reversed(status.get("addresses") or ())
    }
    return Node(
        name=raw["metadata"]["name"],
        resources={PODS: 0} | amounts,
        ports=settings.host_ports,
        gpu_vendor=vendors[0] if vendors else DEFAULT_GPU_VENDOR,
        gpu_model=labels.get(settings.gpu_model_label, ""),
        labels=labels,
        taints=tuple(
            Taint(t["key"], t.get("value", ""), t["effect"]) for t in spec.get("taints") or ()
        ),
        schedulable=not spec.get("unschedulable"),
        host=addresses.get("InternalIP") or addresses.get("ExternalIP") or "",
    )
