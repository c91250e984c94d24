"""Preferred pod affinity and `ScheduleAnyway` choose among the nodes that fit, and do no more."""

import math
import random
from collections import Counter

import pytest

from offerkit import simulate
from offerkit.files.snapshots import snapshot_files
from offerkit.files.workloads import read_workload
from offerkit.model.errors import InputError
from offerkit.model.events import OccupantChanged, OccupantRemoved
from offerkit.model.neighbours import Identity, PodPreference, Presence
from tests.support.pods import near, pod, spread
from tests.support.world import World, app, group, nodes

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
WEB = {"app": "web"}


def term(key, weight=100, **labels):
    selected = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
    return {"weight": weight, "podAffinityTerm": selected}


def prefers(near=(), far=()):
    kinds = {"podAffinity": near, "podAntiAffinity": far}
    return {"affinity": {kind: {PREFERRED: list(terms)} for kind, terms in kinds.items()}}


def evenly(key, skew=1):
    entry = {"topologyKey": key, "maxSkew": skew, "labelSelector": {"matchLabels": WEB}}
    return {"topology_spread_constraints": [entry | {"whenUnsatisfiable": "ScheduleAnyway"}]}


APART = prefers(far=[term("host", **WEB)])


def hosts(*names, cpu=8, **fields):
    """Each is in the zone of its first letter."""
    return [nodes(n, cpu=cpu, labels={"host": n, "zone": n[0]}, **fields)[0] for n in names]


def zones(world, name):
    return Counter(node[0] for node in world.where(name))


@pytest.fixture(params=["binpack", "spread", "usable-gpu"])
def policy(request):
    return {"scoring": {"policy": request.param}}


@pytest.fixture(params=[False, True], ids=["standing", "exclusive"])
def world(request, policy):
    """Left to itself, every policy would put four executors on the smallest or the largest."""
    listed = [*hosts("a1", cpu=8, gpu=8), *hosts("a2", "a3", cpu=16, gpu=8)]
    return World(listed, hosts("b1", cpu=64, gpu=8), exclusive=request.param, **policy)


@pytest.mark.parametrize("least", [0, 6], ids=["one by one", "gang"])
def test_replicas_that_prefer_to_be_apart_share_a_node_only_once_each_has_one(world, least):
    world.submit(app("web", labels=WEB, cpu=1, gpu=1, count=6, min=least, **APART))
    world.wait(2)
    assert sorted(Counter(world.where("web")).values()) == [1, 1, 2, 2]


@pytest.mark.parametrize("least", [0, 8], ids=["one by one", "gang"])
def test_a_soft_spread_evens_the_zones_out(world, least):
    world.submit(app("web", labels=WEB, cpu=1, count=8, min=least, **evenly("zone")))
    world.wait(2)
    assert zones(world, "web") == {"a": 4, "b": 4}


@pytest.mark.parametrize("gang", [{}, {"gang": "g", "gang_min": 4}], ids=["alone", "gang"])
def test_other_peoples_pods_see_those_placed_before_them(world, gang):
    apart = (PodPreference(-1, near("host", **WEB)),)
    pods = [pod(f"p{n}", "web", labels=WEB, pod_preferences=apart, **gang) for n in range(4)]
    world.cluster.create(*pods)
    world.wait(2)
    assert world.where("web") == ["a1", "a2", "a3", "b1"]


def test_work_goes_near_what_it_prefers_until_that_is_full(world):
    world.fill("a2", "db", cpu=13, labels={"app": "db"})
    liking = prefers(near=[term("host", app="db"), term("zone", 1, app="db")])
    world.submit(app("web", cpu=1, count=27, **liking))
    world.wait(10)
    assert Counter(world.where("web")) == {"a2": 3, "a1": 8, "a3": 16}


def test_the_terms_of_what_runs_count_for_a_newcomer_without_any(world):
    def occupant(key, node, weight, namespace="default"):
        own = (PodPreference(weight, near("host", **WEB)),)
        return OccupantChanged(key, node, Presence(Identity(namespace), pod_preferences=own))

    world.cluster.report(
        occupant("x", "a2", 20),
        occupant("y", "a3", 30),
        occupant("z", "a3", -15),
        occupant("of another namespace", "a1", 100, "other"),
    )
    world.wait(2)
    world.submit(app("first", labels=WEB, cpu=1))
    world.wait(2)
    world.cluster.report(OccupantRemoved("z"))
    world.wait(2)
    world.submit(app("second", labels=WEB, cpu=1))
    world.wait(2)
    assert (world.where("first"), world.where("second")) == (["a2"], ["a3"])


def test_the_terms_of_an_executor_count_for_later_work_and_for_its_own_gang(world):
    calling = prefers(near=[term("host", **WEB)])
    world.submit(app("db", cpu=1, node_selector={"host": "a3"}, **calling))
    world.wait(2)
    world.submit(app("web", labels=WEB, cpu=1))
    world.wait(2)
    shy = group(
        "shy", cpu=2, min=1, node_selector={"host": "a1"}, **prefers(far=[term("zone", k="v")])
    )
    world.submit(app("pair", shy, group("plain", cpu=1, min=1), labels={"k": "v"}))
    world.wait(2)
    assert (world.where("web"), world.where("pair")) == (["a3"], ["a1", "b1"])


