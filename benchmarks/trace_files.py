"""Checks that a folder has the published traces. The other benchmarks find them through this."""

import argparse
import csv
from pathlib import Path

LISTS = ("default", "gpushare100", "cpu250", "multigpu50", "gpuspec33")
CLUSTERS = ("02", "04", "06")

CONTENDED_NODES, CONTENDED_MODEL = 6, "G3"  # The only model whose nodes fit every pod.
SPEED_UP, LONGEST = 20, 3600
SIZES = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")


def published(folder, name):
    """The file of that name in the folder, or else below it."""
    if path := next(folder.rglob(name), None):
        return path
    raise SystemExit(f"{folder} has no {name}; docs/performance.md says where it is published")


def node_list(folder):
    return published(folder, "openb_node_list_gpu_node.csv")


def pod_list(folder, name):
    return published(folder, f"openb_pod_list_{name}.csv")


def job_list(folder, cluster):
    return published(folder, f"cluster{cluster}.csv")


def write_contended(folder, into):
    """Squeezes the default list onto a few nodes, and returns the files of nodes and of pods."""
    try:
        nodes = [row for row in read(node_list(folder)) if row["model"] == CONTENDED_MODEL]
        pods = [squeezed(pod) for pod in read(pod_list(folder, "default"))]
    except (KeyError, TypeError, ValueError) as error:
        raise SystemExit(f"a list in {folder} is not as it was published: {error!r}") from None
    return write(into / "nodes.csv", nodes[:CONTENDED_NODES]), write(into / "pods.csv", pods)


def squeezed(pod):
    created, deleted = int(pod["creation_time"]), int(pod["deletion_time"])
    arrival, duration = created // SPEED_UP, min(max(deleted - created, 1), LONGEST)
    times = {"creation_time": arrival, "deletion_time": arrival + duration}
    return {key: pod[key] for key in SIZES} | times


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    node_list(folder)
    for name in LISTS:
        pod_list(folder, name)
    for cluster in CLUSTERS:
        job_list(folder, cluster)


if __name__ == "__main__":
    main()
