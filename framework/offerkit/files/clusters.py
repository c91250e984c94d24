"""Cluster files: nodes in YAML, in a backend's own format, or a trace of nodes."""

from collections.abc import Iterator
from typing import Annotated, Self

from msgspec.structs import replace
from pydantic import Field, model_validator

from offerkit.files.devices import Counters, DeviceEntry, check_devices, served_amounts
from offerkit.files.doubts import Warn, Warnings, node_doubts
from offerkit.files.limits import MAX_CLUSTER_DEVICES, MAX_DEVICE_DETAILS, MAX_NODES
from offerkit.files.native import Sections, read_native
from offerkit.files.origins import Origin, read_origin
from offerkit.files.source import FilePath, has_suffix, mistake
from offerkit.files.taints import TaintEntry
from offerkit.files.traces import read_nodes
from offerkit.files.validation import Schema, validate_at
from offerkit.files.values import NodeName, Resources, TextMap, one_vendor, resources_field
from offerkit.model.events import NodeChanged
from offerkit.model.fields import PortRanges, Text
from offerkit.model.nodes import HOSTNAME_LABEL, Node
from offerkit.model.resources import DEFAULT_GPU_VENDOR, check_gpu_total


class NodeEntry(Schema):
    name: NodeName
    resources: Annotated[Resources, resources_field(check_gpu_total)]
    count: Annotated[int, Field(ge=0, le=MAX_NODES)] | None = None
    gpu_vendor: Text | None = None
    gpu_model: Text = ""
    ports: PortRanges = ()
    labels: TextMap = Field(default_factory=dict)
    taints: list[TaintEntry] = Field(default_factory=list)
    schedulable: bool = True
    devices: list[DeviceEntry] = Field(default_factory=list)
    counters: Counters = Field(default_factory=dict)
    whole_gpus: bool = False

    @model_validator(mode="after")
    def _one_vendor(self) -> Self:
        self.gpu_vendor = one_vendor(self.resources, self.gpu_vendor)
        return self

    @model_validator(mode="after")
    def _with_served(self) -> Self:
        if self.devices:
            check_devices(self.devices, self.counters)
            self.resources.amounts.update(served_amounts(self.devices, self.resources.amounts))
        return self

    def to_nodes(self) -> Iterator[Node]:
        names = (
            [self.name] if self.count is None else [f"{self.name}-{n}" for n in range(self.count)]
        )
        taints = tuple(taint.to_taint() for taint in self.taints)
        devices = tuple(each for entry in self.devices if names for each in entry.to_devices())
        counters = tuple(self.counters.items())
        for name in names:
            yield Node(
                name=name,
                resources=self.resources.amounts,
                ports=self.ports,
                gpu_vendor=self.gpu_vendor or DEFAULT_GPU_VENDOR,
                gpu_model=self.gpu_model,
                labels=self.labels,
                taints=taints,
                schedulable=self.schedulable,
                devices=devices,
                counters=counters,
                whole_gpus=self.whole_gpus,
            )


class ClusterEntry(Schema):
    nodes: list[NodeEntry]


def _read_entries(
    path: FilePath, sections: Sections, warnings: Warnings
) -> Iterator[tuple[Origin, Node]]:
    if has_suffix(path, ".csv"):
        yield from ((Origin(path, row=line), node) for line, node in read_nodes(path))
        return
    file = read_origin(path)
    if (events := read_native(file, sections)) is not None:
        yield from ((Origin(path), each.node) for each in events if isinstance(each, NodeChanged))
        return
    entries = []
    for document in file.items():
        for place, entry in enumerate(validate_at(ClusterEntry, document).nodes):
            entries.append((document.inside("nodes", place), entry))
            warnings.add(document, node_doubts(place, entry.resources.amounts))
    _limit_devices(entries)
    yield from ((origin, node) for origin, entry in entries for node in entry.to_nodes())


def _limit_devices(entries: list[tuple[Origin, NodeEntry]]) -> None:
    """Counts multiply, so a short file can stand for more devices than could be made."""
    devices = details = 0
    for origin, entry in entries:
        nodes = 1 if entry.count is None else entry.count
        devices += nodes * sum(each.number for each in entry.devices)
        details += nodes * sum(each.number * each.details for each in entry.devices)
        if devices > MAX_CLUSTER_DEVICES:
            raise origin.mistake(f"over the limit of {MAX_CLUSTER_DEVICES:,} devices", at="devices")
        if details > MAX_DEVICE_DETAILS:
            cause = f"over the limit of {MAX_DEVICE_DETAILS:,} details of devices"
            raise origin.mistake(cause, at="devices")


def read_cluster(
    path: FilePath, sections: Sections | None = None, warn: Warn | None = None
) -> list[Node]:
    nodes: dict[str, Node] = {}
    for origin, node in _read_entries(path, sections or {}, Warnings(warn)):
        if node.name in nodes:
            raise origin.mistake(f"the node name {node.name!r} is repeated", "name")
        if len(nodes) == MAX_NODES:
            raise origin.mistake(f"over the limit of {MAX_NODES:,} nodes", at="count")
        nodes[node.name] = replace(node, labels={HOSTNAME_LABEL: node.name} | node.labels)
    if not nodes:
        raise mistake(path, None, "the file holds no node")
    return list(nodes.values())
