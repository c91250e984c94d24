"""From pods and their claims to shapes, on hand-made objects."""

from itertools import count

import pytest

from offerkit.model.events import NodeChanged, WorkloadSeen, WorkloadWithdrawn
from offerkit_kubernetes import telling
from offerkit_kubernetes.dra import cel, matching
from tests.kubernetes.devices import (
    A100,
    DRIVER,
    GPU_CLASS,
    MIG_CLASS,
    PCIE_ROOT,
    claim,
    claiming,
    device,
    device_class,
    first_available,
    gpu,
    gpu_class,
    gpu_slice,
    mig_class,
    mig_slice,
    request,
    resource_slice,
    result,
    wanted,
)
from tests.kubernetes.offline import Cluster
from tests.labs.kubernetes.lab import container, pod

HOPPER = f'device.attributes["{DRIVER}"].productName.contains("H100")'
GANG = {"offerkit/gang": "g", "offerkit/gang-min": "3"}


@pytest.fixture
def cluster():
    made = Cluster(placing=False)
    for name in "nm":
        made.add_node(name)
    made.put("deviceclasses", gpu_class(), mig_class())
    made.put("resourceslices", gpu_slice("n", 4, shareable=True), mig_slice("m"))
    return made


def ask(cluster, made, name="p", **options):
    cluster.put("resourceclaims", made)
    cluster.put("pods", claiming(name, [made["metadata"]["name"]], **options), complete=name == "p")


def rules(cluster, name="p"):
    return cluster.seen(name).workload.group.shape.rules


def cause(cluster, name="p"):
    return cluster.seen(name).workload.held or rules(cluster, name).blocked


def bounds(cluster, name="p"):
    resources = dict(cluster.seen(name).workload.group.shape.resources)
    return resources.get("gpu", 0), rules(cluster, name).claimed_gpu


def allocated(made, *devices, users=()):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}
    results = [result("n", name) for name in devices]
    allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}}
    return made | {"status": {"allocation": allocation, "reservedFor": [{"uid": u} for u in users]}}


QUARTER = {"capacity": {"memory": "20Gi"}}


@pytest.mark.parametrize(
    ("requests", "least", "most"),
    [
        ([request(count=2)], 2000, 2000),
        ([request(**QUARTER)], 250, 1000),  # The other node's GPU cannot be shared.
        ([request(count=2, **QUARTER)], 250, 500),  # Only this one has two.
        ([request("a", 2), request("b", 2, **QUARTER)], 2000, 2500),
        ([request(count="All")], 1000, 4000),
        ([request(of=MIG_CLASS)], 0, 500),  # The largest part is half of its GPU.
        ([first_available("r", a=wanted(3), b=wanted(2))], 2000, 3000),
        ([first_available("r", a=wanted(9), b=wanted(2))], 2000, 2000),
        ([first_available("r", a=wanted(2), b=wanted(of=MIG_CLASS))], 0, 2000),
        ([request(where=["false"])], 0, 0),
    ],
)
def test_the_least_and_most_gpu_of_a_claim(cluster, requests, least, most):
    ask(cluster, claim("c", *requests))
    assert (bounds(cluster), cause(cluster)) == ((least, most), None)


def test_a_waiting_pod_is_told_anew_when_its_bounds_change(cluster):
    ask(cluster, claim("c", request(**QUARTER)))
    cluster.put("resourceslices", mig_slice("m"), deleted=True)
    assert bounds(cluster) == (250, 250)
    cluster.put("resourceslices", gpu_slice("m", 1, memory="40Gi", shareable=True))
    assert bounds(cluster) == (250, 500)


def test_a_constraint_on_a_request_covers_its_alternatives(cluster):
    either = first_available("r", a=wanted(), b=wanted(2))
    constraints = [
        {"matchAttribute": PCIE_ROOT, "requests": ["r", "s"]},
        {"distinctAttribute": PCIE_ROOT, "requests": ["r/b"]},
    ]
    ask(cluster, claim("c", either, request("s"), constraints=constraints))
    found = [(each.requests, each.distinct) for each in rules(cluster).claims[0].constraints]
    assert found == [(("r/a", "r/b", "s"), False), (("r/b",), True)]


