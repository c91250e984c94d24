"""The whole core's speed: events in, commands out, with queues and reservations on.

Only `Core.step` is timed. The peer is a bare numpy scan that picks the best-fit node for each
executor and keeps no other books.
"""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.figures import peak_megabytes, spread
from benchmarks.trace_files import node_list, pod_list
from offerkit.core.scheduler import Core
from offerkit.files.clusters import read_cluster
from offerkit.files.workloads import read_workload
from offerkit.model.applications import Application, Process
from offerkit.model.commands import Accept
from offerkit.model.queues import QueueSettings
from offerkit.model.runs import ExecutorState
from offerkit.model.settings import ScoringSettings, Settings
from offerkit.service.interpreter import tune_interpreter
from offerkit.simulation.driver import Driver
from offerkit_fake.cluster import FakeCluster

LOAD = 0.9
QUEUES = tuple(QueueSettings(name, weight) for name, weight in (("a", 1), ("b", 2), ("c", 3)))


class TimedCore(Core):
    seconds = 0.0

    def step(self, inputs, now):
        start = time.process_time()
        step = super().step(inputs, now)
        self.seconds += time.process_time() - start
        return step


class Load:
    """One step for each application, which also holds the news since the last."""

    def __init__(self, traces, nodes, policy, sizes, most_gpu):
        listed = cycle(read_cluster(node_list(traces)))
        self.nodes = [replace(n, name=f"n{i:05}") for i, n in enumerate(islice(listed, nodes))]
        pods = (pod.groups[0] for pod in read_workload(pod_list(traces, "default")))
        self.groups = [replace(g, process=Process()) for g in pods if gpu_of(g) <= most_gpu]
        self.sizes = sizes
        self.random = np.random.default_rng(0)
        self.cluster = FakeCluster(self.nodes)
        settings = Settings(ScoringSettings(policy), queues=QUEUES)
        self.core = TimedCore(settings, self.cluster.capabilities)
        self.driver = Driver(self.core, self.cluster)
        self.capacity = sum(node.resources["gpu"] for node in self.nodes)
        self.demand = self.placed = 0  # The demand is of all that runs or waits.
        self.running = {}
        self.names = count()
        self.driver.step()

    def submit(self):
        group = self.groups[self.random.integers(len(self.groups))]
        group = replace(group, count=int(self.random.integers(*self.sizes, endpoint=True)))
        queue = QUEUES[self.random.integers(len(QUEUES))].name
        application = Application(f"a{next(self.names)}", (group,), queue)
        self.driver.now += 0.01
        self.demand += group.count * gpu_of(group)
        for command in self.driver.step([self.driver.submission(application)]).commands:
            for launch in command.launches if isinstance(command, Accept) else ():
                self.running.setdefault(launch.run, []).append(launch)
                self.placed += 1

    def release(self):
        """Whole applications finish, at random, until the load is back at its mark."""
        while self.demand > LOAD * self.capacity:
            run = next(islice(self.running, self.random.integers(len(self.running)), None))
            for launch in self.running.pop(run):
                self.cluster.end(launch.attempt.id, ExecutorState.FINISHED, 0)
                self.demand -= gpu_of(launch.group)

    def time(self, placements, releases):
        """CPU-seconds in the core for each placement."""
        self.core.seconds, first = 0.0, self.placed
        while self.placed < first + placements:
            self.submit()
            if releases:
                self.release()
        assert not self.cluster.unfit
        return self.core.seconds / (self.placed - first)

    def time_of_scan(self):
        free = np.array([list(m.free.values()) for m in self.cluster.machines.values()]).T.copy()
        names = list(self.nodes[0].resources)
        needs = [[dict(g.shape.resources).get(n, 0) for n in names] for g in self.groups[:3000]]
        cpu, gpu = free[names.index("cpu")], free[names.index("gpu")]
        start = time.process_time()
        for need in np.array(needs)[:, :, None]:
            np.where((free >= need).all(axis=0), cpu / 128 + gpu / 8, np.inf).argmin()
        return (time.process_time() - start) / len(needs)


def gpu_of(group):
    return dict(group.shape.resources).get("gpu", 0)


def steady(traces, policy, sizes, most_gpu, placements):
    load = Load(traces, 5000, policy, sizes, most_gpu)
    tune_interpreter()
    while load.demand < LOAD * load.capacity:
        load.submit()
    load.time(placements, releases=True)
    pairs = [(load.time(placements, releases=True), load.time_of_scan()) for _ in range(3)]
    rates, ratios = [1 / own for own, _ in pairs], [scan / own for own, scan in pairs]
    return f"{spread(rates, ',.0f')} placements a CPU-second, {spread(ratios)} times the scan's"


def fill(traces, nodes):
    """Ten executors for each node, of shapes small enough that they all fit."""
    load = Load(traces, nodes, "binpack", (10, 500), 500)
    load.groups = [group for group in load.groups if dict(group.shape.resources)["cpu"] <= 8000]
    tune_interpreter()
    return load.time(10 * nodes, releases=False) * load.placed, peak_megabytes(os.getpid())


def alone(function, *arguments):
    """In a process of its own, so that no run pays for another's garbage or memory."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="the folder with the openb_*.csv files")
    traces = parser.parse_args().traces
    for title, *load in (
        ("applications of 10-500", (10, 500), 1000, 50_000),
        ("single pods", (1, 1), 8000, 4000),
    ):
        for policy in ("binpack", "usable-gpu"):
            print(f"{title}, {policy}: {alone(steady, traces, policy, *load)}", flush=True)
    pairs = [[alone(fill, traces, nodes) for nodes in (5000, 50_000)] for _ in range(3)]
    ratios = [large[0] / small[0] for small, large in pairs]
    print(f"ten times the nodes and executors: {spread(ratios)} times the CPU time")
    print(f"  in {max(large[1] for _, large in pairs):,.0f} MB, the fake cluster included")


if __name__ == "__main__":
    main()
