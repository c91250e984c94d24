"""offerkit and the real kube-scheduler must agree on which claims can be met, and by what.

Each gets the same pods in turn, and its allocations are read from the API. A referee checks both:
offerkit may have no fault, and kube-scheduler only those that `defect` traces to its source.
`DRA_SEEDS=10-19` runs other seeds.
"""

import json
import os
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import asdict

import pytest

from tests.kubernetes.device_dice import DeviceDice, classes
from tests.kubernetes.device_referee import Referee
from tests.kubernetes.devices import allocate, allocations, claim, results_of
from tests.kubernetes.kube_scheduler import await_verdicts, running
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

CASES = 120
FIRST, _, LAST = os.environ.get("DRA_SEEDS", "1").partition("-")
# Features that show as text in a case's JSON, and those that do not.
MARKS = {
    "All": '"All"',
    "alternatives": "firstAvailable",
    "count": '"count": 2',
    "counters": "consumesCounters",
    "matchAttribute": "matchAttribute",
    "old generation": '"generation": 1',
    "taints": '"taints"',
    "tolerations": "tolerations",
}
SHARE_MARKS = {
    "capacity request": '"capacity": {"requests"',
    "distinctAttribute": "distinctAttribute",
    "shareable": "allowMultipleAllocations",
    "share taken": "consumedCapacity",
    "valid range": "validRange",
    "valid values": "validValues",
}
COUNTED = {
    *("selectors", "several requests", "several claims", "several pools", "incomplete pool"),
    *("rules", "taken", "extended resource"),
}


def publish(kube, cases):
    kube.create("deviceclasses", *classes())
    kube.create("nodes", *(case.node for case in cases))
    for kind, part in (
        ("resourceslices", "slices"),
        ("devicetaintrules", "rules"),
        ("resourceclaims", "claims"),
    ):
        kube.create(kind, *(each for case in cases for each in getattr(case, part)))
    for case in (case for case in cases if case.taken):
        kube.create("resourceclaims", claim(case.name), namespace="kube-public")
        allocate(kube, case.name, case.name, *case.taken, namespace="kube-public")


def outcomes(kube, cases, scheduler):
    """The allocated claims of each pod that is bound, and the message of each that is not."""
    kube.create("pods", *(case.pod() for case in cases))
    with scheduler:
        await_verdicts(kube)
    found = {}
    for pod in kube.list("pods"):
        waits = "nodeName" not in pod["spec"]
        found[pod["metadata"]["name"]] = pod["status"]["conditions"][0]["message"] if waits else []
    for each in kube.list("resourceclaims"):
        for user in each.get("status", {}).get("reservedFor", ()):
            found[user["name"]].append(each)
    kube.delete("pods")
    eventually(lambda: not allocations(kube))
    return found


@contextmanager
def serving(server):
    yield server.start(ready=False)
    server.stop()


def alternatives(outcome):
    if isinstance(outcome, str):
        return None
    results = (
        (each["metadata"]["name"], r["request"]) for each in outcome for r in results_of(each)
    )
    return {(claim, request) for claim, request in results if "/" in request}


def defect(case, fault, outcome):
    """What makes kube-scheduler 1.34 commit this fault in this case, if that is known."""
    has = features(case)
    by_plugin = case.limits.keys() & case.node["status"]["capacity"].keys()
    if by_plugin and case.claims and fault.endswith(("could be met", "not asked for")):
        return "a pod with claims gets devices for a device plugin's resource too"
    if fault.endswith("could be met"):
        if "filter plugin" in str(outcome) and {"All", "alternatives"} <= has:
            return "an All that fails on a constraint or an incomplete pool ends the search"
        if "counters" in has and has & {"taints", "rules", "matchAttribute", "distinctAttribute"}:
            return "a device that fails on a taint or a constraint keeps its counters"
    if fault == "equal attributes":
        return "distinctAttribute compares pointers, and not values"
    if fault == "one device twice for a request" and "shareable" in has:
        return "one request may take a shareable device twice"
    if fault in ("not all", "a device is over-committed") and {"All", "shareable"} <= has:
        return "All judges a shareable device's room before the search, and skips one with none"
    return None


def compare(case, ours, theirs):
    """Yields "met" or "unmet" if they agree, and else the reasons."""
    referee, told = Referee(case), json.dumps([asdict(case), {"ours": ours, "theirs": theirs}])
    own_faults, faults = (referee.faults(None if isinstance(o, str) else o) for o in (ours, theirs))
    assert not own_faults, told
    for fault in faults:
        known = defect(case, fault, theirs)
        assert known, (fault, told)
        yield known
    if not faults:
        assert isinstance(ours, str) == isinstance(theirs, str), told
        if alternatives(ours) != alternatives(theirs):
            assert len(referee.slots) > 1, told
            yield "each is right, after another choice of devices for an earlier request"
        else:
            yield "unmet" if isinstance(ours, str) else "met"


def features(case):
    text = json.dumps(asdict(case))
    requests = [each["spec"]["devices"]["requests"] for each in case.claims]
    pools = {each["spec"]["pool"]["name"] for each in case.slices}
    has = {name: mark in text for name, mark in (MARKS | SHARE_MARKS).items()} | {
        "selectors": '"cel"' in json.dumps(requests),
        "several requests": any(len(each) > 1 for each in requests),
        "several claims": len(requests) > 1,
        "several pools": len(pools) > 1,
        "incomplete pool": Referee(case).incomplete,
        "rules": case.rules,
        "taken": case.taken,
        "extended resource": case.limits,
    }
    return {name for name, present in has.items() if present}


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
@pytest.mark.parametrize("shares", [False, True], ids=["whole", "shares"])
def test_both_schedulers_meet_the_same_claims(kube, scheduler, shares, seed):
    dice = DeviceDice(seed, shares)
    cases = [dice.case(f"c{number}") for number in range(CASES)]
    publish(kube, cases)
    gates = f"{kube.lab.gates},DRAConsumableCapacity={str(shares).lower()}"
    theirs = outcomes(
        kube, cases, running(kube.lab, gates, profiles=[{"schedulerName": "offerkit"}])
    )
    ours = outcomes(kube, cases, serving(scheduler(kube)))

    tally, seen = Counter(), defaultdict(set)
    for case in cases:
        for verdict in set(compare(case, ours[case.name], theirs[case.name])):
            tally[verdict] += 1
            seen[verdict] |= features(case)
    print(dict(tally))
    assert min(tally["met"], tally["unmet"]) > 0.25 * CASES
    assert tally["met"] + tally["unmet"] > 0.8 * CASES
    expected = {*MARKS, *COUNTED, *(SHARE_MARKS if shares else ())}
    assert seen["met"] == seen["unmet"] == expected
    chosen = {name[-2:] for outcome in ours.values() for _, name in alternatives(outcome) or ()}
    assert chosen > {"a0"}
