"""What a submission's dry run refuses, and what it learns."""

import json

import pytest

from offerkit.backend import Bounds
from offerkit.model.errors import OperationError
from offerkit.model.selectors import Requirement
from offerkit_kubernetes.admission import Admission
from offerkit_kubernetes.api import Api
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shared import Shared
from tests.kubernetes.dice import PREFERRED, REQUIRED
from tests.kubernetes.test_soft_rules import sees_ready
from tests.labs.common import free_ports
from tests.labs.kubernetes.lab import node
from tests.support.waiting import eventually
from tests.support.world import app, app_document, group

pytestmark = pytest.mark.kubernetes

HOST = "kubernetes.io/hostname"


def template(**spec):
    return {"kubernetes": {"pod_template": {"spec": spec}}}


def apart(**keys):
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"kind": "job"}}, **keys}
    return template(affinity={"podAntiAffinity": {REQUIRED: [term]}})


def nodes_of(kube, name, count):
    def look():
        found = sorted(v for k, v in kube.placements().items() if k.startswith(f"{name}-"))
        return len(found) == count and found

    return eventually(look)


def have_nodes(kube, server, *names):
    kube.create("nodes", *(node(name, cpu=16) for name in names))
    sees_ready(server, len(names))


@pytest.fixture
def classes(kube):
    values = {"spare": -10, "urgent": 1000}
    kube.create(
        "priorityclasses", *({"metadata": {"name": k}, "value": v} for k, v in values.items())
    )
    yield
    for name in values:
        kube.delete("priorityclasses", name)


@pytest.fixture
def team(kube, scheduler, tmp_path):
    """A server, and how a user who is no admin submits to it."""
    (tmp_path / "token").write_text("the-token-of-the-team")
    user = {"name": "team", "token_file": str(tmp_path / "token"), "queues": ["default"]}
    queues = [{"name": "default", "max_priority": 100}]
    server = scheduler(kube, server={"users": [user]}, queues=queues).start()
    client = server.client("the-token-of-the-team")

    def post(name, **fields):
        return client.post("/v1/applications", json=app_document(name, cpu=1, **fields))

    return server, post


