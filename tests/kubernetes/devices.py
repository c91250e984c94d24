"""Objects of resource.k8s.io, with the names that NVIDIA's driver gives. The values are made up."""

from tests.labs.kubernetes.lab import node, pod

DRIVER = "gpu.nvidia.com"
GPU_CLASS, MIG_CLASS = "gpu.nvidia.com", "mig.nvidia.com"
A100, H100 = "NVIDIA A100-SXM4-80GB", "NVIDIA H100 80GB HBM3"
PCIE_ROOT = "resource.kubernetes.io/pcieRoot"
FINALIZER = "resource.kubernetes.io/delete-protection"


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name, *expressions, resource=None, **spec):
    spec |= {"selectors": selectors(*expressions), "extendedResourceName": resource}
    return {"metadata": {"name": name}, "spec": spec}


def _of_type(kind):
    return f'device.driver == "{DRIVER}" && device.attributes["{DRIVER}"].type == "{kind}"'


def gpu_class(resource="nvidia.com/gpu", **spec):
    return device_class(GPU_CLASS, _of_type("gpu"), resource=resource, **spec)


def mig_class():
    return device_class(MIG_CLASS, _of_type("mig"))


def _attribute(value):
    """A version is given as `{"version": "1.2.3"}`."""
    kinds = {str: "string", int: "int", bool: "bool"}
    return value if isinstance(value, dict) else {kinds[type(value)]: value}


def _amounts(amounts):
    return {k: v if isinstance(v, dict) else {"value": str(v)} for k, v in amounts.items()}


def device(name, attributes=None, capacity=None, shareable=False, **fields):
    return {
        "name": name,
        "attributes": {key: _attribute(value) for key, value in (attributes or {}).items()},
        "capacity": _amounts(capacity or {}),
        **({"allowMultipleAllocations": True} if shareable else {}),
        **fields,
    }


def gpu(index, product=H100, memory="80Gi", shareable=False, attributes=None, **fields):
    """Shareable as with the driver's `consumableShares: memory`. Four have one PCIe root."""
    usual = {
        "type": "gpu",
        "productName": product,
        "cudaComputeCapability": {"version": "9.0.0" if product == H100 else "8.0.0"},
        PCIE_ROOT: f"pci0000:{index // 4}0",
    }
    policy = {"default": memory, "validRange": {"min": "1Mi", "max": memory, "step": "1Mi"}}
    capacity = {"memory": {"value": memory, "requestPolicy": policy} if shareable else memory}
    return device(f"gpu-{index}", usual | (attributes or {}), capacity, shareable, **fields)


def decoys(count, attributes=None, prefix="decoy", **capacity):
    """Devices to put first in a slice, for kube-scheduler 1.34. No class here selects them.

    With the gate for shares, it tests the capacity of a request's nth device twice: as it should,
    and then as if that were the slice's nth. A decoy that is large enough passes the second test.
    """
    attributes = {"type": "decoy"} | (attributes or {})
    return [device(f"{prefix}-{n}", attributes, capacity) for n in range(count)]


def resource_slice(node_name, devices, name=None, driver=DRIVER, pool=None, **spec):
    """`pool` has the keys that differ from those of a node's only slice."""
    pool = {"name": node_name, "generation": 1, "resourceSliceCount": 1} | (pool or {})
    spec |= {"driver": driver, "nodeName": node_name, "pool": pool, "devices": list(devices)}
    return {"metadata": {"name": name or f"{node_name}-{driver}"}, "spec": spec}


def gpu_slice(node_name, count=8, **options):
    return resource_slice(node_name, (gpu(index, **options) for index in range(count)))


def counter_set(name, **amounts):
    return {"name": name, "counters": _amounts(amounts)}


def consumes(name, **amounts):
    return {"counterSet": name, "counters": _amounts(amounts)}


