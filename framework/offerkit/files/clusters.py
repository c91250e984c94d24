"""Cluster files: nodes in YAML, in a backend's own format, or a trace of nodes."""

from collections.abc import Iterator
from typing import Annotated, Self

from msgspec.structs import replace
from pydantic import Field, model_validator

from offerkit.files.affinity import Effect
from offerkit.files.documents import line_of, read_documents
from offerkit.files.limits import MAX_NODES
from offerkit.files.native import Sections, read_native
from offerkit.files.source import FilePath, has_suffix, mistake
from offerkit.files.traces import read_nodes
from offerkit.files.validation import Schema, validate
from offerkit.files.values import NodeName, Resources, TextMap, one_vendor, resources_field
from offerkit.model.events import NodeChanged
from offerkit.model.fields import PortRanges, Text
from offerkit.model.nodes import HOSTNAME_LABEL, Node
from offerkit.model.resources import DEFAULT_GPU_VENDOR, check_gpu_total
from offerkit.model.selectors import Taint


class TaintEntry(Schema):
    key: Text
    value: Text = ""
    effect: Effect = "NoSchedule"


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

    @model_validator(mode="after")
    def _one_vendor(self) -> Self:
        self.gpu_vendor = one_vendor(self.resources, self.gpu_vendor)
        return self

    def to_nodes(self) -> Iterator[Node]:
        names = (
            [self.name] if self.count is None else [f"{self.name}-{n}" for n in range(self.count)]
        )
        taints = tuple(Taint(taint.key, taint.value, taint.effect) for taint in self.taints)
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
            )


class ClusterEntry(Schema):
    nodes: list[NodeEntry]


def _read_entries(path: FilePath, sections: Sections) -> Iterator[tuple[int | None, Node]]:
    documents = read_documents(path)
    if (events := read_native(path, documents, sections)) is not None:
        yield from ((None, event.node) for event in events if isinstance(event, NodeChanged))
        return
    for document in documents:
        for place, entry in enumerate(validate(ClusterEntry, document, path).nodes):
            line = line_of(document, ["nodes", place, "name"])
            yield from ((line, node) for node in entry.to_nodes())


def read_cluster(path: FilePath, sections: Sections | None = None) -> list[Node]:
    nodes: dict[str, Node] = {}
    listed = read_nodes(path) if has_suffix(path, ".csv") else _read_entries(path, sections or {})
    for line, node in listed:
        if node.name in nodes:
            raise mistake(path, line, f"the node name {node.name!r} is repeated", "name")
        if len(nodes) == MAX_NODES:
            raise mistake(path, line, f"over the limit of {MAX_NODES:,} nodes")
        nodes[node.name] = replace(node, labels={HOSTNAME_LABEL: node.name} | node.labels)
    if not nodes:
        raise mistake(path, None, "the file holds no node")
    return list(nodes.values())
