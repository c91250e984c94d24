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
SCHEDULER = "default-scheduler"  # Both answer to it, so both get the very same pods.
SHAPES = [(cpu, memory, gpu) for cpu in (1, 2, 4, 8) for memory in (2, 8) for gpu in (0, 0, 1, 2)]


def make_nodes():
    sizes = [(32, 8), (64, 8), (32, 4), (16, 0)]
    return [
        node(f"n{n:04}", *sizes[n % 4], memory="256Gi", labels={"zone": f"z{n % 3}"})
        for n in range(NODES)
    ]


def make_pod(name, cpu, memory, gpu, **spec):
    limits = {"nvidia.com/gpu": str(gpu)} if gpu else {}
    main = container(cpu, requests={"memory": f"{memory}Gi"}, limits=limits)
    return pod(name, scheduler=SCHEDULER, containers=[main], **spec)


def mixed_pods(prefix, number):
    choose = random.Random(0).choice
    selectors = [{}, {}, {}, {"zone": "z0"}]
    return [
        make_pod(f"{prefix}-{n}", *choose(SHAPES), nodeSelector=choose(selectors))
        for n in range(number)
    ]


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
                with kube.http.stream("GET", "/api/v1/pods", params=params) as response:
                    for line in response.iter_lines():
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
        kube = Kube(lab.up())
        lab.allow_scheduler_name(SCHEDULER)
        kube.create("nodes", *make_nodes())
        self._keep("nodes")
        Kube(lab.up("--keep")).create("pods", *mixed_pods("p", PODS))
        self._keep("pods")

    def _keep(self, name):
        self.lab.down()
        shutil.copytree(self.lab.folder / "run/etcd", self.lab.folder / name)

    @contextmanager
    def cluster(self, name):
        shutil.rmtree(self.lab.folder / "run/etcd")
        shutil.copytree(self.lab.folder / name, self.lab.folder / "run/etcd")
        kube = Kube(self.lab.up("--keep"))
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
                yield server.start()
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


def scheduled_events(kube):
    page = kube.call("GET", "events", limit=1)
    return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


def backlog(bench):
    own, peer, trails, peaks = [], [], [], []
    for _ in range(PAIRS):
        with bench.cluster("pods") as (kube, bindings):
            start = time.perf_counter()
            with bench.offerkit() as server:
                end = bindings.until(PODS)
                while scheduled_events(kube) < PODS:
                    time.sleep(1)
                own.append(PODS / (end - start))
                trails.append(time.perf_counter() - end)
                peaks.append(peak_megabytes(server.process.pid))
        with bench.cluster("pods") as (_, bindings):
            start = time.perf_counter()
            with bench.kube_scheduler():
                peer.append(PODS / (bindings.until(PODS) - start))
    compare("pending pods", own, peer)
    print(f"  events trail by {spread(trails, '.0f')} s; peak {spread(peaks, '.0f')} MB")


def submitted(bench):
    own, peer = [], []
    for _ in range(PAIRS):
        with bench.cluster("nodes") as (_, bindings), bench.offerkit() as server:
            start = time.perf_counter()
            server.submit("a", group(count=PODS, cpu=2, memory="8Gi", gpu=1))
            own.append(PODS / (bindings.until(PODS) - start))
        with bench.cluster("nodes") as (kube, bindings), bench.kube_scheduler():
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
    for body in mixed_pods(prefix, 300):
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
    names = (f"r{n}" for n in count())
    with bench.cluster("pods") as (kube, bindings), bench.kube_scheduler():
        bindings.until(PODS)
        time.sleep(5)
        print_latency("kube-scheduler", one_by_one(kube, bindings, next(names)))
    with bench.cluster("pods") as (kube, bindings), bench.offerkit() as server:
        process = psutil.Process(server.process.pid)

        def measure():
            eventually(lambda: process.cpu_percent(2) < 5, 120)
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
    print_latency("offerkit", [ms for free, _ in rounds for ms in free[0]])
    singles = [np.median(stuck[0]) / np.median(free[0]) for free, stuck in rounds]
    bursts = [stuck[1] / free[1] for free, stuck in rounds]
    print(f"with {PODS:,} pods that fit nowhere, one pod takes {spread(singles)} times as long,")
    print(f"  500 pods {spread(bursts)} times, and idle is", end=" ")
    print(f"{spread([stuck[2] for _, stuck in rounds], '.1f')}% of a core")


def print_latency(name, times):
    median, p99 = np.percentile(times, [50, 99])
    print(f"one pod at rest, {name}: median {median:.1f} ms, p99 {p99:.1f} ms", flush=True)


def main():
    parts = {part.__name__: part for part in (backlog, submitted, at_rest)}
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
