from tests.support.world import World, app, nodes


def test_a_forecast_stops_when_it_has_run_its_share_of_checks(monkeypatch):
    world = World(nodes("n", cpu=1))
    world.submit(app("first", cpu=1, max_runtime=100), app("second", cpu=1, max_runtime=100))
    world.submit(app("third", cpu=1, max_per_node=1))
    assert world.explain("third").waiting[0].start.seconds == 200
    monkeypatch.setattr("offerkit.core.explain.forecast._MOST_CHECKS", 0)
    assert world.explain("third").waiting[0].start.seconds is None
