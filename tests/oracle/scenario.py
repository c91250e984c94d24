"""A cluster, what runs on it and one gang that waits, as plain data. Amounts are in thousandths."""

from dataclasses import dataclass, field
from typing import NamedTuple

ONE = 1000
ANY_PORT = 0
SYSTEM_CRITICAL = 2_000_000_000


def amounts(**units):
    return {name: round(number * ONE) for name, number in units.items() if number}


@dataclass(eq=False)
class Node:
    name: str
    resources: dict
    labels: dict = field(default_factory=dict)
    model: str | None = None
    ports: tuple = ()
    closed: bool = False  # It takes nothing new, and is still a domain for spread.

    def domain(self, key):
        return self.name if key == "host" else self.labels.get(key)


class Term(NamedTuple):
    """The executors that carry `tag`, on the nodes that share a value of the label `key`."""

    tag: str
    key: str


@dataclass(eq=False)
class Group:
    name: str
    resources: dict
    count: int = 1
    min: int = 0
    tags: tuple = ()
    selector: dict = field(default_factory=dict)
    models: tuple = ()
    ports: tuple = ()
    host_ports: tuple = ()
    max_per_node: int | None = None
    near: Term | None = None
    apart: tuple = ()
    spread: Term | None = None
    skew: int = 1
    leader: bool = False
    preemptible: bool = True

    def needs(self, resource):
        return self.resources.get(resource, 0)

    @property
    def share(self):
        """Its part of one GPU, or 0 if it takes whole ones."""
        return self.needs("gpu") % ONE


@dataclass(eq=False)
class App:
    name: str
    groups: list
    queue: str = "default"
    priority: int = 0
    pods: bool = False
    any_of: int = 0  # The minimum of a gang of pods, which any of them may make up.
    foreign: bool = False  # Another scheduler placed it.
    within: str | None = None  # The label of which all its executors must share one value.

    @property
    def minimum(self):
        return self.any_of or sum(group.min for group in self.groups)


class Executor(NamedTuple):
    app: App
    group: Group
    index: int
    node: Node
    ports: tuple = ()  # Those that it was given. Before that, its group's apply.
    device: int | None = None  # The GPU of which it was given a share.

    def __repr__(self):
        return f"{self.app.name}/{self.group.name}/{self.index}@{self.node.name}"


@dataclass(eq=False)
class Queue:
    guaranteed: dict = field(default_factory=dict)
    max: dict = field(default_factory=dict)
    max_per_gpu_model: dict = field(default_factory=dict)
    max_applications: int | None = None
    preempts_borrowers: bool = False


@dataclass(eq=False)
class Scenario:
    nodes: list
    gang: App
    running: list = field(default_factory=list)
    queues: dict = field(default_factory=lambda: {"default": Queue()})  # Every level, by path.
    # The rest is how it is played, and has no bearing on the right answer.
    exclusive: bool = False
    policy: str = "binpack"
    restart: float | str | None = None  # Seconds after the gang arrives, or "evicting".

    @property
    def resources(self):
        return sorted({name for node in self.nodes for name in node.resources})


def levels(path):
    """The paths from the top of the tree down to this one."""
    parts = path.split(".")
    return [".".join(parts[: depth + 1]) for depth in range(len(parts))]


def inside(level, executors):
    return [each for each in executors if f"{each.app.queue}.".startswith(f"{level}.")]


def use(executors, resource):
    return sum(each.group.needs(resource) for each in executors)


def by_app(executors):
    found = {}
    for each in executors:
        found.setdefault(each.app, []).append(each)
    return found
