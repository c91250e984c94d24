"""Small scenes with their right outcomes, simulated under both kinds of offers.

Each YAML file here has a `cluster`, `settings`, a `workload` and what to `expect`. An expectation
names applications or pods with `of`, a glob, and gives one of these:

    running: N, at: T    N of their executors run at T seconds
    evicted: N           N of their attempts were preempted

N is exact, or `[least, most]`. With `nodes`, all that are counted must be on those nodes.
"""

from fnmatch import fnmatchcase
from pathlib import Path

import pytest
import yaml

from offerkit import simulate

CASES = sorted(Path(__file__).parent.glob("*.yaml"))


def placements_of(case, offers, folder):
    files = {
        "cluster": [case["cluster"]],
        "config": [case["settings"]],
        "workload": case["workload"],
    }
    paths = {kind: folder / f"{kind}.yaml" for kind in files}
    for kind, documents in files.items():
        paths[kind].write_text(yaml.safe_dump_all(documents))
    return simulate(**paths, offers=offers)["placements"]


def counts_for(expected, placement):
    names = (placement.get(key) or "" for key in ("application", "workload"))
    if not any(fnmatchcase(name, expected["of"]) for name in names):
        return False
    if "evicted" in expected:
        return placement["state"] == "preempted"
    start, end = placement["start"], placement["end"]
    return start <= expected["at"] and (end is None or expected["at"] < end)


@pytest.mark.parametrize("offers", ["kubernetes", "mesos"])
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path, offers, tmp_path):
    case = yaml.safe_load(path.read_text())
    placements = placements_of(case, offers, tmp_path)
    for expected in case["expect"]:
        nodes = [each["node"] for each in placements if counts_for(expected, each)]
        wanted = expected["evicted" if "evicted" in expected else "running"]
        least, most = wanted if isinstance(wanted, list) else (wanted, wanted)
        assert least <= len(nodes) <= most, expected
        assert set(nodes) <= set(expected.get("nodes", nodes)), expected
