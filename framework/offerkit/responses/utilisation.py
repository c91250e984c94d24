"""The answers in YuniKorn's shapes, which leave out what is empty, and the dashboard's."""

from typing import NotRequired, TypedDict

from offerkit.responses.cluster import Queue, Reservation
from offerkit.responses.derived import Decline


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
    nodes: list[int]


Tile = tuple[str, bool, list[int], int, str | None, list[int]]


class Overview(TypedDict):
    """What the dashboard shows. Its layout may change with the dashboard."""

    ready: bool
    nodes: list[Tile]
    histograms: list[Histogram]
    running: int
    waiting: int
    reservations: list[Reservation]
    queues: list[Queue]
    declined: dict[str, int]
    declines: list[Decline]
