"""What others are shown to have, where an exclusive offer crosses the end of our own attempt."""

from offerkit.model.nodes import Offer
from tests.support.world import World, app, nodes


def test_an_offer_just_after_an_end_does_not_show_more_as_others():
    world = World(nodes("n", cpu=8, gpu=4), exclusive=True)
    world.submit(app("a", cpu=1, gpu=1))
    world.wait(10)
    world.kill("a")
    while world.live("a"):
        world.wait(0.1)
    name = world.core.view.cluster().nodes[0].name

    def after_offer_of_one_gpu(now):
        world.core.step([Offer(f"at {now}", name, {"cpu": 1000, "gpu": 1000})], now)
        view = world.core.view.cluster()
        return view.others(view.nodes[0])["gpu"], view.free(0)["gpu"], view.offered_at[name] == now

    assert after_offer_of_one_gpu(world.now + 0.1) == (0, 4000, False)
    assert after_offer_of_one_gpu(world.now + 10) == (3000, 1000, True)
