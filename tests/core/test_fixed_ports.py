"""Executors with many fixed ports."""

from offerkit.core.state import table
from tests.support.world import World, app, nodes


def fixed(ports):
    return {f"p{port}": port for port in ports}


def test_thousands_of_fixed_ports_are_given_once_a_node_and_then_again(exclusive):
    world = World(nodes("n", count=2, cpu=8, ports="1-9000"), exclusive=exclusive)
    ports = fixed(range(2, 8194, 2))
    world.submit(app("a", cpu=1, count=3, ports=ports, runs_for=100))
    assert [dict(attempt.ports) for attempt in world.live("a")] == [ports] * 2
    world.settle()
    assert world.starts("a") == [0, 0, 100]


def test_a_node_is_reported_for_the_lowest_port_that_it_lacks():
    world = World(nodes("short", cpu=8, ports="1-899"), nodes("n", count=4, cpu=8, ports="1-2000"))
    for node, taken in (("n-0", [700, 1000]), ("n-1", [700]), ("n-2", [1000, 2000]), ("n-3", [9])):
        world.fill(node, cpu=1, ports=fixed(taken))
    world.submit(app("a", cpu=1, ports=fixed(range(1, 1001))))
    [wait] = world.waits()
    assert sorted(map(str, wait.obstacles)) == [
        "1 not offering port 900",
        "1 with port 1000 taken",
        "1 with port 9 taken",
        "2 with port 700 taken",
    ]


def test_the_checks_do_not_grow_with_the_ports():
    world = World(nodes("n", count=3, cpu=8, ports="1-5000"))
    world.submit(app("a", cpu=1, count=4, ports=fixed(range(1, 4097))))
    [ask] = world.inside.pending.asks()
    assert len(world.inside.filters.dynamic_checks(ask)) == 1


def test_more_sets_of_ports_than_are_cached_are_still_followed(monkeypatch):
    monkeypatch.setattr(table, "_PORT_SETS", 2)
    world = World(nodes("n", cpu=8, ports="1-9"))
    world.submit(*(app(f"a{n}", cpu=1, count=2, ports={"p": n}, runs_for=n) for n in range(1, 6)))
    world.settle()
    assert [world.starts(f"a{n}") for n in range(1, 6)] == [[0, n] for n in range(1, 6)]