def test_a_term_that_many_nodes_hold_is_followed_as_they_change():
    names = [f"n{n:02}" for n in range(20)]
    world = World(hosts(*names))
    shy = Presence(Identity(), pod_preferences=(PodPreference(-1, near("host", **WEB)),))
    world.cluster.report(*(OccupantChanged(name, name, shy) for name in names[:-1]))
    world.wait(0)
    world.submit(app("first", labels=WEB, cpu=1))
    world.cluster.report(OccupantRemoved("n07"), OccupantChanged("n19", "n19", shy))
    world.wait(0)
    world.submit(app("second", labels=WEB, cpu=1))
    assert (world.where("first"), world.where("second")) == (["n19"], ["n07"])


def test_the_members_of_a_gang_are_told_apart_by_their_labels():
    world = World(hosts("a1", "a2", "a3"))
    rule = {"soft_spread": (spread("host", **WEB),), "gang": "g", "gang_min": 4}
    labels = [{}, WEB, WEB, WEB]
    world.cluster.create(*(pod(f"p{n}", "g", labels=own, **rule) for n, own in enumerate(labels)))
    world.wait(0)
    assert sorted(world.cluster.node_of(f"p{n}") for n in (1, 2, 3)) == ["a1", "a2", "a3"]


@pytest.mark.parametrize("rule", [APART, evenly("host")], ids=["anti-affinity", "spread"])
def test_one_crowded_node_does_not_let_packing_win_among_the_rest(rule):
    world = World(hosts("a1", cpu=50), hosts("a2", "a3", "a4"))
    world.fill("a1", "old", cpu=1, count=40, labels=WEB)
    world.submit(app("web", labels=WEB, cpu=1, count=6, **rule))
    assert Counter(world.where("web")) == {"a2": 2, "a3": 2, "a4": 2}


def test_within_the_skew_the_policy_chooses_and_a_node_without_the_key_comes_last():
    world = World(hosts("a1", "b1", cpu=4), nodes("bare", cpu=1))
    world.submit(app("web", labels=WEB, cpu=1, count=9, **evenly("zone", 3)))
    order = [attempt.node for attempt in world.attempts("web")]
    assert order == ["a1"] * 3 + ["b1", "a1"] + ["b1"] * 3 + ["bare"]


def test_soft_rules_hold_within_a_preferred_domain():
    world = World(hosts("a1", "a2", "b1", "b2"))
    world.submit(app("web", labels=WEB, cpu=1, count=4, topology={"preferred": "zone"}, **APART))
    assert world.where("web") == ["a1", "a1", "a2", "a2"]


@pytest.mark.parametrize("seed", [0, 1, 11])
def test_a_gang_that_fits_tightly_starts_whatever_it_prefers(seed):
    """A search that kept the members apart would give up on each of these."""
    dice = random.Random(seed)
    counts = {cpu: dice.randint(2, 5) for cpu in range(4, 20)}
    fewest = math.ceil(sum(cpu * n for cpu, n in counts.items()) / 48)
    world = World(hosts(*(f"n{n}" for n in range(fewest)), cpu=48))
    groups = (group(f"g{cpu}", cpu=cpu, count=n, min=n, **APART) for cpu, n in counts.items())
    world.submit(app("web", *groups, labels=WEB))
    assert world.starts("web") == [0] * sum(counts.values())


@pytest.mark.parametrize(
    ("policies", "zone"),
    [
        ({}, "a"),
        ({"nodeAffinityPolicy": "Ignore"}, "b"),
        ({"nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor"}, "a"),
    ],
)
def test_a_soft_spread_counts_on_the_nodes_that_its_policies_say(policies, zone):
    closed = nodes("a2", cpu=8, labels={"zone": "a"}, taints=[{"key": "t", "effect": "NoSchedule"}])
    world = World(hosts("a1", "b1"), closed)
    world.fill("a2", cpu=1, count=2, labels=WEB)
    world.fill("b1", cpu=1, labels=WEB)
    rule = evenly("zone")
    rule["topology_spread_constraints"][0] |= policies
    term = {"matchExpressions": [{"key": "host", "operator": "Exists"}]}
    rule["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    world.submit(app("web", labels=WEB, cpu=1, **rule))
    assert zones(world, "web") == {zone: 1}


def test_terms_beyond_the_limits_are_left_out_and_an_application_has_a_total():
    many = prefers(far=[term("host", n=str(n)) for n in range(300)])
    assert len(app("a", cpu=1, **many).groups[0].shape.rules.pod_preferences) == 256
    with pytest.raises(InputError, match="4,352 preferred pod affinity terms"):
        app("a", *(group(f"g{n}", cpu=1, **many) for n in range(17)))


def test_a_snapshot_keeps_soft_rules(tmp_path):
    world = World(hosts("a1"))
    rules = prefers([term("zone", 7, app="db")], [term("host", **WEB)]) | evenly("zone", 4)
    web = app("web", labels=WEB, cpu=8, count=3, **rules)
    world.submit(web)
    state = world.state()
    state.nodes += hosts("a2", "a3", cpu=16)
    for name, text in snapshot_files(state, world.settings).items():
        (tmp_path / name).write_text(text)
    [read] = read_workload(tmp_path / "workload.yaml")
    assert read.groups[0].shape == web.groups[0].shape
    files = (tmp_path / "cluster.yaml", tmp_path / "workload.yaml")
    result = simulate(*files, state=tmp_path / "state.json")
    assert sorted(each["node"] for each in result["placements"]) == ["a1", "a2", "a3"]
