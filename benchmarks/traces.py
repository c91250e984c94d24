"""`offerkit simulate` on the whole traces: its time and memory, and the waits on a full cluster."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import mean

from benchmarks.trace_files import LISTS, node_list, pod_list, write_contended
from tests.support.commands import OFFERKIT


def simulate(cluster, workload, *flags):
    command = [OFFERKIT, "simulate", "--cluster", cluster, "--workload", workload, "--json", *flags]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    output, (_, _, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    cost = f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB"
    return json.loads(output)["placements"], cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="the folder with the trace's files")
    traces = parser.parse_args().traces
    for name in LISTS:
        print(f"{name}: {simulate(node_list(traces), pod_list(traces, name))[1]}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        files, off = write_contended(traces, Path(folder)), Path(folder) / "off.yaml"
        off.write_text("reservations: {enabled: false}")
        for title, flags in (
            ("no reservations", ["--config", off]),
            ("default settings", []),
            ("known run times", ["--known-runtimes"]),
        ):
            placements, cost = simulate(*files, *flags)
            large, others = (
                mean(
                    p["start"] - p["submitted"] for p in placements if (len(p["gpus"]) == 8) == big
                )
                for big in (True, False)
            )
            waits = f"8-GPU asks wait {large / 3600:.2f} h, the others {others / 3600:.2f} h"
            print(f"contended, {title}: {waits}; {cost}", flush=True)


if __name__ == "__main__":
    main()