def mig_slice(node_name, count=1):
    """Each GPU is listed whole, as two halves and as four quarters, on one set of counters."""
    devices, sets = [], []
    for index in range(count):
        parent, parts = f"gpu-{index}", [f"part-{n}" for n in range(4)]
        sets.append(counter_set(parent, **dict.fromkeys(parts, 1)))
        devices.append(gpu(index, consumesCounters=[consumes(parent, **dict.fromkeys(parts, 1))]))
        for profile, size in (("3g.40gb", 2), ("1g.20gb", 1)):
            for start in range(0, 4, size):
                attributes = {"type": "mig", "productName": H100, "profile": profile}
                devices.append(
                    device(
                        f"{parent}-mig-{profile.replace('.', '')}-{start}",
                        attributes | {"parentUUID": f"GPU-{node_name}-{index}"},
                        {"memory": f"{20 * size}Gi"},
                        consumesCounters=[
                            consumes(parent, **dict.fromkeys(parts[start : start + size], 1))
                        ],
                    )
                )
    return resource_slice(node_name, devices, sharedCounters=sets)


def publish_gpus(kube, node_name, count=8, cpu=64, **options):
    """Makes a node that advertises no GPU, its slice, and the class if that is not there yet."""
    if not kube.get("deviceclasses", GPU_CLASS):
        kube.create("deviceclasses", gpu_class())
    kube.create("nodes", node(node_name, cpu=cpu))
    kube.create("resourceslices", gpu_slice(node_name, count, **options))


def taint_rule(name, key="broken", effect="NoSchedule", **selector):
    spec = {"deviceSelector": selector, "taint": {"key": key, "effect": effect}}
    return {"metadata": {"name": name}, "spec": spec}


def wanted(count=1, of=GPU_CLASS, where=(), capacity=None, **fields):
    """What one request or alternative asks for. `count` may be "All", and `where` has CEL."""
    fields |= {"allocationMode": "All"} if count == "All" else {"count": count}
    fields |= {"capacity": {"requests": capacity}} if capacity else {}
    return {"deviceClassName": of, "selectors": selectors(*where), **fields}


def request(name="gpu", count=1, **options):
    return {"name": name, "exactly": wanted(count, **options)}


def first_available(name, /, **alternatives):
    return {"name": name, "firstAvailable": [{"name": k} | v for k, v in alternatives.items()]}


def claim(name, *requests, **devices):
    """Without requests, it is for one GPU. `devices` may have `constraints` and `config`."""
    devices["requests"] = list(requests) or [request()]
    return {"metadata": {"name": name}, "spec": {"devices": devices}}


def template(name, *requests, **devices):
    return {"metadata": {"name": name}, "spec": {"spec": claim(name, *requests, **devices)["spec"]}}


def claiming(name, claims=(), templates=(), **options):
    """A pod that knows each claim and template by that object's own name."""
    entries = [{"name": each, "resourceClaimName": each} for each in claims]
    entries += [{"name": each, "resourceClaimTemplateName": each} for each in templates]
    made = pod(name, resourceClaims=entries, **options)
    made["spec"]["containers"][0]["resources"]["claims"] = [{"name": e["name"]} for e in entries]
    return made


def result(node_name, device_name, request="gpu", driver=DRIVER, **fields):
    return {"request": request, "driver": driver, "pool": node_name, "device": device_name} | fields


def allocate(kube, name, node_name, *results, users=(), **options):
    """Allocates a claim as another scheduler would, and reserves it for these pods' objects."""
    kube.patch("resourceclaims", name, {"metadata": {"finalizers": [FINALIZER]}}, **options)
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
    allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}}
    reserved = [
        {"resource": "pods", "name": user["metadata"]["name"], "uid": user["metadata"]["uid"]}
        for user in users
    ]
    status = {"allocation": allocation, "reservedFor": reserved}
    return kube.patch("resourceclaims", f"{name}/status", {"status": status}, **options)


def results_of(claim):
    return claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])


def allocations(kube, **options):
    """The results of each allocated claim, by its name."""
    listed = kube.list("resourceclaims", **options)
    return {each["metadata"]["name"]: found for each in listed if (found := results_of(each))}
