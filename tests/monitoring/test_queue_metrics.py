"""The metrics of queues and preemptions, against values worked out by hand."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from offerkit.files.validation import validate
from offerkit.model.nodes import Cordon
from offerkit.model.requests import Reload
from offerkit.model.settings import Settings
from offerkit.service.metrics import Metrics
from tests.support.pods import pod
from tests.support.scrapes import samples
from tests.support.world import World, app, nodes

GI = 2**30
VISION = {"name": "vision", "weight": 3, "guaranteed": {"gpu": 2}, "max": {"memory": "32Gi"}}
QUEUES = [
    {"name": "default"},
    {"name": "lab", "weight": 4, "guaranteed": {"gpu": 4}, "queues": [VISION, {"name": "text"}]},
    {"name": "idle", "max": {"fpga": 3}},
]


class Watched(World):
    def __init__(self, **settings):
        self.metrics = Metrics(int)
        super().__init__(nodes("n", cpu=16, memory="64Gi", gpu=8), queues=QUEUES, **settings)

    def _check(self, step):
        super()._check(step)
        self.metrics.observe(step)

    def read(self, name, later=0):
        text = self.metrics.render(self.core.view.cluster(), self.now + later).decode()
        return samples(text, f"offerkit_{name}")

    def but_zeros(self, name, later=0):
        return {key: value for key, value in self.read(name, later).items() if value}


def test_nested_queues_with_a_gang_and_gpu_shares():
    world = Watched()
    world.submit(app("shares", queue="lab.vision", count=3, cpu=0.5, memory="1Gi", gpu=0.25))
    world.submit(app("whole", queue="lab.text", cpu=1, gpu=2))
    world.wait(100)
    world.submit(app("gang", count=3, min=3, cpu=1, gpu=2))
    world.wait(50)
    world.submit(app("huge", queue="lab.text", count=2, cpu=17))
    world.wait(20)
    assert world.but_zeros("queue_used") == {
        ("lab.vision", "cpu"): 1.5,
        ("lab.text", "cpu"): 1,
        ("lab", "cpu"): 2.5,
        ("lab.vision", "gpu"): 0.75,
        ("lab.text", "gpu"): 2,
        ("lab", "gpu"): 2.75,
        ("lab.vision", "memory"): 3 * GI,
        ("lab", "memory"): 3 * GI,
    }
    assert world.read("queue_guaranteed") == {("lab", "gpu"): 4, ("lab.vision", "gpu"): 2}
    assert world.read("queue_max") == {("lab.vision", "memory"): 32 * GI, ("idle", "fpga"): 3}
    shares = {"lab": 2.75 / 8, "lab.vision": 0.75 / 8, "lab.text": 2 / 8}
    assert world.but_zeros("queue_share_ratio") == shares
    fair = {"default": 0.2, "lab": 0.8, "lab.vision": 0.6, "lab.text": 0.2, "idle": 0}
    assert world.read("queue_fair_share_ratio") == pytest.approx(fair)
    assert world.but_zeros("queue_pending_executors") == {"default": 3, "lab": 2, "lab.text": 2}
    waits = {"default": 75, "lab": 25, "lab.text": 25}
    assert world.but_zeros("queue_oldest_wait_seconds", later=5) == waits
    assert world.read("oldest_wait_seconds", later=5) == {(): 75}


def test_a_parent_has_the_oldest_wait_of_its_queues():
    world = Watched()
    for name, queue in (("a", "lab.text"), ("b", "lab.vision"), ("c", "lab.text")):
        world.submit(app(name, queue=queue, cpu=17))
        world.wait(10)
    waits = {"lab": 30, "lab.text": 30, "lab.vision": 20}
    assert world.but_zeros("queue_oldest_wait_seconds") == waits


def test_executors_that_are_held_back_do_not_wait():
    world = Watched()
    world.submit(app("sweep", count=100, parallelism=2, cpu=1), app("next", after=["sweep"], cpu=1))
    world.wait(60)
    assert (
        world.but_zeros("queue_pending_executors") == world.but_zeros("oldest_wait_seconds") == {}
    )
    world.submit(app("wide", count=100, parallelism=5, cpu=6))
    assert world.but_zeros("queue_pending_executors") == {"default": 3}


def test_a_removed_queue_loses_its_series_and_its_wait_counts_in_all():
    world = Watched()
    world.submit(app("left", queue="lab.text", count=3, cpu=8))
    world.wait(40)
    world.request(Reload(validate(Settings, {"queues": [{"name": "default"}]})))
    assert world.read("queue_pending_executors") == {"default": 0}
    assert world.read("queue_used") == {("default", name): 0 for name in ("cpu", "memory", "gpu")}
    assert (world.read("pending_executors"), world.read("oldest_wait_seconds")) == (
        {(): 1},
        {(): 40},
    )


def test_outside_pods_count_and_make_no_series_of_their_own():
    def count():
        text = world.metrics.render(world.core.view.cluster()).decode()
        return sum(len(family.samples) for family in text_string_to_metric_families(text))

    world = Watched()
    world.wait(0)
    before = count()
    world.cluster.create(*(pod(name, cpu=10, queue="lab.text") for name in "ab"))
    world.cluster.create(*(pod(f"lost-{n}", queue=f"nobodys-{n}") for n in range(5)))
    world.wait(30)
    assert world.but_zeros("queue_used") == {("lab", "cpu"): 10, ("lab.text", "cpu"): 10}
    assert world.but_zeros("queue_oldest_wait_seconds") == {"lab": 30, "lab.text": 30}
    assert count() == before


def test_preemptions_count_executors_by_cause_from_zero():
    world = Watched(preemption={"delay": 0, "protect_for": 0})
    causes = ("priority", "guarantee", "recall", "drain", "maintenance", "gang", "cluster")
    assert world.read("preemptions_total") == dict.fromkeys(causes, 0)
    world.submit(app("borrower", count=8, cpu=1, gpu=1))
    world.submit(app("owed", queue="lab.vision", cpu=1, gpu=2))
    world.wait(60)
    world.submit(app("urgent", priority=9, cpu=1, gpu=3))
    world.wait(60)
    world.request(Cordon("n", closed=True, drain=True))
    world.wait(60)
    assert world.but_zeros("preemptions_total") == {"guarantee": 2, "priority": 3, "drain": 5}
