"""What a pod takes of its node, as kube-scheduler and the kubelet count it."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache

from offerkit.model.neighbours import ANY_ADDRESS, HostPort
from offerkit.model.pod_rules import MAX_RESOURCES
from offerkit.model.resources import CPU, GPU, MAX_AMOUNT, MEMORY, MILLI, PODS, clamp_quantity
from offerkit_kubernetes.api import Raw

# Billionths, the finest that Kubernetes keeps, so that sums are exact and rounded only once.
Nanos = dict[str, int]
_NANO = 10**9
_CLASS_NAMED_GPU = "deviceclass.resource.kubernetes.io/gpu"  # It names no vendor.


@lru_cache(4096)
def _nanos(quantity: str) -> int:
    return -(-clamp_quantity(quantity) // Fraction(1, _NANO))


def read_quantities(listed: Mapping[str, object] | None) -> Nanos:
    return {name: _nanos(str(quantity)) for name, quantity in (listed or {}).items()}


def to_amounts(nanos: Nanos) -> tuple[dict[str, int], list[str]]:
    """The amounts under the core's names, and the vendors of the GPUs among them."""
    amounts: dict[str, int] = {}
    vendors = []
    for name in sorted(nanos):
        amount = min(-(-nanos[name] // (_NANO // MILLI if name == CPU else _NANO)), MAX_AMOUNT)
        if amount <= 0:
            continue
        of_vendor = name.endswith("/gpu") and name != _CLASS_NAMED_GPU
        if of_vendor:
            vendors.append(name.removesuffix("/gpu"))
        if name == GPU or of_vendor:
            amounts.setdefault(GPU, min(amount, MAX_AMOUNT // MILLI) * MILLI)
        elif " " not in name:  # Only a status can have one, and the core's own columns do.
            amounts[name] = amount
    return amounts, vendors


def few_enough(amounts: dict[str, int]) -> dict[str, int]:
    """At most `MAX_RESOURCES` of them, those that everyone uses first."""
    if len(amounts) <= MAX_RESOURCES:
        return amounts
    names = sorted(amounts, key=lambda name: (name not in (CPU, MEMORY, GPU, PODS), "/" in name))
    return {name: amounts[name] for name in names[:MAX_RESOURCES]}


def _add(into: Nanos, more: Nanos) -> Nanos:
    for name, amount in more.items():
        into[name] = into.get(name, 0) + amount
    return into


def _raise_to(into: Nanos, least: Nanos) -> Nanos:
    for name, amount in least.items():
        into[name] = max(into.get(name, 0), amount)
    return into


def _is_sidecar(container: Raw) -> bool:
    return container.get("restartPolicy") == "Always"


def _declared(container: Raw) -> Nanos:
    """A limit without a request is the request, which only the API server fills in."""
    resources = container.get("resources") or {}
    return read_quantities((resources.get("limits") or {}) | (resources.get("requests") or {}))


def _total(spec: Raw, requests: Callable[[Raw], Nanos]) -> Nanos:
    sidecars: Nanos = {}
    peak: Nanos = {}
    for container in spec.get("initContainers") or ():
        if _is_sidecar(container):
            _add(sidecars, requests(container))
        else:
            own = requests(container)
            _raise_to(peak, {name: sidecars.get(name, 0) + own[name] for name in own})
    for container in spec.get("containers") or ():
        _add(sidecars, requests(container))
    return _raise_to(sidecars, peak)


def _most(pod: Raw, wanted: Nanos, allocated: Nanos, in_force: Nanos) -> Nanos:
    """The most of what is wanted, what the kubelet has set aside, and what is in force."""
    infeasible = (condition(pod, "PodResizePending") or {}).get("reason") == "Infeasible"
    held = _raise_to(allocated, in_force)
    return held if infeasible else _raise_to(held, wanted)


def _held_as_a_whole(status: Raw) -> tuple[Nanos, Nanos]:
    in_force = (status.get("resources") or {}).get("requests")
    return read_quantities(status.get("allocatedResources")), read_quantities(in_force)


def _of_containers(pod: Raw) -> Nanos:
    spec, status = pod["spec"], pod.get("status") or {}
    if "allocatedResources" in status and all(held := _held_as_a_whole(status)):
        return _most(pod, _total(spec, _declared), *held)
    listed = (status.get("containerStatuses") or []) + (status.get("initContainerStatuses") or [])
    if not listed:
        return _total(spec, _declared)
    statuses = {entry["name"]: entry for entry in listed}

    def allocated(container: Raw) -> Nanos:
        given = statuses.get(container["name"], {}).get("allocatedResources")
        return read_quantities(given) if given else _declared(container)

    def in_force(container: Raw) -> Nanos:
        given = (statuses.get(container["name"], {}).get("resources") or {}).get("requests")
        return read_quantities(given) if given else allocated(container)

    return _most(pod, _total(spec, _declared), _total(spec, allocated), _total(spec, in_force))


def effective_requests(pod: Raw) -> Nanos:
    spec, status = pod["spec"], pod.get("status") or {}
    total = _of_containers(pod)
    if whole := spec.get("resources"):
        limits = {k: v for k, v in read_quantities(whole.get("limits")).items() if k not in total}
        requests = read_quantities(whole.get("requests"))
        if requests and status.get("resources") is not None:
            requests = _most(pod, requests, *_held_as_a_whole(status))
        for name, amount in (limits | requests).items():
            if name in (CPU, MEMORY) or name.startswith("hugepages-"):
                total[name] = amount
    return _add(total, read_quantities(spec.get("overhead")))


def host_ports(spec: Raw) -> tuple[HostPort, ...]:
    containers = [
        *filter(_is_sidecar, spec.get("initContainers") or ()),
        *spec.get("containers", ()),
    ]
    return tuple(
        HostPort(number, port.get("protocol") or "TCP", port.get("hostIP") or ANY_ADDRESS)
        for container in containers
        for port in container.get("ports") or ()
        if (number := port.get("hostPort") or (spec.get("hostNetwork") and port["containerPort"]))
    )


def condition(pod: Raw, kind: str) -> Raw | None:
    listed = (pod.get("status") or {}).get("conditions") or ()
    return next((entry for entry in listed if entry["type"] == kind), None)
