"""offerkit beside kube-scheduler on the lab's API server, with 5,000 nodes.

Each run starts from the same copy of etcd, and a watch of its own sees the bindings.
"""

import argparse
import random
import shutil
import tempfile
import threading
import time
from contextlib import contextmanager
from itertools import count

import msgspec
import numpy as np
import psutil

from benchmarks.figures import peak_megabytes, spread
from tests.labs.kubernetes.lab import Kube, Lab, container, node, pod
from tests.support.server import Server
from tests.support.waiting import eventually
from tests.support.world import group

NODES = PODS = 5000
PAIRS = 3
SINGLES = 500
SCHEDULER = "default-scheduler"  # Both answer to it, so both get the very same pods.
SHAPES = [(cpu, memory, gpu) for cpu in (1, 2, 4, 8) for memory in (2, 8) for gpu in (0, 0, 1, 2)]


def plain_nodes():
    return [node(f"n{n:04}", 32, 8, memory="256Gi") for n in range(NODES)]


def mixed_nodes():
    sizes = [(32, 8), (64, 8), (32, 4), (16, 0)]
    return [
        node(f"n{n:04}", *sizes[n % 4], memory="256Gi", labels={"zone": f"z{n % 3}"})
        for n in range(NODES)
    ]


def make_pod(name, cpu, memory, gpu, **spec):
    limits = {"nvidia.com/gpu": str(gpu)} if gpu else {}
    main = container(cpu, requests={"memory": f"{memory}Gi"}, limits=limits)
    return pod(name, scheduler=SCHEDULER, containers=[main], **spec)


def plain_pods(prefix, number):
    return [
        make_pod(f"{prefix}-{n}", f"{500 + 250 * (n % 8)}m", 2, int(n % 4 == 0))
        for n in range(number)
    ]


def mixed_pods(prefix, number):
    choose = random.Random(0).choice
    selectors = [{}, {}, {}, {"zone": "z0"}]
    return [
        make_pod(f"{prefix}-{n}", *choose(SHAPES), nodeSelector=choose(selectors))
        for n in range(number)
    ]


CASES = {"plain": (plain_nodes, plain_pods), "mixed": (mixed_nodes, mixed_pods)}


class Metadata(msgspec.Struct, rename="camel"):
    resource_version: str
    name: str


class Seen(msgspec.Struct):
    metadata: Metadata


class Change(msgspec.Struct):
    object: Seen


class Bindings:
    """When each pod was first seen with a node."""

    def __init__(self, kube):
        self.times = {}
        self._changed = threading.Condition()
        version = kube.call("GET", "pods", limit=1)["metadata"]["resourceVersion"]
        threading.Thread(target=self._watch, args=(Kube(kube.lab), version), daemon=True).start()

    def _watch(self, kube, version):
        query = {"watch": "true", "fieldSelector": "spec.nodeName!="}
        while True:  # Under load the server ends a watch early.
            params = query | {"resourceVersion": version}
            try:
                # It hears nothing for minutes while pods that fit nowhere come.
                with kube.http.stream("GET", "/api/v1/pods", params=params, timeout=None) as reply:
                    for line in reply.iter_lines():
                        metadata = msgspec.json.decode(line, type=Change).object.metadata
                        version = metadata.resource_version
                        with self._changed:
                            self.times.setdefault(metadata.name, time.perf_counter())
                            self._changed.notify()
            except Exception:  # The lab has gone down; otherwise `until` times out.
                return

    def until(self, number):
        with self._changed:
            assert self._changed.wait_for(lambda: len(self.times) >= number, 300), len(self.times)
        return next(reversed(self.times.values()))


class Bench:
    def __init__(self, lab):
        self.lab = lab
        lab.up().allow_scheduler_name(SCHEDULER)
        self._keep("empty")
        for case, (nodes, pods) in CASES.items():
            self._up("empty").create("nodes", *nodes())
            self._keep(f"{case} nodes")
            self._up(f"{case} nodes").create("pods", *pods("p", PODS))
            self._keep(f"{case} pods")

    def _keep(self, name):
        self.lab.down()
        shutil.copytree(self.lab.folder / "run/etcd", self.lab.folder / name)

    def _up(self, name):
        shutil.rmtree(self.lab.folder / "run/etcd")
        shutil.copytree(self.lab.folder / name, self.lab.folder / "run/etcd")
        return Kube(self.lab.up("--keep"))

    @contextmanager
    def cluster(self, name):
        kube = self._up(name)
        try:
            time.sleep(3)  # The API server is still filling its caches.
            yield kube, Bindings(kube)
        finally:
            self.lab.down()

    @contextmanager
    def offerkit(self):
        with tempfile.TemporaryDirectory() as folder:
            flags = ("--backend", "kubernetes", "--kubeconfig", self.lab.shipped)
            server = Server(folder, *flags, kubernetes={"scheduler_name": SCHEDULER})
            try:
                yield server.start(
                    ready=False
                )  # Asking would cost it time that the peer is spared.
            finally:
                server.stop()

    @contextmanager
    def kube_scheduler(self):
        process = self.lab.scheduler()
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


def await_events(kube):
    """Until there is one for each pod of the backlog."""
    while kube.call("GET", "events", limit=1)["metadata"].get("remainingItemCount", 0) + 1 < PODS:
        time.sleep(1)


