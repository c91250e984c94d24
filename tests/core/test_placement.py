import pytest

from tests.support.world import World, app, group, nodes


def required(*terms):
    selector = {"nodeSelectorTerms": [{"matchExpressions": list(term)} for term in terms]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": selector}}


def label(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def test_binpack_takes_the_node_left_with_least(exclusive):
    world = World(nodes("big", cpu=16, gpu=8), nodes("small", cpu=8, gpu=2), exclusive=exclusive)
    world.submit(app("a", cpu=1, gpu=1, count=3))
    assert [attempt.node for attempt in world.live("a")] == ["small", "small", "big"]


def test_spread_takes_the_node_left_with_most():
    world = World(nodes("n", count=3, cpu=8), scoring={"policy": "spread"})
    world.submit(app("a", cpu=1, count=4))
    assert [attempt.node for attempt in world.live("a")] == ["n-0", "n-1", "n-2", "n-0"]


@pytest.mark.parametrize(("weights", "node"), [({}, "a"), ({"memory": 5}, "b")])
def test_memory_counts_only_when_it_is_given_a_weight(weights, node):
    a, b = nodes("a", cpu=4, memory="64Gi"), nodes("b", cpu=8, memory="8Gi")
    world = World(a, b, scoring={"weights": weights})
    world.submit(app("x", cpu=1, memory="1Gi"))
    assert world.where("x") == [node]


def test_a_tie_goes_to_the_first_name_whatever_the_file_order():
    world = World(nodes("z", cpu=4), nodes("b", cpu=4), nodes("m", cpu=4))
    world.submit(app("x", cpu=1))
    assert world.where("x") == ["b"]


def test_fractions_of_a_cpu_add_up_exactly(exclusive):
    world = World(nodes("n", cpu=4.1), exclusive=exclusive)
    world.submit(app("a", cpu=1.1), app("b", cpu=3))
    assert world.where("b") == ["n"]


def test_a_share_takes_the_tightest_device_and_whole_gpus_take_untouched_ones():
    world = World(nodes("n", gpu=4))
    world.submit(app("a", gpu=0.5), app("b", gpu=0.7), app("c", gpu=0.3), app("d", gpu=2))
    assert [world.live(name)[0].gpus for name in "abcd"] == [(0,), (1,), (1,), (2, 3)]


def test_remainders_of_two_devices_do_not_make_one():
    world = World(nodes("n", gpu=2))
    world.submit(app("a", gpu=0.6, count=3))
    assert len(world.live("a")) == 2
    assert "too little free gpu" in world.why("a")


def test_a_burst_of_shares_never_crowds_a_device(exclusive):
    world = World(nodes("n", gpu=8), exclusive=exclusive)
    world.submit(*(app(f"a{n}", gpu=0.5) for n in range(17)))
    devices = [attempt.gpus[0] for n in range(17) for attempt in world.live(f"a{n}")]
    assert sorted(devices) == sorted([*range(8)] * 2)


def test_gpus_that_another_scheduler_uses_are_not_shared_out():
    world = World(nodes("n", gpu=3))
    world.cluster.occupy("n", "theirs", {"gpu": 1000})
    world.submit(app("a", gpu=0.6, count=2), app("b", gpu=0.7))
    assert (len(world.live("a")), world.live("b")) == (2, [])


def test_each_executor_gets_exactly_its_gpus(exclusive):
    world = World(nodes("n", cpu=16, gpu=5), exclusive=exclusive)
    world.submit(app("a", cpu=1, gpu=2, count=3))
    assert [attempt.gpus for attempt in world.live("a")] == [(0, 1), (2, 3)]


def test_any_name_is_counted():
    world = World(nodes("a", cpu=8), nodes("b", cpu=8, fpga=2))
    world.submit(app("x", cpu=1, fpga=1, count=3))
    assert world.where("x") == ["b", "b"]


def test_a_pod_limit_counts_every_executor(exclusive):
    world = World(nodes("n", cpu=8, pods=2), exclusive=exclusive)
    world.submit(app("x", cpu=1, count=3))
    assert len(world.live("x")) == 2


def test_a_fixed_port_is_given_once_a_node_and_the_rest_of_its_range_stays_usable(exclusive):
    world = World(nodes("n", count=2, cpu=8, ports="31000-31002"), exclusive=exclusive)
    world.submit(
        app("fixed", cpu=1, count=3, ports={"p": 31001}), app("any", cpu=1, count=5, ports={"p": 0})
    )
    assert world.where("fixed") == ["n-0", "n-1"]
    assert "port 31001 taken" in world.why("fixed")
    assert sorted(attempt.ports[0][1] for attempt in world.live("any")) == [31000] * 2 + [31002] * 2


def test_a_free_choice_never_takes_the_executors_own_fixed_port():
    world = World(nodes("n", cpu=8, ports="31000-31001"))
    world.submit(app("a", cpu=1, ports={"a": 0, "b": 31000}))
    assert dict(world.live("a")[0].ports) == {"a": 31001, "b": 31000}


def test_a_port_is_free_again_when_its_executor_ends(exclusive):
    world = World(nodes("n", cpu=8, ports="31000"), exclusive=exclusive)
    world.submit(app("a", cpu=1, count=2, ports={"p": 31000}, runs_for=100))
    world.settle()
    assert world.starts("a") == [0, 100]


RULES = {
    "selector": ({"node_selector": {"zone": "a"}}, "a"),
    "in": ({"affinity": required([label("zone", "In", "a", "b")])}, "ab"),
    "not in matches a missing label": ({"affinity": required([label("zone", "NotIn", "a")])}, "bc"),
    "exists": ({"affinity": required([label("cores", "Exists")])}, "ab"),
    "does not exist": ({"affinity": required([label("cores", "DoesNotExist")])}, "c"),
    "gt is strict": ({"affinity": required([label("cores", "Gt", "8")])}, "b"),
    "lt fails a missing label": ({"affinity": required([label("cores", "Lt", "99")])}, "ab"),
    "terms are ored": (
        {"affinity": required([label("zone", "In", "a")], [label("zone", "In", "b")])},
        "ab",
    ),
    "an empty term matches nothing": ({"affinity": required([])}, ""),
    "selector and affinity both hold": (
        {"node_selector": {"zone": "a"}, "affinity": required([label("zone", "In", "b")])},
        "",
    ),
    "constraint": ({"constraints": "zone:a,b;cores:16"}, "b"),
    "toleration": ({"tolerations": [{"key": "gpu", "value": "x"}]}, "abct"),
    "toleration of another value": ({"tolerations": [{"key": "gpu", "value": "y"}]}, "abc"),
    "toleration of another effect": (
        {"tolerations": [{"key": "gpu", "operator": "Exists", "effect": "NoExecute"}]},
        "abc",
    ),
    "toleration of everything passes a cordon": (
        {"tolerations": [{"operator": "Exists"}]},
        "abctu",
    ),
    "vendor defaults to nvidia": ({"gpu": 1}, "ab"),
    "vendor": ({"gpu": 1, "gpu_vendor": "amd.com"}, "c"),
    "model": ({"gpu": 1, "gpu_models": ["H100", "B200"]}, "b"),
    "port outside the range": ({"ports": {"p": 8080}}, "a"),
}


@pytest.mark.parametrize(("fields", "allowed"), RULES.values(), ids=RULES)
def test_rules(fields, allowed):
    world = World(
        nodes("a", cpu=1, gpu=1, gpu_model="A100", labels={"zone": "a", "cores": 8}, ports=8080),
        nodes("b", cpu=1, gpu=1, gpu_model="H100", labels={"zone": "b", "cores": 16}),
        nodes("c", cpu=1, gpu=1, gpu_vendor="amd.com"),
        nodes("t", cpu=1, taints=[{"key": "gpu", "value": "x"}]),
        nodes("u", cpu=1, schedulable=False),
    )
    world.submit(app("x", cpu=1, count=5, **fields))
    assert "".join(world.where("x")) == allowed


def test_preferences_and_soft_taints_outweigh_packing_but_never_filter():
    soft = [{"key": "spot", "effect": "PreferNoSchedule"}]
    world = World(
        nodes("a", cpu=1, taints=soft), nodes("b", cpu=1), nodes("c", cpu=2, labels={"zone": "c"})
    )
    preference = {"weight": 1, "preference": {"matchExpressions": [label("zone", "In", "c")]}}
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}}
    world.submit(app("x", cpu=1, count=4, affinity=affinity))
    assert [attempt.node for attempt in world.live("x")] == ["c", "c", "b", "a"]


