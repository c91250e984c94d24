"""The packing protocol on a real API server, with GPUs in slices and shares in claims.

offerkit, kube-scheduler and the simulator each get the same tenth of the nodes, and the same pods.
"""

import argparse
import json
import tempfile
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.packing import MARKS, curve, gpus, scene, simulate
from tests.kubernetes import devices
from tests.kubernetes.device_referee import amount, key_of
from tests.kubernetes.kube_scheduler import running
from tests.labs.kubernetes.lab import Kube, Lab, node
from tests.support.server import Server

PART = 0.1
POLICY = "usable-gpu"
THOUSANDTH = 16 << 20  # Of each GPU's memory, so that every share of the trace is exact.
MEMORY = 1000 * THOUSANDTH
MOST_GPUS = 8  # That one pod asks for.


def make_node(listed):
    cpu, memory = listed.resources["cpu"], listed.resources["memory"]
    return node(listed.name, f"{cpu}m", pods=1000, memory=str(memory))  # The trace has no limit.


def make_slice(listed, decoys):
    count, memory = listed.resources["gpu"] // 1000, str(MEMORY)
    real = [devices.gpu(n, listed.gpu_model, memory, shareable=True) for n in range(count)]
    return devices.resource_slice(listed.name, devices.decoys(decoys, memory=memory) + real)


def make_claim(name, pod):
    whole, share = divmod(gpus(pod), 1000)
    models = list(pod.groups[0].shape.rules.gpu_models)
    product = f'device.attributes["{devices.DRIVER}"].productName in {json.dumps(models)}'
    capacity = {"memory": str(share * THOUSANDTH)} if share else None
    wanted = devices.request(count=whole or 1, where=[product] * bool(models), capacity=capacity)
    return devices.claim(name, wanted)


def make_pod(name, pod):
    asked = dict(pod.groups[0].shape.resources)
    made = devices.claiming(name, [name] * bool(gpus(pod)))
    requests = {"cpu": f"{asked.get('cpu', 0)}m", "memory": str(asked.get("memory", 0))}
    made["spec"]["containers"][0]["resources"]["requests"] = requests
    return made


@contextmanager
def offerkit(lab):
    settings = {"scoring": {"policy": POLICY}, "reservations": {"enabled": False}}
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder, "--backend", "kubernetes", "--kubeconfig", lab.shipped, **settings)
        try:
            yield server.start()
        finally:
            server.stop()


def kube_scheduler(lab, **profile):
    profiles = [{"schedulerName": "offerkit", **profile}]
    return running(lab, profiles=profiles, percentageOfNodesToScore=100)


BIN_PACKING = {
    "pluginConfig": [
        {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    ],
    "plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
}
# What starts each scheduler, and how many decoys its slices need.
SCHEDULERS = {
    "offerkit": (offerkit, 0),
    "kube-scheduler": (kube_scheduler, MOST_GPUS),
    "kube-scheduler-packing": (partial(kube_scheduler, **BIN_PACKING), MOST_GPUS),
}


def arrive(kube, pod):
    """Waits for the pod's verdict, and drops it if there is no room."""
    metadata = kube.call("POST", "pods", body=pod)["metadata"]
    query = {
        "watch": "true",
        "fieldSelector": f"metadata.name={metadata['name']}",
        "resourceVersion": metadata["resourceVersion"],
    }
    with kube.http.stream("GET", "/api/v1/namespaces/default/pods", params=query) as response:
        for line in response.iter_lines():
            seen = json.loads(line)["object"]
            if "nodeName" in seen["spec"]:
                return
            if any(
                c.get("reason") == "Unschedulable" for c in seen["status"].get("conditions", ())
            ):
                kube.delete("pods", metadata["name"])
                return
    raise TimeoutError(f"{metadata['name']} got no verdict")


def audit(kube, nodes, pods):
    """The thousandths of a GPU that each pod's claim has. Nothing may be over-committed."""
    placements, allocations = kube.placements(), devices.allocations(kube)
    assert allocations.keys() == {name for name in placements if gpus(pods[name])}
    room = {(each.name, name): n for each in nodes for name, n in each.resources.items()}
    room |= {
        (devices.DRIVER, each.name, f"gpu-{n}"): MEMORY
        for each in nodes
        for n in range(each.resources["gpu"] // 1000)
    }
    used, given = Counter(), Counter()
    for name, place in placements.items():
        used.update({(place, resource): n for resource, n in pods[name].groups[0].shape.resources})
        for result in allocations.get(name, ()):
            assert result["pool"] == place, (name, result)
            used[key_of(result)] += amount(result["consumedCapacity"]["memory"])
            given[name] += amount(result["consumedCapacity"]["memory"]) / THOUSANDTH
        assert given[name] == gpus(pods[name]), name
    assert not used - Counter(room), used - Counter(room)
    return [given[name] for name in pods]


def on_the_lab(scheduler, nodes, pods):
    start, decoys = SCHEDULERS[scheduler]
    named, lab = {f"p{number}": pod for number, pod in enumerate(pods)}, Lab()
    try:
        kube = Kube(lab.up())
        kube.create("deviceclasses", devices.gpu_class())
        kube.create("nodes", *map(make_node, nodes))
        kube.create("resourceslices", *(make_slice(each, decoys) for each in nodes))
        # Beforehand, or a pod might be turned down for a claim that is not yet seen.
        kube.create(
            "resourceclaims", *(make_claim(*each) for each in named.items() if gpus(each[1]))
        )
        with start(lab):
            for name, pod in named.items():
                arrive(kube, make_pod(name, pod))
        return audit(kube, nodes, named)
    finally:
        lab.remove()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="the folder with the openb_*.csv files")
    parser.add_argument("--list", default="default")
    parser.add_argument("--schedulers", nargs="*", choices=SCHEDULERS, default=SCHEDULERS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(42, 45))
    given, figures = parser.parse_args(), {}
    for seed in given.seeds:
        nodes, pods = scene(given.traces, given.list, seed, part=PART)
        shares = sum(gpus(pod) % 1000 > 0 for pod in pods)
        print(f"seed {seed}: {len(nodes)} nodes, {len(pods)} pods, {shares} with a share")
        runs = {"simulator": partial(simulate, policy=POLICY)}
        for name, run in (runs | {n: partial(on_the_lab, n) for n in given.schedulers}).items():
            found = curve(nodes, pods, run(nodes, pods))
            figures.setdefault(name, []).append([found[load] for load in MARKS])
            show(name, figures[name][-1])
    print("mean")
    for name, rows in figures.items():
        show(name, np.mean(rows, axis=0))


def show(name, row):
    cells = (f"{figure:.2f} at {load}%" for load, figure in zip(MARKS, row, strict=True))
    print(f"  {name:23}", *cells, sep="  ", flush=True)


if __name__ == "__main__":
    main()
