"""Devices in cluster files."""

import json

import pytest
import yaml

from offerkit import InputError
from offerkit.files.clusters import read_cluster
from offerkit.files.snapshots import snapshot_files
from offerkit.model.devices import Consumable, Device
from offerkit.model.nodes import HOSTNAME_LABEL, Node
from offerkit.model.selectors import Taint
from offerkit.model.settings import Settings
from offerkit.model.state import VERSION, State

GI = 2**30


def cluster(*devices, node="resources: {cpu: 4}"):
    """The first device is on line 5."""
    return f"nodes:\n- name: n\n  {node}\n  devices:\n" + "".join(f"  - {d}\n" for d in devices)


def written(nodes):
    return snapshot_files(State(VERSION, 0, 0, nodes), Settings())["cluster.yaml"]


def test_a_node_has_what_its_devices_serve(save):
    gpus = "{name: gpu, count: 2, serves: [gpu], model: A 1, capacity: {m: 80Gi}, shareable: true}"
    (node,) = read_cluster(save(cluster(gpus, "{name: f, serves: [example.com/fpga]}")))
    assert node.resources == {"cpu": 4000, "gpu": 2000, "example.com/fpga": 1}
    capacity = (Consumable("m", 80 * GI),)
    assert node.devices == (
        Device("gpu-0", ("gpu",), 1000, ("A 1",), capacity=capacity, shareable=True),
        Device("gpu-1", ("gpu",), 1000, ("A 1",), capacity=capacity, shareable=True),
        Device("f", ("example.com/fpga",)),
    )
    assert [d.get("count") for d in yaml.safe_load(written([node]))["nodes"][0]["devices"]] == [
        2,
        None,
    ]


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster.json"])
def test_every_field_of_a_device_reads_back_as_it_was_written(save, name):
    attributes = (("z", 7), ("a", "7"), ("b", "089"), ("c", ""), ("d", "null"), ("e", -(2**63)))
    full = Device(
        "gpu.nvidia.com/pool/gpu-0",
        ("gpu", "class a"),
        1000,
        ("NVIDIA A100", "other"),
        (*attributes, ("f", "1.10"), ("g", "true"), ("h", "a\0b")),
        (
            Consumable("memory", 80 * GI + 1, default=0, least=GI, most=40 * GI, step=2**20),
            Consumable("cores", 0),
            Consumable("lanes", 16, values=(1, 4)),
        ),
        True,
        (Taint("hot", "very", "NoExecute"),),
        (("set/slices", 7),),
        True,
    )
    assert all(getattr(full, key) != getattr(Device(""), key) for key in Device.__struct_fields__)
    devices = (full, Device("part", ("mig",), 142), Device("x-0"), Device("x-1"), Device("x-3"))
    nodes = [
        Node(
            "n",
            {"gpu": 1000},
            labels={HOSTNAME_LABEL: "n"},
            devices=devices,
            counters=(("set/slices", 7), ("set/memory", GI)),
        ),
        Node("m", {"gpu": 2000}, labels={HOSTNAME_LABEL: "m"}, whole_gpus=True),
    ]
    text = written(nodes)
    assert "serves: [gpu]" in text
    text = json.dumps(yaml.safe_load(text)) if name.endswith("json") else text
    assert read_cluster(save(text, name)) == nodes


def test_a_node_without_devices_is_written_without_their_keys():
    (entry,) = yaml.safe_load(written([Node("n", {"gpu": 1000})]))["nodes"]
    assert list(entry) == ["name", "resources", "gpu_vendor", "schedulable"]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (
            cluster("{name: g, count: 2, serves: [gpu]}", node="resources: {gpu: 4}"),
            3,
            "resources.gpu: is 4, but its devices serve 2",
        ),
        (cluster("{name: g}", "{name: g}"), 6, "'g' is repeated"),
        (cluster("{name: g-1}", "{name: g, count: 2}"), 5, "'g-1' is repeated"),
        (cluster("{name: g, serves: [gpus]}"), 5, "did you mean 'gpu'"),
        (cluster("{name: g, serves: [memory]}"), 5, "memory is not counted in devices"),
        (cluster("{name: g, serves: [amd.com/gpu]}"), 5, "the node's gpu_vendor"),
        (cluster("{name: g, serves: [gpu], gpu: 0.5}"), 5, "serves gpu counts as 1"),
        (cluster("{name: g, gpu: 8}"), 5, "give a count"),
        (cluster("{name: g, sharable: true}"), 5, "did you mean 'shareable'"),
        (cluster("{name: g, capacity: {memory: 80GB}}"), 5, "did you mean 80Gi"),
        (cluster("{name: g, capacity: {m: {value: 1, step: 0}}}"), 5, "step: must be at least 1"),
        (cluster("{name: g, capacity: {m: {value: 1, stp: 1}}}"), 5, "did you mean 'step'"),
        (cluster("{name: g, attributes: {a: [1]}}"), 5, "expected a single value"),
        (cluster("{name: g, counters: {slices: 1}}"), 5, "the node has no such counter"),
        (cluster("{name: g, count: 1025, serves: [gpu]}"), 4, "at most 1024 GPUs"),
        (cluster("{name: a, count: 16384}", "{name: b}"), 6, "16,384 devices on a node"),
        (
            cluster("{name: g, count: 11}", node="resources: {}\n  count: 100000"),
            5,
            "limit of 1,000,000 devices",
        ),
        (
            cluster(
                f"{{name: g, count: 10, selections: {list(range(31))}}}",
                node="resources: {}\n  count: 100000",
            ),
            5,
            "limit of 30,000,000 details",
        ),
        (cluster(f"{{name: g, attributes: {dict.fromkeys(range(257), 1)}}}"), 5, "256 keys"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_mistake_has_its_line_and_cause(save, text, line, cause):
    with pytest.raises(InputError) as refusal:
        read_cluster(save(text))
    assert f"file.yaml:{line}:" in str(refusal.value)
    assert cause in str(refusal.value)
