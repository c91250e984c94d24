"""GPU allocation under the protocol of Weng et al. (ATC'23), through the core and the fake."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks import trace_files
from offerkit.core.scheduler import Core
from offerkit.files.clusters import read_cluster
from offerkit.files.workloads import read_workload
from offerkit.model.applications import Process
from offerkit.model.commands import Accept
from offerkit.model.requests import KillRun
from offerkit.model.settings import ReservationSettings, ScoringSettings, Settings
from offerkit.model.shapes import make_shape
from offerkit.service.interpreter import tune_interpreter
from offerkit.simulation.driver import Driver
from offerkit_fake.cluster import FakeCluster

# FGD's and BestFit's allocation at 100% and 130% arrived, from the paper.
PUBLISHED = {
    "default": {"FGD": (95.23, 95.39), "BestFit": (92.86, 93.08)},
    "gpushare100": {"FGD": (86.64, 86.90), "BestFit": (84.62, 85.01)},
    "cpu250": {"FGD": (93.20, 93.41), "BestFit": (91.21, 91.45)},
    "multigpu50": {"FGD": (97.09, 97.18), "BestFit": (95.62, 95.74)},
    "gpuspec33": {"FGD": (87.84, 94.55), "BestFit": (80.40, 93.09)},
}
POLICIES = ("binpack", "usable-gpu")
MARKS = (100, 130)
LOAD = 1.3


def gpus(pod):
    return dict(pod.groups[0].shape.resources).get("gpu", 0)


def rounded_up(pod):
    [group] = pod.groups
    amounts = dict(group.shape.resources) | {"gpu": -(-gpus(pod) // 1000) * 1000}
    return replace(
        pod, groups=(replace(group, shape=make_shape(amounts, rules=group.shape.rules)),)
    )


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


def scene(traces, pod_list, seed, whole=False, part=1):
    """That part of the nodes, taken at random, and the pods in their order of arrival."""
    random = np.random.default_rng(seed)
    nodes = read_cluster(trace_files.node_list(traces))
    # Ties break on the name, and the protocol wants them in a seeded random order.
    names = random.permutation(len(nodes))
    nodes = [replace(node, name=f"n{name:05}") for node, name in zip(nodes, names, strict=True)]
    nodes = [node for node, name in zip(nodes, names, strict=True) if name < int(part * len(names))]
    pods = read_workload(trace_files.pod_list(traces, pod_list))
    return nodes, arrivals(list(map(rounded_up, pods)) if whole else pods, total(nodes), random)


def total(nodes):
    return sum(node.resources["gpu"] for node in nodes)


def simulate(nodes, pods, policy):
    """Yields the thousandths of a GPU that each pod gets."""
    cluster = FakeCluster(nodes)
    settings = Settings(ScoringSettings(policy), ReservationSettings(enabled=False))
    driver = Driver(Core(settings, cluster.capabilities), cluster)
    for number, pod in enumerate(pods):
        for_ever = replace(pod.groups[0], process=Process())
        step = driver.step([driver.submission(replace(pod, name=f"p{number}", groups=(for_ever,)))])
        if any(isinstance(command, Accept) for command in step.commands):
            yield gpus(pod)
        else:
            driver.step([KillRun(f"p{number}")])
            yield 0
    assert not cluster.unfit


def curve(nodes, pods, given):
    """Percent of GPUs allocated, by percent of GPUs arrived."""
    capacity, arrived, allocated, points = total(nodes), 0, 0, {}
    for pod, amount in zip(pods, given, strict=True):
        arrived, allocated = arrived + gpus(pod), allocated + amount
        points.setdefault(round(100 * arrived / capacity), []).append(100 * allocated / capacity)
    return {load: float(np.mean(values)) for load, values in points.items()}


def allocation_curve(traces, pod_list, policy, seed, whole=False):
    nodes, pods = scene(traces, pod_list, seed, whole)
    return curve(nodes, pods, simulate(nodes, pods, policy))


def plot(curves, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 3.4), layout="constrained")
    for axes, (pod_list, by_policy) in zip(
        figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True
    ):
        loads = range(70, 131)
        for policy, seeds in by_policy.items():
            axes.plot(loads, [np.mean([c[load] for c in seeds]) for load in loads], label=policy)
        for (name, figures), marker in zip(PUBLISHED.get(pod_list, {}).items(), "x+", strict=False):
            axes.plot(MARKS, figures, f"k{marker}", label=f"{name}, published")
        axes.set(title=pod_list, xlabel="GPUs arrived, %", ylim=(75, 99))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("GPUs allocated, %")
    figure.axes[0].legend(loc="lower right")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="the folder with the openb_*.csv files")
    parser.add_argument("--lists", nargs="+", default=PUBLISHED)
    parser.add_argument("--policies", nargs="+", default=POLICIES)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(42, 52))
    parser.add_argument("--whole", action="store_true", help="round each share up to a whole GPU")
    parser.add_argument("--plot", type=Path)
    given, curves = parser.parse_args(), {}
    with ProcessPoolExecutor(initializer=tune_interpreter) as pool:
        for pod_list, policy in product(given.lists, given.policies):
            run = partial(allocation_curve, given.traces, pod_list, policy, whole=given.whole)
            seeds = curves.setdefault(pod_list, {})[policy] = list(pool.map(run, given.seeds))
            at = {load: [curve[load] for curve in seeds] for load in MARKS}
            figures = (f"{np.mean(v):.2f} ± {np.std(v):.2f} at {k}%" for k, v in at.items())
            print(f"{pod_list:12} {policy:11}", *figures, sep="  ", flush=True)
    if given.plot:
        plot(curves, given.plot)


if __name__ == "__main__":
    main()
