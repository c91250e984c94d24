import pytest
from msgspec.structs import replace

from offerkit.model.errors import InputError
from offerkit.model.nodes import Cordon
from tests.support.racks import PREFERRED, REQUIRED, by_index, evicted, gang, held_by, racks, timed
from tests.support.supervised import Supervised
from tests.support.world import World, app, group, nodes

LEVELS = {"topology": {"levels": ["block", "rack"]}}


def start(world, *applications):
    world.submit(*applications)
    world.wait(1.5)  # Exclusive offers may have to be gathered.


@pytest.mark.parametrize("topology", [REQUIRED, PREFERRED])
def test_the_tightest_rack_that_fits_is_taken(exclusive, topology):
    world = World(racks(a=2, b=6, c=4, d=5), exclusive=exclusive)
    start(world, gang("g", 3, topology=topology))
    start(world, gang("h", 3, topology=topology))
    assert (by_index(world, "g"), by_index(world, "h")) == ("ccc", "ddd")


def test_a_required_rack_is_waited_for_and_a_preferred_one_is_not(exclusive):
    world = World(racks(a=3, b=3), exclusive=exclusive, reservations={"enabled": False})
    world.fill("a-0", gpu=1, runs_for=100)
    world.fill("b-0", gpu=1)
    start(world, gang("strict", 3, topology=REQUIRED))
    assert world.why("strict").startswith("its gang of 3 does not fit at once in one rack")
    start(world, gang("easy", 3, topology=PREFERRED, runs_for=10))
    assert by_index(world, "easy") == "aab"
    world.settle()
    assert (by_index(world, "strict"), world.starts("strict")) == ("aaa", [100] * 3)


def test_a_preferred_gang_takes_the_roomiest_racks_and_the_tightest_for_the_rest(exclusive):
    world = World(racks(a=1, b=2, c=3, d=5, e=4), exclusive=exclusive)
    start(world, gang("g", 11, topology=PREFERRED))
    assert by_index(world, "g") == "d" * 5 + "e" * 4 + "b" * 2


def test_indexes_sit_together_though_the_names_of_the_nodes_do_not():
    mixed = [nodes(f"n{n}", gpu=8, labels={"rack": "xy"[n % 2]}) for n in range(4)]
    world = World(*mixed, scoring={"policy": "spread"})
    world.submit(gang("g", 8, gpu=4, topology=PREFERRED))
    assert by_index(world, "g") == "n0n0n2n2n1n1n3n3"


def test_a_block_is_required_and_a_rack_preferred(exclusive):
    blocks = racks("x", a=2, b=2, c=1), racks("y", d=4, e=3), racks("z", f=2, g=2, h=2)
    world = World(*blocks, exclusive=exclusive)
    both = {"required": "block", "preferred": "rack"}
    start(world, gang("one-rack", 3, topology=both))
    start(world, gang("three-racks", 6, topology=both))
    start(world, gang("never", 8, topology=both))
    assert (by_index(world, "one-rack"), by_index(world, "three-racks")) == ("eee", "ffgghh")
    assert world.explain("never").waiting[0].start.text == (
        "never, because the gang can never fit: no block could take its minimum, even if empty"
    )
    assert world.reserved() == {}


def test_with_levels_a_gang_that_no_rack_holds_stays_in_one_block():
    world = World(racks("x", a=3), racks("y", b=2, c=2), racks("z", d=3), **LEVELS)
    world.submit(gang("g", 4, topology=PREFERRED))
    assert by_index(world, "g") == "bbcc"


def test_with_levels_racks_of_one_name_in_two_blocks_are_two():
    listed = [nodes(b, count=2, gpu=8, labels={"block": b, "rack": "r1"}) for b in "xy"]
    for settings, placed in (({}, 3), (LEVELS, 0)):
        world = World(*listed, **settings)
        world.submit(gang("g", 3, topology=REQUIRED))
        assert len(world.live("g")) == placed


