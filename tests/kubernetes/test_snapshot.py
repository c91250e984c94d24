import json

import pytest

from offerkit import simulate
from tests.labs.kubernetes.lab import container, node, pod
from tests.support.commands import offerkit

pytestmark = pytest.mark.kubernetes

EXPECTED = {"default/bound": "b", "default/fits": "a"}


@pytest.fixture
def theirs(kube):
    kube.create("nodes", node("a", gpu=2), node("b", gpu=4))
    secret = container(1, env=[{"name": "KEY", "value": "hunter2"}])
    kube.create(
        "pods",
        pod("bound", gpu=3, nodeName="b", scheduler="default-scheduler"),
        pod("fits", gpu=2, scheduler="default-scheduler"),
        pod("waits", gpu=4, scheduler="yunikorn", initContainers=[secret | {"name": "first"}]),
    )
    return kube


def nodes_of(result):
    assert [ask["application"] for ask in result["pending"]] == ["waits"]
    return {p["workload"]: p["node"] for p in result["placements"]}


def test_a_snapshot_needs_no_server_and_only_the_right_to_list(theirs, tmp_path):
    lab = theirs.lab
    lab.kubectl("create", "serviceaccount", "reader")
    lab.kubectl("create", "clusterrole", "reader", "--verb=list", "--resource=nodes,pods")
    account = "--serviceaccount=default:reader"
    lab.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", account)
    lab.write_kubeconfig(tmp_path / "k", "default", "reader")
    done = offerkit("snapshot", tmp_path / "s", "--kubeconfig", tmp_path / "k", "--json")
    assert "may not be listed: /api/v1/namespaces" in done.stderr
    assert not any("hunter2" in path.read_text() for path in (tmp_path / "s").iterdir())
    assert nodes_of(simulate(**json.loads(done.stdout))) == EXPECTED


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_kubectls_output_is_read_as_it_comes(theirs, tmp_path, form):
    for kind in ("nodes", "pods"):
        (tmp_path / kind).write_text(theirs.lab.kubectl("get", kind, "-A", "-o", form))
    assert nodes_of(simulate(tmp_path / "nodes", tmp_path / "pods")) == EXPECTED
