"""The answers in YuniKorn's shapes, which leave out what is empty, and the dashboard's."""

from typing import Any, NotRequired, TypedDict


class Bucket(TypedDict):
    bucketName: str
    numOfNodes: NotRequired[int]
    nodeNames: NotRequired[list[str]]


class Utilization(TypedDict, total=False):
    type: str
    utilization: list[Bucket]


class Partition(TypedDict):
    clusterId: str
    partition: str
    utilizations: NotRequired[list[Utilization]]


class Histogram(TypedDict):
    type: str
    share: float
    percent: str
    nodes: list[int]


class Overview(TypedDict):
    """What the dashboard shows. Its layout may change with the dashboard."""

    server: dict[str, Any]
    ready: bool
    running: int
    waiting: int
    held_back: int
    histograms: list[Histogram]
    nodes: list[list[Any]]
    group: str
    groups: list[str]
    offers: str | None
    longest_waiting: list[dict[str, Any]]
    in_line: int
    reservations: list[dict[str, Any]]
    queues: list[dict[str, Any]]
    declined: dict[str, int]
    declines: list[dict[str, Any]]
