"""GPU allocation under the protocol of Weng et al. (ATC'23), through the core and the fake."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from offerkit.core.scheduler import Core
from offerkit.files.clusters import read_cluster
from offerkit.files.workloads import read_workload
from offerkit.model.applications import Process
from offerkit.model.commands import Accept
from offerkit.model.requests import KillRun
from offerkit.model.settings import ReservationSettings, ScoringSettings, Settings
from offerkit.simulation.driver import Driver
from offerkit_fake.cluster import FakeCluster

LISTS = ("default", "gpushare100", "cpu250", "multigpu50", "gpuspec33")
LOAD = 1.3


def gpus(pod):
    return dict(pod.groups[0].shape.resources).get("gpu", 0)


def arrivals(pods, capacity, random):
    """The list shuffled, then cut at random or topped up with random copies, to 130% of GPUs."""
    chosen = [pods[place] for place in random.permutation(len(pods))]
    demand = sum(map(gpus, chosen))
    if demand > LOAD * capacity:
        while demand > LOAD * capacity:
            demand -= gpus(chosen.pop())
        return chosen
    while demand + min(gpus(pod := pods[random.integers(len(pods))]), 1000) <= LOAD * capacity:
        chosen.append(pod)
        demand += gpus(pod)
    return chosen


def allocation_curve(traces, pod_list, policy, seed):
    """Percent of GPUs allocated, by percent of GPUs arrived."""
    random = np.random.default_rng(seed)
    nodes = read_cluster(traces / "openb_node_list_gpu_node.csv")
    # Ties break on the name, and the protocol wants them in a seeded random order.
    names = random.permutation(len(nodes))
    nodes = [replace(node, name=f"n{name:05}") for node, name in zip(nodes, names, strict=True)]
    capacity = sum(node.resources["gpu"] for node in nodes)
    pods = arrivals(read_workload(traces / f"openb_pod_list_{pod_list}.csv"), capacity, random)

    cluster = FakeCluster(nodes)
    settings = Settings(ScoringSettings(policy), ReservationSettings(enabled=False))
    driver = Driver(Core(settings, cluster.capabilities), cluster)
    arrived = allocated = 0
    points = {}
    for number, pod in enumerate(pods):
        for_ever = replace(pod.groups[0], process=Process())
        step = driver.step([driver.submission(replace(pod, name=f"p{number}", groups=(for_ever,)))])
        if any(isinstance(command, Accept) for command in step.commands):
            allocated += gpus(pod)
        else:
            driver.step([KillRun(f"p{number}")])
        arrived += gpus(pod)
        points.setdefault(round(100 * arrived / capacity), []).append(100 * allocated / capacity)
    assert not cluster.unfit
    return {load: float(np.mean(values)) for load, values in points.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="the folder with the openb_*.csv files")
    parser.add_argument("--lists", nargs="+", default=LISTS)
    parser.add_argument("--policies", nargs="+", default=["binpack"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(42, 52))
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        for pod_list in arguments.lists:
            for policy in arguments.policies:
                jobs = [
                    pool.submit(allocation_curve, arguments.traces, pod_list, policy, seed)
                    for seed in arguments.seeds
                ]
                at = {load: [job.result()[load] for job in jobs] for load in (100, 130)}
                figures = (f"{np.mean(v):.2f} ± {np.std(v):.2f} at {k}%" for k, v in at.items())
                print(f"{pod_list:12} {policy:11}", *figures, sep="  ", flush=True)


if __name__ == "__main__":
    main()
