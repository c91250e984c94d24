"""The service with 5,000 nodes and 50,000 executors: status latency, idle CPU and memory.

/healthz, asked in turn with each status, is the peer: it does no work but shares the process.
"""

import multiprocessing
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

import numpy as np
import psutil

from benchmarks.figures import peak_megabytes
from tests.support.commands import OFFERKIT
from tests.support.server import TOKEN, Server
from tests.support.waiting import eventually

NODES, APPLICATIONS, EXECUTORS = 5000, 500, 100
SHAPE = {"cpu": 2, "memory": "8Gi", "count": EXECUTORS}


def write_cluster(folder):
    cluster = Path(folder) / "cluster.yaml"
    cluster.write_text(
        f"nodes: [{{name: n, count: {NODES}, resources: {{cpu: 32, memory: 256Gi, gpu: 8}}}}]"
    )
    return cluster


def churn(server, stop):
    """Submits short applications as fast as the server takes them."""
    server.http = server.client(TOKEN)
    for number in count():
        if stop.is_set():
            return
        server.submit(f"churn-{number}", **SHAPE, runs_for=1)


def latencies(server, seconds):
    status, health = [], []
    end = time.monotonic() + seconds
    for number in count():
        for times, path in (
            (status, f"/v1/applications/a{number % APPLICATIONS}"),
            (health, "/healthz"),
        ):
            start = time.perf_counter()
            server.http.get(path).raise_for_status()
            times.append(1000 * (time.perf_counter() - start))
        if time.monotonic() > end:
            return status, health
    raise AssertionError


def measure(server):
    process = psutil.Process(server.process.pid)
    for number in range(APPLICATIONS):
        server.submit(f"a{number}", **SHAPE)
    eventually(lambda: server.metric("offerkit_live_executors") == APPLICATIONS * EXECUTORS)
    time.sleep(2)
    print(f"idle: {process.cpu_percent(65):.1f}% of a core")

    stop = multiprocessing.Event()
    load = multiprocessing.Process(target=churn, args=(server, stop))
    placed = server.metric("offerkit_wait_seconds_count")
    load.start()
    status, health = latencies(server, 30)
    stop.set()
    load.join()
    rate = (server.metric("offerkit_wait_seconds_count") - placed) / 30
    print(f"while placing {rate:,.0f} executors a second:")
    for name, times in (("status", status), ("healthz", health)):
        median, p99 = np.percentile(times, [50, 99])
        print(f"  {name}: median {median:.1f} ms, p99 {p99:.1f} ms ({len(times)} requests)")
    print(f"peak memory: {peak_megabytes(server.process.pid):.0f} MB")


def main():
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([OFFERKIT, "--help"], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    print(f"--help: {np.median(times):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder, "--backend", "fake", "--cluster", write_cluster(folder))
        try:
            measure(server.start())
        finally:
            server.stop()


if __name__ == "__main__":
    main()
