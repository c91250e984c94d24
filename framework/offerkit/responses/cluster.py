"""The answers about nodes, queues, reservations and declined offers."""

from typing import TypedDict

from offerkit.responses.derived import Decline, Taint


class CountedGpu(TypedDict):
    """A node's GPUs, with their parts counted in. `others` is null until it has been offered."""

    total: int
    allocated: int
    free: int
    others: int | None


class Device(TypedDict):
    """`ours` and `others` are the thousandths of it that are taken. `part_of` is a GPU's id."""

    id: str
    model: str
    gpu: int
    shareable: bool
    taints: list[Taint]
    part_of: str | None
    ours: int
    others: int


class DeviceDetail(Device):
    attributes: dict[str, str | int]
    capacity: dict[str, int]


class Part(TypedDict):
    """Room on a node that only these Mesos roles draw on."""

    pools: list[str]
    resources: list[tuple[str, int]]
    ports: list[tuple[int, int]]


class _Node(TypedDict):
    name: str
    host: str
    labels: dict[str, str]
    taints: list[Taint]
    features: list[str]
    resources: dict[str, int]
    allocated: dict[str, int]
    free: dict[str, int]
    ports: list[tuple[int, int]]
    parts: list[Part]
    attach_limits: list[tuple[str, int]]
    counters: dict[str, int]
    gpu_vendor: str
    gpu_model: str
    gpu_names: list[str]
    whole_gpus: bool
    counted_gpu: CountedGpu
    gpus: list[int]
    gpus_of_others: list[int]
    executors: int
    reserved_for: str | None
    schedulable: bool
    cordoned: bool
    closed: bool
    trouble: str
    maintenance: tuple[float, float | None] | None
    set_aside_until: float | None
    offered_at: float | None


class Node(_Node):
    """`gpus` and `gpus_of_others` are the thousandths that are taken of each GPU."""

    devices: list[Device]


class Running(TypedDict):
    """An executor on a node."""

    application: str
    group: str
    index: int
    gpus: list[int]
    devices: list[str]
    gpu: int


class NodeDetail(_Node):
    devices: list[DeviceDetail]
    running: list[Running]


class Nodes(TypedDict):
    nodes: list[Node]


class NodeChange(TypedDict):
    """After an uncordon, `still_closed` is null or why the node takes no work all the same."""

    node: str
    closed: bool
    drain: bool
    still_closed: str | None


class Queue(TypedDict):
    """`share` is its largest share of any resource, and `fair_share` what its weight earns.

    `recent_share` is `share` with its remembered use, and decides whose turn it is. `kept` is the
    part of `used` that a preemption keeps for work that has yet to start.
    """

    name: str
    weight: float
    guaranteed: dict[str, int]
    max: dict[str, int]
    max_per_gpu_model: dict[str, int]
    max_applications: int | None
    used: dict[str, int]
    kept: dict[str, int]
    share: float
    recent_share: float
    fair_share: float
    running_applications: int
    pending_executors: int


class Queues(TypedDict):
    queues: list[Queue]


class Reservation(TypedDict):
    """A node that is held. `met_by` is when it will have room, if that is known."""

    application: str
    group: str
    node: str
    start: float
    score: float
    executors: int
    met_by: float | None


class Reservations(TypedDict):
    reservations: list[Reservation]


class Declines(TypedDict):
    declines: list[Decline]