def test_max_per_node_is_per_group(exclusive):
    world = World(nodes("n", count=2, cpu=8), exclusive=exclusive)
    world.submit(app("a", *(group(name, cpu=1, count=3, max_per_node=1) for name in "xy")))
    assert world.where("a") == ["n-0", "n-0", "n-1", "n-1"]


def test_priority_goes_first_and_then_age():
    world = World(nodes("n", cpu=1), reservations={"enabled": False})
    world.submit(app("first", cpu=1, runs_for=10))
    world.submit(app("old", cpu=1, runs_for=10), app("new", cpu=0.9, runs_for=10))
    world.submit(app("urgent", cpu=1, runs_for=10, priority=5))
    world.settle()
    assert [world.starts(name) for name in ("urgent", "old", "new")] == [[10], [20], [30]]


def test_an_ask_that_does_not_fit_blocks_nothing_behind_it(exclusive):
    world = World(nodes("n", cpu=4), exclusive=exclusive)
    world.submit(app("huge", cpu=64, priority=9), app("small", cpu=1))
    assert world.where("small") == ["n"]
    assert world.why("huge") == "no node can ever take it: 1 with too little cpu even when empty"


def test_a_waiting_ask_starts_when_a_node_arrives_or_changes(exclusive):
    world = World(nodes("n", cpu=4), exclusive=exclusive)
    world.submit(app("labelled", cpu=1, node_selector={"zone": "a"}), app("big", cpu=8))
    world.wait(60)
    world.cluster.put_node(*nodes("n", cpu=4, labels={"zone": "a"}))
    world.cluster.put_node(*nodes("m", cpu=8))
    world.settle()
    assert (world.starts("labelled"), world.starts("big")) == ([60], [60])


def test_a_node_that_lists_no_pods_takes_any_number(exclusive):
    world = World(nodes("n", cpu=1), exclusive=exclusive)
    world.submit(app("a", cpu=1, pods=2))
    assert [attempt.state for attempt in world.attempts("a")] == ["running"]
