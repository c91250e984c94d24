import pytest
from msgspec.structs import replace

from offerkit.model.events import NodeChanged
from offerkit.service.utilisation import dominant_type, every_type
from tests.support.world import World, app, nodes

EMPTY = [{"bucketName": f"{low}-{low + 10}%"} for low in range(0, 100, 10)]


def filled(entry):
    return {b["bucketName"]: b["nodeNames"] for b in entry["utilization"] if "numOfNodes" in b}


@pytest.mark.parametrize(
    ("percent", "bucket"),
    [
        (0.5, "0-10%"),
        (10, "0-10%"),
        (10.99, "0-10%"),
        (11, "10-20%"),
        (20, "10-20%"),
        (90.99, "80-90%"),
        (91, "90-100%"),
        (100, "90-100%"),
        (150, "90-100%"),
    ],
)
def test_buckets(percent, bucket):
    [node] = nodes("n", cpu=200)
    world = World([node])
    world.submit(app("a", cpu=percent))
    world.core.step([NodeChanged(replace(node, resources={"cpu": 100_000}))], 0)
    assert filled(dominant_type(world.core.view.cluster(), "p")) == {bucket: ["n"]}


def test_each_partition_lists_the_types_that_its_nodes_have():
    world = World(
        nodes("a", cpu=4, memory="1Gi", gpu=0),
        nodes("b", cpu=4, gpu=2, labels={"p": "x"}),
        nodes("c", gpu=2, gpu_vendor="amd.com", labels={"p": "x"}),
    )
    world.cluster.occupy("a", "theirs", {"cpu": 3000})
    world.submit(app("j", gpu=1))
    entries = every_type(world.core.view.cluster(), "p", "c1")
    assert {e["clusterId"] for e in entries} == {"c1"}
    assert {e["partition"]: {t["type"]: filled(t) for t in e["utilizations"]} for e in entries} == {
        "default": {"memory": {"0-10%": ["a"]}, "vcore": {"0-10%": ["a"]}},
        "x": {
            "amd.com/gpu": {"0-10%": ["c"]},
            "nvidia.com/gpu": {"40-50%": ["b"]},
            "vcore": {"0-10%": ["b"]},
        },
    }
    assert dominant_type(world.core.view.cluster(), "p") == {"utilization": EMPTY}


def test_without_nodes():
    view = World().core.view.cluster()
    assert dominant_type(view, "p") == {}
    assert every_type(view, "p", "c1") == [{"clusterId": "c1", "partition": "default"}]
