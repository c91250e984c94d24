"""Preferred pod affinity and `ScheduleAnyway`, beside the real kube-scheduler."""

import json

import pytest

from offerkit.core.scheduler import Core
from offerkit.model.events import OccupantChanged, WorkloadSeen
from offerkit.model.settings import Settings
from offerkit_kubernetes.pods import read_pod
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.view import View
from tests.kubernetes.dice import NAMESPACES, NODES, PREFERRED, Dice
from tests.kubernetes.kube_scheduler import running
from tests.kubernetes.report import report
from tests.kubernetes.support import bound
from tests.labs.kubernetes.lab import REAL_NODE, node, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

HOST = "kubernetes.io/hostname"


def ranks(events, capabilities, placed):
    """The nodes that fit a pod, and the best of them, had only the pods before it been there."""
    view = View(settings := KubernetesSettings())
    view.around.apply_namespaces(
        {n: (("kubernetes.io/metadata.name", n),) for n in NAMESPACES}, True
    )
    *before, last = placed
    last = last | {"spec": last["spec"] | {"nodeName": "", "schedulerName": "offerkit"}}
    view.apply_pods({p["metadata"]["uid"]: read_pod(p, settings) for p in (*before, last)}, True)
    pods = [e for e in view.take_events() if isinstance(e, OccupantChanged | WorkloadSeen)]
    core = Core(Settings(), capabilities, paused=True)
    core.step([*events, *pods], 0)
    inside = core._engine.wiring
    [ask] = inside.pending.asks()
    rows = inside.filters.passing(ask).nonzero()[0]
    names = [inside.cluster.table.columns.rows[row].name for row in rows]
    costs = inside.scorer.neighbours.penalty(ask, rows)
    return names, [name for name, cost in zip(names, costs, strict=True) if not cost]


@pytest.mark.parametrize(
    ("plugin", "rules"),
    [("InterPodAffinity", Dice.pod_preferences), ("PodTopologySpread", Dice.soft_spread)],
)
def test_kube_scheduler_takes_one_of_the_nodes_that_offerkit_ranks_first(kube, plugin, rules):
    dice = Dice(1)
    nodes = [dice.node(name) for name in NODES]
    for each in nodes:
        each["status"]["capacity"]["pods"] = "110"
    kube.create("nodes", *nodes)
    events, capabilities = report(kube)
    only = {"score": {"disabled": [{"name": "*"}], "enabled": [{"name": plugin}]}}
    placed, narrowed = [], 0
    with running(kube.lab, profiles=[{"schedulerName": "theirs", "plugins": only}]):
        for n in range(60):
            namespace = dice.choices(NAMESPACES, [4, 1])[0]
            labels = {"app": dice.choice("pqrs"), "tier": dice.choice("12")}
            made = pod(f"p{n}", None, scheduler="theirs", labels=labels, **rules(dice))
            kube.create("pods", made, namespace=namespace)

            def on_a_node(name=f"p{n}", namespace=namespace):
                found = kube.get("pods", name, namespace=namespace)
                return found["spec"].get("nodeName") and found

            placed.append(eventually(on_a_node))
            fitting, best = ranks(events, capabilities, placed)
            assert placed[-1]["spec"]["nodeName"] in best, json.dumps(made)
            narrowed += len(best) <= len(fitting) / 2
    assert narrowed >= 15


def sees_ready(server, count):
    """A new node is tainted at first, and a soft rule would not wait for it."""

    def ready():
        listed = server.get("/v1/nodes")["nodes"]
        return sum(each["name"] != REAL_NODE and not each["taints"] for each in listed)

    eventually(lambda: ready() == count)


def prefers(kind, **labels):
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": labels}}
    return {"affinity": {kind: {PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}}}


def test_both_schedulers_place_clear_cases_alike(kube, server):
    def place(scheduler, name, app, **spec):
        name = f"{scheduler}-{name}"
        spec["nodeSelector"] = {"for": scheduler}
        kube.create("pods", pod(name, "100m", scheduler=scheduler, labels={"app": app}, **spec))
        return bound(kube, name).removeprefix(f"{scheduler}-")

    evenly = {
        "topologyKey": "zone",
        "maxSkew": 1,
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"app": "api"}},
    }
    for who in ("theirs", "offerkit"):
        labels = {name: {"for": who, "zone": name[0]} for name in ("a1", "a2", "a3", "b1")}
        kube.create("nodes", *(node(f"{who}-{name}", labels=own) for name, own in labels.items()))
    sees_ready(server, 8)
    with running(kube.lab, profiles=[{"schedulerName": "theirs"}]):
        for who in ("theirs", "offerkit"):
            apart = prefers("podAntiAffinity", app="web")
            webs = [place(who, f"web{n}", "web", **apart) for n in range(4)]
            assert sorted(webs) == ["a1", "a2", "a3", "b1"], who
            spread = {"topologySpreadConstraints": [evenly]}
            zones = [place(who, f"api{n}", "api", **spread)[0] for n in range(4)]
            assert sorted(zones) == ["a", "a", "b", "b"], who
            # Only the pod that runs has the term.
            calling = prefers("podAffinity", app="cache")
            kube.create("pods", pod(f"{who}-db", None, 0, "x", nodeName=f"{who}-a3", **calling))
            assert place(who, "cache", "cache") == "a3", who


def test_a_templates_soft_rules_are_scored_and_reach_its_pods(kube, server):
    kube.create("nodes", *(node(f"n{n}") for n in range(4)))
    sees_ready(server, 4)
    spec = prefers("podAntiAffinity", app="web")
    fields = {"cpu": 1, "count": 4, "labels": {"app": "web"}}
    fields["kubernetes"] = {"pod_template": {"spec": spec}}
    server.submit("web", **fields)
    eventually(lambda: sorted(kube.placements().values()) == ["n0", "n1", "n2", "n3"])
    assert all(made["spec"]["affinity"] == spec["affinity"] for made in kube.list("pods"))
    assert server.post("web", **fields).status_code == 200