@pytest.mark.parametrize(
    ("made", "text"),
    [
        (claim("c", request(of="none")), "DeviceClass 'none', which does not exist"),
        (claim("c", first_available("r", a=wanted(), b=wanted(of="none"))), "'none'"),
        (claim("c", request("a", 30), request("b", 3)), "more than 32 devices"),
        (claim("c", request(adminAccess=True)), "adminAccess"),
        (claim("c", request(future=1)), "the field 'future'"),
        (claim("c", request(allocationMode="Some")), "the mode 'Some'"),
        (claim("c", constraints=[{"nearAttribute": "a/b"}]), "the field 'nearAttribute'"),
        (claim("c", {"name": "r"}), "cannot be read: it lacks 'exactly'"),
        (claim("c") | {"metadata": {"name": "c", "deletionTimestamp": "x"}}, "is being deleted"),
        (allocated(claim("c"), "gpu-0", users=map(str, range(256))), "has 256 consumers"),
    ],
)
def test_a_claim_that_cannot_be_met_is_named(cluster, made, text):
    ask(cluster, made)
    assert cause(cluster).startswith("its claim default/c ")
    assert text in cause(cluster)


def test_gpus_by_limit_and_by_claim_do_not_mix(cluster):
    ask(cluster, claim("c"), gpu=1)
    assert "both by limit and by claim" in cause(cluster)


def test_a_templates_claim_is_awaited_and_must_be_the_pods_own(cluster):
    made = claiming("p", templates=["t"])
    cluster.put("pods", made)
    assert cluster.seen("p") is None
    made["status"] = {"resourceClaimStatuses": [{"name": "t", "resourceClaimName": "c"}]}
    cluster.put("pods", made)
    cluster.put("resourceclaims", own := claim("c"))
    assert cluster.seen("p").workload.held == "its claim default/c was not made for it"
    own["metadata"]["ownerReferences"] = [{"kind": "Pod", "controller": True, "uid": "p"}]
    cluster.put("resourceclaims", own)
    assert (cause(cluster), rules(cluster).claims[0].name) == (None, "t")


def test_devices_that_are_left_out_are_named_where_they_matter(cluster):
    remote = resource_slice("", [device("far", {"type": "gpu", "far": True})], "far")
    remote["spec"] |= {"allNodes": True, "pool": {"name": "far", "resourceSliceCount": 1}}
    cluster.put("resourceslices", remote)
    ask(cluster, claim("a", request(where=[f'"far" in device.attributes["{DRIVER}"]'])), "only")
    ask(cluster, claim("b", request(count="All")), "all")
    ask(cluster, claim("c"), "any")
    assert "only by devices that are not on one node" in cause(cluster, "only")
    assert "cannot allocate those that are not on one node" in cause(cluster, "all")
    assert cause(cluster, "any") is None
    cluster.put("resourceslices", remote, deleted=True)
    assert (cause(cluster, "only"), cause(cluster, "all")) == (None, None)


def test_one_claim_that_is_named_twice_counts_once(cluster):
    cluster.put("resourceclaims", claim("c"))
    twice = [{"name": name, "resourceClaimName": "c"} for name in "ab"]
    cluster.put("pods", pod("p", resourceClaims=twice))
    assert ([c.name for c in rules(cluster).claims], bounds(cluster)) == (["a"], (1000, 1000))


def test_a_gang_is_charged_once_for_a_claim_that_it_shares(cluster):
    cluster.put("resourceclaims", claim("c", request(count=2)))
    pods = [claiming(name, ["c"], annotations=GANG) for name in "abc"]
    for each in (*pods, claiming("alone", ["c"])):
        cluster.put("pods", each)
    assert {(c.name, c.shared) for n in "abc" for c in rules(cluster, n).claims} == {
        ("default/c", True)
    }
    charged = [bounds(cluster, name) for name in ("a", "b", "c", "alone")]
    assert charged == [(0, 2000), (0, 0), (0, 0), (0, 2000)]
    cluster.put("pods", pods[0], deleted=True)
    assert [bounds(cluster, name) for name in "bc"] == [(0, 2000), (0, 0)]