@pytest.mark.parametrize("policy", ["binpack", "spread", "usable-gpu"])
def test_small_work_fills_the_racks_that_are_in_use(policy):
    world = World(racks("x", a=2, b=2, c=2), scoring={"policy": policy}, **LEVELS)
    world.fill("c-1", gpu=8)
    world.submit(app("small", gpu=1, count=20))
    assert sorted(by_index(world, "small")) == ["a"] * 12 + ["c"] * 8


def test_the_rack_is_chosen_for_all_that_waits_and_not_only_the_minimum(exclusive):
    world = World(racks(a=2, b=4), exclusive=exclusive)
    start(world, gang("elastic", 4, min=2, topology=REQUIRED))
    world.wait(2)
    assert by_index(world, "elastic") == "bbbb"


def test_an_application_that_is_no_gang_stays_in_a_rack_that_suits_all_its_groups(exclusive):
    cpus = nodes("cpus", cpu=8, labels={"rack": "c"})
    world = World(cpus, racks(a=2), nodes("bare", cpu=8, gpu=8), exclusive=exclusive)
    world.fill("a-0", cpu=64, runs_for=50)
    world.fill("a-1", cpu=64, runs_for=50)
    groups = group("driver", cpu=1), group("w", cpu=1, gpu=8, count=3)
    world.submit(app("job", *groups, topology=REQUIRED))
    assert "1 in a rack where another of its groups cannot run" in world.why("job")
    world.wait(100)
    assert by_index(world, "job") == "aaa"
    assert "1 without the label rack" in world.why("job")


@pytest.mark.parametrize(("topology", "at_last"), [(REQUIRED, "bbbb"), (PREFERRED, "bbbba")])
def test_replacements_and_scale_ups_join_the_rack_across_a_restart(
    exclusive, tmp_path, topology, at_last
):
    world = World(racks(a=1, b=5), exclusive=exclusive)
    core = Supervised(world, tmp_path)
    start(world, gang("g", 2, topology=topology, on_failure="restart-executor"))
    core.restart()
    world.cluster.lose_node("b-0")
    world.wait(10)
    assert by_index(world, "g") == "bb"
    world.scale("g", 5)
    world.wait(10)
    assert by_index(world, "g") == at_last
    assert topology is PREFERRED or "1 outside its rack b" in world.why("g")


def test_a_gang_that_restarts_chooses_its_rack_anew(exclusive):
    world = World(racks(a=2, b=3), exclusive=exclusive)
    start(world, gang("g", 2, topology=REQUIRED))
    world.cluster.lose_node("a-0")
    world.wait(60)
    assert by_index(world, "g") == "bb"


def test_the_rack_that_frees_soonest_is_reserved_and_drained_under_a_stream(exclusive):
    world = World(racks(a=2, b=2), exclusive=exclusive)
    world.fill("a-0", gpu=1, **timed(900))
    world.fill("b-0", gpu=8, **timed(500))
    world.fill("b-1", gpu=8, **timed(300))
    world.submit(gang("g", 2, topology=REQUIRED))
    world.wait(5)
    assert held_by(world, "g") == ["b-0", "b-1"]
    assert list(map(str, world.explain("g").waiting[0].domains)) == [
        "rack b: room for 0 of 2 executors; reserved for g",
        "rack a: room for 1 of 2 executors",
    ]
    world.submit(app("stream", gpu=1, count=500, runs_for=170))
    world.wait(600)
    assert (by_index(world, "g"), world.starts("g")) == ("bb", [pytest.approx(501, abs=2)] * 2)


def test_the_reservation_moves_to_a_rack_that_will_free_sooner(exclusive):
    world = World(racks(a=2, b=2), exclusive=exclusive)
    world.fill("a-0", gpu=8, **timed(900))
    world.fill("b-0", gpu=8, max_runtime=5000, runs_for=100)
    world.fill("b-1", gpu=8, **timed(300))
    world.submit(gang("g", 2, topology=REQUIRED))
    world.wait(5)
    assert held_by(world, "g") == ["a-0", "a-1"]
    world.submit(app("stream", gpu=8, count=50))
    world.wait(120)
    assert (held_by(world, "g"), world.where("stream")) == (["b-0", "b-1"], ["a-1"])
    world.wait(200)
    assert by_index(world, "g") == "bb"


