"""The waits on Microsoft's ITP trace under `offerkit simulate`, beside textbook batch policies."""

import argparse
import json
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import yaml

from benchmarks.batch_policies import GPUS_A_NODE, read_jobs, schedule
from benchmarks.trace_files import job_list
from tests.support.commands import OFFERKIT

RACK = 8
NODES = {"02": 14, "06": 14, "04": 80}
NODES_IN_RACKS = {"02": 16, "06": 16, "04": 80}
SHORT_FIRST = {"queues": [{"name": "default", "order": "short-first"}]}
MOST_LOST = 0.02
SMALL, WHOLE, MULTI, LONGEST, PER_GPU = "under 8", "8", "multi-node", "longest", "per GPU"


class Setup(NamedTuple):
    traces: tuple
    settings: dict
    targets: list  # A figure, and the most that it may be as a ratio to the best of some policies.
    limits: bool = True
    racks: bool = False


SETUPS = {
    "default": Setup(
        ("02", "06"), {}, [(LONGEST, 0.7, ["skip"]), (PER_GPU, 0.8, ["hold"])], limits=False
    ),
    "lend": Setup(
        ("02", "06"), {"reservations": {"lend": True}}, [(PER_GPU, 1.35, ["skip"])], limits=False
    ),
    "limits": Setup(tuple(NODES), {}, [(MULTI, 1.1, ["easy"]), (PER_GPU, 1.1, ["easy"])]),
    "short-first": Setup(
        tuple(NODES), SHORT_FIRST, [(size, 1, ["skip", "easy"]) for size in (SMALL, WHOLE, MULTI)]
    ),
    "racks": Setup(
        tuple(NODES),
        SHORT_FIRST | {"topology": {"levels": ["rack"]}},
        [(MULTI, 0.8, ["skip"]), (PER_GPU, 0.8, ["skip"])],
        racks=True,
    ),
}


def waits(starts):
    """In hours: the mean of each size, the longest multi-node wait, and the mean for each GPU."""
    hours = {job: (start - job.submitted) / 3600 for job, start in starts.items()}
    multi = [wait for job, wait in hours.items() if job.nodes > 1]
    return {
        SMALL: mean(wait for job, wait in hours.items() if job.gpus < GPUS_A_NODE),
        WHOLE: mean(wait for job, wait in hours.items() if job.gpus == GPUS_A_NODE),
        MULTI: mean(multi),
        LONGEST: max(multi),
        PER_GPU: sum(wait * job.gpus for job, wait in hours.items()) / sum(j.gpus for j in hours),
    }


def application(job, setup):
    group = {"name": "w", "count": job.nodes, "resources": {"gpu": job.each}}
    group |= {"runs_for": job.duration, "grace_period": 0}
    group |= {"max_runtime": job.limit} if setup.limits else {}
    group |= {"min": job.nodes} if job.nodes > 1 else {}
    document = {"name": f"job-{job.number}", "submit_at": job.submitted, "executors": [group]}
    return document | ({"topology": {"required": "rack"}} if setup.racks and job.nodes > 1 else {})


def write_files(folder, jobs, nodes, setup):
    """Writes the three files of a run, and returns the flags that name them."""
    each = {"resources": {"gpu": GPUS_A_NODE}}
    listed = [
        each | {"name": f"n{n:02}", "labels": {"rack": f"r{n // RACK}"}} for n in range(nodes)
    ]
    files = {
        "cluster": [{"nodes": listed}],
        "config": [setup.settings],
        "workload": [application(job, setup) for job in jobs],
    }
    for flag, documents in files.items():
        (folder / f"{flag}.yaml").write_text(yaml.dump_all(documents, Dumper=yaml.CSafeDumper))
    return [f"--{flag}={folder / flag}.yaml" for flag in files]


def simulate(jobs, flags):
    """The start of each job's attempt that finished, the GPU time lost, and the CPU-seconds."""
    process = subprocess.Popen([OFFERKIT, "simulate", "--json", *flags], stdout=subprocess.PIPE)
    output, (_, _, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    placements = json.loads(output)["placements"]
    finished = {p["application"]: p["start"] for p in placements if p["state"] == "finished"}
    lost = sum(
        (p["end"] - p["start"]) * len(p["gpus"]) for p in placements if p["state"] != "finished"
    )
    return (
        {job: finished[f"job-{job.number}"] for job in jobs},
        lost / sum(job.duration * job.gpus for job in jobs),
        usage.ru_utime + usage.ru_stime,
    )


@cache
def baseline(path, policy, nodes, rack):
    return waits(schedule(read_jobs(path), policy, nodes, rack))


def show(name, figures):
    print(f"  {name:12}" + "  ".join(f"{key} {hours:6.2f}" for key, hours in figures.items()))


def compare(path, nodes, setup, folder):
    """Prints one run beside its baselines, and returns whether it met every target."""
    jobs, rack = read_jobs(path), RACK if setup.racks else None
    starts, lost, seconds = simulate(jobs, write_files(folder, jobs, nodes, setup))
    policies = dict.fromkeys(policy for _, _, listed in setup.targets for policy in listed)
    peers, own = {policy: baseline(path, policy, nodes, rack) for policy in policies}, waits(starts)
    for name, figures in (peers | {"offerkit": own}).items():
        show(name, figures)
    checks = [
        (f"{key} / {' or '.join(listed)}", own[key] / min(peers[p][key] for p in listed), most)
        for key, most, listed in setup.targets
    ]
    checks.append(("GPU time lost", lost, MOST_LOST))
    for name, value, most in checks:
        print(f"    {name}: {value:.3f}, {'within' if value <= most else 'MISSES'} {most}")
    print(f"    CPU-seconds: {seconds:.0f}")
    return all(value <= most for _, value, most in checks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder with the trace's files")
    parser.add_argument("--setup", action="append", choices=SETUPS)
    parser.add_argument("--trace", action="append", choices=NODES)
    given, met = parser.parse_args(), True
    for name in given.setup or SETUPS:
        setup = SETUPS[name]
        for trace in (each for each in setup.traces if each in (given.trace or NODES)):
            nodes = (NODES_IN_RACKS if setup.racks else NODES)[trace]
            print(f"{name}, cluster {trace} on {nodes} nodes", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                met &= compare(job_list(given.folder, trace), nodes, setup, Path(folder))
    raise SystemExit(not met)


if __name__ == "__main__":
    main()
