"""The longest step, and the time of `explain`, in a large cluster with a long line of gangs.

All times are CPU time. The peer is a bare numpy scan that picks the best-fit node for one executor.
"""

import argparse
import asyncio
import json
import tempfile
import time
from concurrent.futures import Future
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import numpy as np

from benchmarks.core import alone
from benchmarks.large_scene import GANGS, NODES, Scene
from offerkit.service.api.copies import Copies
from offerkit.service.api.questions import explain
from offerkit.service.interpreter import tune_interpreter
from offerkit.service.sqlite import SqliteDatabase
from offerkit.service.status import Statuses

SCANS = 5000


def time_of_scan(scene):
    machines = scene.cluster.machines.values()
    free = np.array([[m.free[name] for m in machines] for name in ("cpu", "memory", "gpu")])
    need = np.array([[4000], [1 << 30], [0]])
    start = time.process_time()
    for _ in range(SCANS):
        np.where((free >= need).all(axis=0), free[0] / 128 + free[2] / 8, np.inf).argmin()
    return (time.process_time() - start) / SCANS


def service_of(scene, folder):
    """What the route needs of a server, whose loop is idle."""

    def look(read):
        future = Future()
        future.set_result(read(scene.core.view))
        return future

    clock = SimpleNamespace(now=lambda: scene.driver.now)
    return SimpleNamespace(
        copies=Copies(SimpleNamespace(inbox=SimpleNamespace(look=look), clock=clock)),
        front=SimpleNamespace(paused=False),
        backend=scene.cluster,
        statuses=Statuses(SqliteDatabase(Path(folder, "state.db"))),
    )


def asked_about(scene):
    """The first and the last in line, and the newest that has a priority to preempt with."""
    line = sorted(scene.waiting.values(), key=lambda gang: -gang.priority)
    urgent = [gang for gang in line if gang.priority == line[0].priority]
    return {"first": line[0].name, "last": line[-1].name, "urgent": urgent[-1].name}


def time_of_explain(service, name):
    start = time.process_time()
    answer = json.loads(asyncio.run(explain(name, service, None)).body)
    seconds = time.process_time() - start
    assert answer["waiting"], answer["text"]
    return seconds


def measure(policy, exclusive, seconds, backlog, seed):
    tune_interpreter()
    scene = Scene(policy, exclusive, seed)
    scene.fill(backlog)
    scans, times = [time_of_scan(scene)], scene.core.times
    times.clear()
    scene.play(seconds)
    assert scene.evicted and scene.started and not scene.cluster.unfit
    assert len(scene.cluster.tasks) > 9.9 * NODES and len(scene.waiting) > 0.9 * GANGS
    scans.append(time_of_scan(scene))
    with tempfile.TemporaryDirectory() as folder:
        service = service_of(scene, folder)
        asked = {who: time_of_explain(service, name) for who, name in asked_about(scene).items()}
    scans.append(time_of_scan(scene))
    return (
        f"{'exclusive' if exclusive else 'standing'} offers, {policy}: "
        f"longest of {len(times)} steps {max(times):.2f} s, p99 {np.percentile(times, 99):.2f} s"
        f"\n  {sum(times):.0f} s in all, {len(scene.evicted)} evicted, {scene.started} started\n"
        f"  explain: {', '.join(f'{who} {took:.2f} s' for who, took in asked.items())}\n"
        f"  the scan: {median(scans) * 1e6:.0f} ({min(scans) * 1e6:.0f}-{max(scans) * 1e6:.0f}) µs"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=50, help="of virtual time (default: 50)")
    parser.add_argument(
        "--backlog",
        type=int,
        default=400,
        help=f"of the first {GANGS} gangs, those of the lowest priority in queues that are beyond "
        "their guarantee (default: 400). With 0, most of the line preempts at once",
    )
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for exclusive in (False, True):
        for policy in ("binpack", "usable-gpu"):
            load = (policy, exclusive, given.seconds, given.backlog, given.seed)
            print(alone(measure, *load), flush=True)


if __name__ == "__main__":
    main()