def test_a_relabelled_node_ends_the_reservation_of_its_rack():
    world = World(racks(a=2, b=2))
    world.submit(*(app(f"on-{n}", gpu=8, **timed(100 * n + 100)) for n in range(4)))
    world.submit(gang("g", 2, topology=REQUIRED))
    world.wait(5)
    assert held_by(world, "g") == ["a-0", "a-1"]
    world.cluster.put_node(replace(world.cluster.machines["a-1"].node, labels={"rack": "c"}))
    world.wait(5)
    assert held_by(world, "g") == ["b-0", "b-1"]


@pytest.mark.parametrize("topology", [REQUIRED, PREFERRED])
def test_it_preempts_in_the_one_rack_whose_victims_cost_least(exclusive, topology):
    world = World(racks(a=2, b=2, c=2), exclusive=exclusive)
    world.fill("a-0", "many", gpu=1, count=8)
    world.fill("a-1", "single", gpu=8)
    world.fill("b-0", "two", gpu=4, count=2)
    world.fill("b-1", "one", gpu=8)
    world.fill("c-0", "cheap", gpu=8)
    world.fill("c-1", "dear", gpu=8, priority=4)
    world.submit(gang("g", 2, topology=topology, priority=5))
    world.wait(100)
    assert (by_index(world, "g"), evicted(world)) == ("bb", ["one", "two", "two"])


@pytest.mark.parametrize("restart_at", [10, 35])
def test_a_gang_with_a_rack_under_a_quota_preempts_across_a_restart(
    exclusive, tmp_path, restart_at
):
    """Of the 32 GPUs that the queue may use, 16 must go: those of the only rack that can be had."""
    queues = [{"name": "team", "max": {"gpu": 32}}, {"name": "other"}]
    world = World(racks(a=3, b=3), exclusive=exclusive, queues=queues)
    core = Supervised(world, tmp_path)
    world.fill("a-0", gpu=8, queue="other")
    for node in ("a-1", "b-0", "b-1"):
        world.fill(node, gpu=8, queue="team")
    world.submit(gang("g", 3, topology=REQUIRED, queue="team", priority=1))
    world.wait(restart_at)
    core.restart()
    world.wait(100)
    assert (by_index(world, "g"), evicted(world)) == ("bbb", ["on-b-0", "on-b-1"])


def test_explain_says_which_racks_are_too_small_and_what_would_start_it():
    world = World(racks(a=2, b=3))
    world.fill("b-0", gpu=1)
    world.submit(gang("g", 3, topology=REQUIRED))
    text = world.explain("g").text
    assert (
        "  Domains     rack b: room for 2 of 3 executors\n"
        "              rack a: room for 2 of 3 executors, and for 2 when empty\n"
    ) in text
    assert "without requiring one rack: 4 nodes" in text


@pytest.mark.parametrize("label", ["", "block, rack", "rack=r1"])
def test_what_is_not_one_label_is_refused(label):
    with pytest.raises(
        InputError, match=r"topology\.required: .* is not the key of one node label"
    ):
        gang("g", 2, topology={"required": label})


def test_a_repeated_level_is_refused():
    with pytest.raises(InputError, match="the label 'rack' is repeated"):
        World(racks(a=1), topology={"levels": ["rack", "rack"]})


def test_never_says_so_if_only_a_rack_without_a_node_for_another_group_would_do():
    world = World([*racks(a=1, b=2), *nodes("big", cpu=500, labels={"rack": "a"})])
    groups = [group("w", gpu=8, count=2, min=2), group("store", cpu=500)]
    world.submit(app("g", *groups, topology=REQUIRED))
    assert "no rack with a node for each of its groups could take its minimum" in world.why("g")


def test_a_node_that_returns_is_offered_although_it_was_refused_before_it_left():
    world = World(racks(a=1), exclusive=True)
    world.request(Cordon("a-0", True, False))
    world.submit(gang("g", 1, topology=REQUIRED))
    world.wait(20)
    world.cluster.lose_node("a-0", 1)
    world.wait(2)
    world.request(Cordon("a-0", False, False))
    world.wait(5)
    assert world.where("g") == ["a-0"]