def await_rest(process):
    eventually(lambda: process.cpu_percent(2) < 5, 120)


def backlog(bench):
    for case in CASES:
        own, peer, trails, peaks = [], [], [], []
        for _ in range(PAIRS):
            with bench.cluster(f"{case} pods") as (kube, bindings):
                start = time.perf_counter()
                with bench.offerkit() as server:
                    end = bindings.until(PODS)
                    await_events(kube)
                    own.append(PODS / (end - start))
                    trails.append(time.perf_counter() - end)
                    peaks.append(peak_megabytes(server.process.pid))
            with bench.cluster(f"{case} pods") as (_, bindings):
                start = time.perf_counter()
                with bench.kube_scheduler():
                    peer.append(PODS / (bindings.until(PODS) - start))
        compare(f"pending pods, {case}", own, peer)
        print(f"  events trail by {spread(trails, '.0f')} s; peak {spread(peaks, '.0f')} MB")


def submitted(bench):
    own, peer = [], []
    for _ in range(PAIRS):
        with bench.cluster("mixed nodes") as (_, bindings), bench.offerkit() as server:
            eventually(server.ready, 60)
            start = time.perf_counter()
            server.submit("a", group(count=PODS, cpu=2, memory="8Gi", gpu=1))
            own.append(PODS / (bindings.until(PODS) - start))
        with bench.cluster("mixed nodes") as (kube, bindings), bench.kube_scheduler():
            kube.create("pods", make_pod("warm-up", 1, 1, 0))
            bindings.until(1)
            start = time.perf_counter()
            kube.create("pods", *(make_pod(f"a-{n}", 2, 8, 1) for n in range(PODS)))
            peer.append(PODS / (bindings.until(PODS + 1) - start))
    compare("a submitted application", own, peer)


def compare(title, own, peer):
    ratios = [ours / theirs for ours, theirs in zip(own, peer, strict=True)]
    print(f"{title}: {spread(own, '.0f')} pods/s against {spread(peer, '.0f')}", end="")
    print(f", {spread(ratios)} times", flush=True)


def one_by_one(kube, bindings, prefix):
    """Milliseconds from sending each pod to seeing it bound."""
    times = []
    for body in mixed_pods(prefix, SINGLES):
        bound, start = len(bindings.times), time.perf_counter()
        kube.call("POST", "pods", body=body)
        times.append(1000 * (bindings.until(bound + 1) - start))
        time.sleep(0.03)
    return times


def burst(kube, bindings, prefix):
    bound, start = len(bindings.times), time.perf_counter()
    kube.create("pods", *mixed_pods(prefix, 500))
    return bindings.until(bound + 500) - start


def at_rest(bench):
    """Each has bound the backlog, written its events and come to rest."""

    def measure(kube, bindings, pid):
        bindings.until(PODS)
        await_events(kube)
        await_rest(psutil.Process(pid))
        return one_by_one(kube, bindings, "r")

    own, peer = [], []
    for _ in range(PAIRS):
        with bench.cluster("mixed pods") as cluster, bench.offerkit() as server:
            own.append(measure(*cluster, server.process.pid))
        with bench.cluster("mixed pods") as cluster, bench.kube_scheduler() as process:
            peer.append(measure(*cluster, process.pid))
    for name, percent in (("median", 50), ("p99", 99)):
        ours, theirs = (np.percentile(times, percent) for times in (own, peer))
        pairs = np.percentile(own, percent, axis=1) / np.percentile(peer, percent, axis=1)
        print(f"one pod at rest, {name} of {PAIRS * SINGLES:,}: {ours:.1f} ms against", end=" ")
        print(f"{theirs:.1f}, {ours / theirs:.2f} times as long; by pair {spread(pairs)}")


def beside_stuck(bench):
    names = (f"r{n}" for n in count())
    with bench.cluster("mixed pods") as (kube, bindings), bench.offerkit() as server:
        process = psutil.Process(server.process.pid)

        def measure():
            await_rest(process)
            idle = process.cpu_percent(5)
            singles = one_by_one(kube, bindings, next(names))
            return singles, burst(kube, bindings, next(names)), idle

        bindings.until(PODS)
        rounds = []
        for _ in range(PAIRS):
            free = measure()
            stuck = (
                make_pod(f"stuck-{n}", 1 + n % 50, 2, 9, labels={"x": ""}) for n in range(PODS)
            )
            kube.create("pods", *stuck)
            rounds.append((free, measure()))
            kube.delete("pods", labelSelector="x")
    singles = [np.median(stuck[0]) / np.median(free[0]) for free, stuck in rounds]
    bursts = [stuck[1] / free[1] for free, stuck in rounds]
    print(f"with {PODS:,} pods that fit nowhere, one pod takes {spread(singles)} times as long,")
    print(f"  500 pods {spread(bursts)} times, and idle is", end=" ")
    print(f"{spread([stuck[2] for _, stuck in rounds], '.1f')}% of a core")


def main():
    parts = {part.__name__: part for part in (backlog, submitted, at_rest, beside_stuck)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    chosen, lab = parser.parse_args().parts, Lab("--bare")
    try:
        bench = Bench(lab)
        for name in chosen:
            parts[name](bench)
    finally:
        lab.remove()


if __name__ == "__main__":
    main()