def test_an_allocated_claim_confines_its_pods_and_is_charged_to_its_first_user(cluster):
    ask(cluster, made := allocated(claim("c"), "gpu-0", "gpu-1"))
    [[[requirement]]] = rules(cluster).node_terms
    assert (requirement.values, rules(cluster).claims, bounds(cluster)) == (("n",), (), (0, 2000))
    cluster.put("pods", claiming("first", ["c"], nodeName="n"))
    assert bounds(cluster) == (0, 0)
    assert [grant.gpu for grant in cluster.seen("first").grants] == [1000, 1000]
    cluster.put("deviceclasses", gpu_class(), deleted=True)
    cluster.put("resourceclaims", made, deleted=True)
    assert (cause(cluster, "first"), cluster.told(WorkloadWithdrawn)) == (None, [])


@pytest.mark.parametrize("name", [GPU_CLASS, "gpu"])
def test_the_implicit_resource_of_a_class_becomes_a_claim(cluster, name):
    cluster.put("deviceclasses", gpu_class(None) | {"metadata": {"name": "gpu"}})
    main = [container(1, limits={(implicit := f"deviceclass.resource.kubernetes.io/{name}"): "2"})]
    cluster.put("pods", pod("p", containers=main), pod("bound", containers=main, nodeName="n"))
    [made] = rules(cluster).claims
    [[wants]] = made.requests
    assert (made.name, wants.name, wants.count) == ("extended resources", implicit, 2)
    assert cluster.seen("p").workload.group.shape.resources == (("cpu", 1000), ("gpu", 2000))
    assert cluster.seen("bound").workload.group.shape.resources == (("cpu", 1000),)


def test_a_gpu_limit_is_unservable_only_where_gpus_are_listed_and_no_class_names_it(cluster):
    cluster.put("pods", pod("p", gpu=1))
    assert rules(cluster).unservable == ()
    cluster.put("deviceclasses", gpu_class(resource=None))
    assert rules(cluster).unservable == ("gpu",)
    cluster.put("resourceslices", complete=True)
    assert rules(cluster).unservable == ()


def test_an_error_blocks_only_those_that_reach_it_and_goes_with_its_device(cluster):
    ask(cluster, claim("a", request(where=[HOPPER])), "picky")
    ask(cluster, claim("b"), "plain")
    nameless = resource_slice("n", [device("x", {"type": "gpu"})], "x", pool={"name": "x"})
    cluster.put("resourceslices", resource_slice("n", [device("nic")], driver="net.org"))
    assert cause(cluster, "picky") is None  # The class's selectors come first.
    cluster.put("resourceslices", nameless)
    assert f"fail on the device {DRIVER}/x/x: " in cause(cluster, "picky")
    assert cause(cluster, "plain") is None
    cluster.put("resourceslices", nameless, deleted=True)
    assert cause(cluster, "picky") is None


def test_a_selection_over_its_budget_recovers_when_the_costly_device_goes(cluster, monkeypatch):
    clock, matches = [0], cel.matches

    def slow_on_old_gpus(expression, facts):
        clock[0] += 3 * (expression == HOPPER and A100 in str(facts))
        return matches(expression, facts)

    monkeypatch.setattr(cel, "matches", slow_on_old_gpus)
    monkeypatch.setattr(cel, "cpu_time", lambda: clock[0])
    ask(cluster, claim("c", request(where=[HOPPER])))
    cluster.put("resourceslices", gpu_slice("m", 1, product=A100))
    assert "take too long to evaluate" in cause(cluster)
    assert cluster.view.nodes["m"].gpu_model == A100
    cluster.put("resourceslices", gpu_slice("m", 1, memory="1Gi"))
    assert cause(cluster) is None
    selection = rules(cluster).claims[0].requests[0][0].selection
    assert selection in cluster.view.nodes["m"].devices[0].selections


def test_pods_keep_their_order_and_follow_their_nodes_while_selectors_are_judged(cluster):
    cluster.put("resourceclaims", claim("a", request(where=[HOPPER])), claim("b"))
    cluster.events.clear()
    pods = (pod("1"), claiming("2", ["a"]), pod("3"), claiming("4", ["b"]))
    cluster.put("pods", *pods, judge=False, complete=True)
    cluster.judge()
    told = cluster.told(NodeChanged | WorkloadSeen)
    order = [e.node.name if isinstance(e, NodeChanged) else e.workload.id for e in told]
    assert order == ["1", "m", "n", "2", "3", "4"]


