import pytest

from offerkit.model.neighbours import HostPort
from offerkit_kubernetes.requests import effective_requests, host_ports, to_amounts
from tests.labs.kubernetes.lab import container


def sidecar(cpu, **fields):
    return container(cpu, restartPolicy="Always", **fields)


def resizing(allocated, in_force, reason=None):
    status = {
        "name": "main",
        "allocatedResources": {"cpu": allocated},
        "resources": {"requests": {"cpu": in_force}},
    }
    return {
        "containerStatuses": [status],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }


def resizing_whole(allocated, in_force, reason=None):
    return {
        "allocatedResources": {"cpu": allocated},
        "resources": {"requests": {"cpu": in_force}},
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }


def whole(cpu):
    return {"containers": [container()], "resources": {"requests": {"cpu": cpu}}}


CASES = {
    "sums are rounded once": ({"containers": [container("0.0004"), container("0.0004")]}, None, 1),
    "a limit is the request": ({"containers": [container(limits={"cpu": "2"})]}, None, 2000),
    "a request of 0 stays": ({"containers": [container("0", limits={"cpu": "2"})]}, None, 0),
    "init peak": (
        {"initContainers": [sidecar(1), container(3), sidecar(2)], "containers": [container(0.5)]},
        None,
        4000,
    ),
    "sidecars stay": (
        {"initContainers": [container(3), sidecar(2)], "containers": [container(2)]},
        None,
        4000,
    ),
    "overhead": ({"containers": [container(1)], "overhead": {"cpu": "250m"}}, None, 1250),
    "pod level": (
        {"containers": [container(1)], "resources": {"requests": {"cpu": "3"}}},
        None,
        3000,
    ),
    "pod limit over requests": (
        {"containers": [container(1)], "resources": {"limits": {"cpu": "3"}}},
        None,
        1000,
    ),
    "pod limit alone": (
        {"containers": [container()], "resources": {"limits": {"cpu": "3"}}},
        None,
        3000,
    ),
    "shrinking": ({"containers": [container(1)]}, resizing("1", "2"), 2000),
    "growing": ({"containers": [container(4)]}, resizing("2", "2", "Deferred"), 4000),
    "infeasible": ({"containers": [container(64)]}, resizing("2", "2", "Infeasible"), 2000),
    "pod level, still allocated": (whole("1"), resizing_whole("8", "2"), 8000),
    "pod level, still in force": (whole("1"), resizing_whole("1", "8"), 8000),
    "pod level, growing": (whole("4"), resizing_whole("2", "2", "Deferred"), 4000),
    "pod level, infeasible": (whole("64"), resizing_whole("2", "2", "Infeasible"), 2000),
    "pod level, nothing in force": (whole("1"), {"allocatedResources": {"cpu": "8"}}, 1000),
    "the pod's status goes before its containers'": (
        {"containers": [container(1)]},
        resizing("2", "2") | resizing_whole("3", "1"),
        3000,
    ),
}


@pytest.mark.parametrize(("spec", "status", "cpu"), CASES.values(), ids=CASES)
def test_effective_requests(spec, status, cpu):
    amounts, _ = to_amounts(effective_requests({"spec": spec, "status": status}))
    assert amounts.get("cpu", 0) == cpu


def test_host_ports_count_sidecars_and_not_plain_init_containers():
    spec = {
        "hostNetwork": True,
        "initContainers": [
            container(ports=[{"containerPort": 1}]),
            sidecar(1, ports=[{"containerPort": 2}]),
        ],
        "containers": [
            container(ports=[{"containerPort": 3, "protocol": "UDP", "hostIP": "10.0.0.1"}])
        ],
    }
    assert host_ports(spec) == (HostPort(2), HostPort(3, "UDP", "10.0.0.1"))