def test_label_keys_take_the_applications_labels(kube, server):
    have_nodes(kube, server, "m", "n")
    for tenant, where in (("red", "m"), ("blue", "n")):
        labels = {"kind": "job", "tenant": tenant}
        server.submit(tenant, cpu=1, count=2, labels=labels, **apart(mismatchLabelKeys=["tenant"]))
        assert nodes_of(kube, tenant, 2) == [where, where]
    [term] = kube.list("pods")[0]["spec"]["affinity"]["podAntiAffinity"][REQUIRED]
    others = {"key": "tenant", "operator": "NotIn", "values": ["blue"]}
    assert term["labelSelector"]["matchExpressions"] == [others]

    evenly = {"topologyKey": HOST, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    evenly |= {"labelSelector": {"matchLabels": {"app": "web"}}, "matchLabelKeys": ["version"]}
    old = {"app": "web", "version": "1"}
    server.submit("old", cpu=1, count=2, labels=old, node_selector={HOST: "m"})
    nodes_of(kube, "old", 2)
    spec = template(topologySpreadConstraints=[evenly], nodeSelector={"kubernetes.io/os": "x"})
    for name in "mn":
        kube.patch("nodes", name, {"metadata": {"labels": {"kubernetes.io/os": "x"}}})
    eventually(lambda: "kubernetes.io/os" in server.get("/v1/nodes/n")["labels"])
    server.submit("new", cpu=1, count=2, labels=old | {"version": "2"}, **spec)
    assert nodes_of(kube, "new", 2) == ["m", "n"]


def test_label_keys_may_name_the_run_and_not_the_executor(kube, server):
    have_nodes(kube, server, "m", "n")
    labels = {"kind": "job", "id": "of-{{APP_ID}}", "rank": "{{EXECUTOR_ID}}"}
    for name, key in (("a", "id"), ("b", "offerkit/run")):
        server.submit(name, cpu=1, count=2, labels=labels, **apart(matchLabelKeys=[key]))
        assert nodes_of(kube, name, 2) == ["m", "n"]
    for key in ("rank", "offerkit/index"):
        refusal = server.post("c", cpu=1, labels=labels, **apart(matchLabelKeys=[key]))
        assert refusal.status_code == 422
        assert f"'{key}' differs between executors" in refusal.json()["message"]
    term = {"topologyKey": HOST, "labelSelector": {}}
    soft = [
        {"weight": 1, "podAffinityTerm": term | {"matchLabelKeys": [k]}} for k in ("rank", "id")
    ]
    fields = {"cpu": 1, "labels": labels, **template(affinity={"podAffinity": {PREFERRED: soft}})}
    assert [server.post("c", **fields).status_code for _ in range(2)] == [201, 200]


def test_the_dry_run_is_of_the_real_pod(kube, server):
    strict = {"name": "baseline", "labels": {"pod-security.kubernetes.io/enforce": "baseline"}}
    if not kube.get("namespaces", "baseline"):
        kube.create("namespaces", {"metadata": strict})
        binding = ("rolebinding", "launcher", "--clusterrole", "offerkit-launcher")
        kube.lab.kubectl("-nbaseline", "create", *binding, "--serviceaccount", "offerkit:offerkit")
    there = {"cpu": 1, "kubernetes": {"pod_template": {"metadata": {"namespace": "baseline"}}}}
    eventually(lambda: server.post("plain", count=0, **there).status_code == 201)
    # The id of `a` has 12 characters, and a label's value at most 63.
    for fields, message in [
        ({"ports": {"ui": 0}, **there}, "hostPort"),
        ({"ports": {"ui": 8080}, **there}, "hostPort"),
        ({"cpu": 1, "labels": {"k": "x" * 52 + "{{APP_ID}}"}}, "63"),
        ({"cpu": 1, "count": 11, "labels": {"k": "x" * 62 + "{{EXECUTOR_ID}}"}}, "63"),
    ]:
        refusal = server.post("a", **fields)
        assert (refusal.status_code, message in refusal.json()["message"]) == (422, True), fields

    have_nodes(kube, server, "n")
    longest = {"k": "x" * 51 + "{{APP_ID}}"}
    server.submit("a", cpu=1, count=3, ports={"ui": 0, "rpc": 0}, labels=longest)
    assert nodes_of(kube, "a", 3) == ["n"] * 3  # The trial's ports are not the group's.


def test_a_priority_class_counts_where_the_application_names_none_or_a_lower(classes, server):
    spare, urgent = (template(priorityClassName=name) for name in ("spare", "urgent"))
    for number, (named, blocks, expected) in enumerate(
        [
            (0, [spare], -10),
            (0, [spare, {}], 0),
            (5, [spare], 5),
            (-20, [spare], -10),
            (-20, [{}], -20),
            (5, [spare, urgent], 1000),
        ]
    ):
        groups = (group(f"g{n}", cpu=1, **block) for n, block in enumerate(blocks))
        assert server.submit(f"a{number}", *groups, priority=named)["priority"] == expected


def test_a_user_gets_no_priority_beyond_the_queues(kube, classes, team):
    _, post = team
    for name in ("system-node-critical", "system-cluster-critical"):
        refusal = post("a", **template(priorityClassName=name))
        assert (refusal.status_code, name in refusal.json()["message"]) == (403, True)
    assert "at most 100" in post("a", **template(priorityClassName="urgent")).json()["message"]
    # A full quota keeps the dry run from showing the priority.
    kube.create("resourcequotas", {"metadata": {"name": "q"}, "spec": {"hard": {"pods": "0"}}})
    full = {"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}}
    kube.patch("resourcequotas", "q/status", full)
    assert "at most 100" in post("a", **template(priorityClassName="urgent")).json()["message"]
    assert post("a", **template(priorityClassName="spare")).json()["priority"] == -10


def test_only_an_admin_tolerates_what_closes_a_node(team):
    server, post = team

    def exists(key="", effect=""):
        return [{"key": key, "operator": "Exists", "effect": effect}]

    for tolerations in (
        exists(),
        exists(effect="NoSchedule"),
        exists(effect="NoExecute"),
        exists("node.kubernetes.io/unschedulable", "NoSchedule"),
        exists("node.kubernetes.io/not-ready"),
        exists("node.kubernetes.io/unreachable", "NoSchedule"),
        exists("node.kubernetes.io/out-of-service", "NoExecute"),
        exists("CriticalAddonsOnly"),
        [{"key": "node-role.kubernetes.io/control-plane"}],
    ):
        for fields in ({"tolerations": tolerations}, template(tolerations=tolerations)):
            refusal = post("a", **fields)
            assert refusal.status_code == 403, fields
            assert "only an admin may tolerate" in refusal.json()["message"]
    ordinary = [
        *exists("nvidia.com/gpu"),
        *exists("node.kubernetes.io/not-ready", "NoExecute"),
        *exists("node.kubernetes.io/unreachable", "NoExecute"),
        *exists(effect="PreferNoSchedule"),
    ]
    assert post("a", tolerations=ordinary, **template(tolerations=ordinary)).status_code == 201
    server.submit("b", cpu=1, tolerations=exists())


def test_without_an_api_server_keys_are_merged_and_a_users_priority_class_is_not_taken(tmp_path):
    cluster = {"name": "c", "cluster": {"server": f"http://127.0.0.1:{free_ports(1)}"}}
    context = {"name": "c", "context": {"cluster": "c"}}
    config = {"current-context": "c", "clusters": [cluster], "contexts": [context], "users": []}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    settings = KubernetesSettings(kubeconfig=str(tmp_path / "kubeconfig"))
    admission = Admission(
        Api(settings), Shared(lambda events: None, settings), settings, "instance"
    )

    tenant = app("a", cpu=1, labels={"tenant": "red"}, **apart(mismatchLabelKeys=["tenant"]))
    [term] = admission.prepare(tenant, Bounds()).groups[0].shape.rules.anti_affinity
    others = (Requirement("kind", "In", ("job",)), Requirement("tenant", "NotIn", ("red",)))
    assert term.selector.labels == others

    urgent = app("a", cpu=1, **template(priorityClassName="urgent"))
    assert admission.prepare(urgent, Bounds()).priority == 0
    with pytest.raises(OperationError, match="'urgent' cannot be checked now"):
        admission.prepare(urgent, Bounds(admin=False))