def test_a_pod_is_not_withdrawn_while_its_changed_class_is_judged(cluster):
    ask(cluster, claim("c"))
    before = rules(cluster)
    cluster.put("deviceclasses", device_class(GPU_CLASS, HOPPER))
    assert (cluster.told(WorkloadWithdrawn), rules(cluster) != before) == ([], True)


def test_another_pod_with_a_known_selection_costs_one_event(cluster):
    cluster.put("resourceclaims", shared := claim("s", request(where=[HOPPER])))
    cluster.put("pods", claiming("a", ["s"]), claiming("b", ["s"]))
    cluster.events.clear()
    ask(cluster, shared | {"metadata": {"name": "own"}}, "c")
    cluster.put("pods", claiming("d", ["s"]))
    assert [event.workload.id for event in cluster.events] == ["c", "d"]


def test_selections_are_bounded_and_unused_ones_make_room(cluster, monkeypatch):
    monkeypatch.setattr(matching, "MOST_SELECTIONS", 3)
    for name in "ab":
        ask(cluster, claim(name, request(where=[f'device.driver != "{name}"'])), name)
    ask(cluster, claim("usual"), "usual")
    assert [bool(cause(cluster, name)) for name in ("a", "b", "usual")] == [False, True, False]
    cluster.put("pods", pod("a"), deleted=True)
    cluster.view.inventory.forget_unused(cluster.view.teller.rests_on)
    cluster.tell()
    cluster.judge()
    assert (cause(cluster, "b"), bounds(cluster, "b")) == (None, (1000, 1000))


def test_a_pod_that_needs_no_claim_takes_a_gpu_of_either_kind():
    cluster = Cluster()
    cluster.add_node("listed")
    cluster.put("deviceclasses", gpu_class())
    cluster.put("resourceslices", resource_slice("listed", [gpu(0)]))
    cluster.put("pods", pod("a", gpu=1), pod("b", gpu=1))
    cluster.add_node("plugin", gpu=1)
    assert cluster.news == {"a": "listed", "b": "plugin"}


def test_bounds_still_follow_the_devices_after_a_change_that_altered_nothing(cluster):
    ask(cluster, claim("c", request(count=2, **QUARTER)))
    cluster.put("resourceslices", gpu_slice("n", 3, shareable=True))
    assert bounds(cluster) == (250, 500)
    cluster.put("resourceslices", gpu_slice("n", 1, shareable=True))
    assert bounds(cluster) == (0, 0)


def test_at_the_start_a_pod_is_told_only_with_its_final_shape():
    cluster = Cluster(placing=False)
    cluster.view.inventory.opening = True
    cluster.add_node("n")
    cluster.put("deviceclasses", gpu_class(resource=None), judge=False)
    cluster.put("resourceslices", gpu_slice("n"), judge=False)
    cluster.put("resourceclaims", claim("c"), judge=False)
    cluster.put("pods", claiming("p", ["c"]), pod("limit", gpu=1), complete=True)
    cluster.view.inventory.open()
    cluster.tell()
    told = [event.workload.group.shape.rules for event in cluster.told(WorkloadSeen)]
    assert [(each.claimed_gpu, each.unservable) for each in told] == [(1000, ()), (0, ("gpu",))]


def test_a_slow_selection_delays_neither_another_nor_the_pods_behind_it(cluster, monkeypatch):
    ticks = count()
    monkeypatch.setattr(cel, "cpu_time", lambda: next(ticks) / 30)  # One device in each round.
    monkeypatch.setattr(telling, "_IN_LINE_SECONDS", 0)
    cluster.put("resourceclaims", *(claim(n, request(where=[f'"{n}" != ""'])) for n in "ab"))
    cluster.put("pods", claiming("a", ["a"]), claiming("b", ["b"]), pod("plain"), judge=False)
    assert [event.workload.id for event in cluster.told(WorkloadSeen)] == ["plain"]
    matcher, turns = cluster.view.inventory.matcher, []
    for _ in range(4):
        turns.append((turn := matcher.next_round()).selection)
        matcher.take(turn.selection, turn.judge())
    assert turns[0] is turns[2] is not turns[1] is turns[3]
