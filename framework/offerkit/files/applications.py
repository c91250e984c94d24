"""One application as a workload file or a request spells it."""

import re
from functools import cached_property
from typing import Annotated, Any, Self

import msgspec
from msgspec.structs import replace
from pydantic import Field, model_validator
from pydantic.alias_generators import to_camel, to_snake

from offerkit.files.affinity import Affinity, SpreadEntry, TolerationEntry
from offerkit.files.documents import typed
from offerkit.files.limits import MAX_ENTRIES, MAX_GROUPS
from offerkit.files.validation import Schema
from offerkit.files.values import Name, Resources, TextMap, one_vendor, resources_field
from offerkit.model.applications import (
    DEFAULT_GRACE_PERIOD,
    DEFAULT_QUEUE,
    DEFAULT_RETRIES,
    MAX_EXECUTORS,
    After,
    Application,
    Group,
    Mount,
    OnFailure,
    OnTimeout,
    Process,
    Restart,
    When,
)
from offerkit.model.commands import variable_name
from offerkit.model.constraints import Constraint, parse_constraints
from offerkit.model.errors import FieldError, quote
from offerkit.model.fields import (
    QUANTITY,
    SCALAR,
    AbsolutePath,
    Duration,
    Label,
    Parsed,
    Period,
    Positive,
    Text,
    as_text,
    map_of,
)
from offerkit.model.pod_rules import MAX_LABELS, RULE_KEYS, add_pod_rules, excess, total_excess
from offerkit.model.ports import ANY_PORT, MAX_PORT
from offerkit.model.resources import DEFAULT_GPU_VENDOR, GPU, MEMORY, check_gpu_ask, parse_amount
from offerkit.model.shapes import Rules, Shape, Topology, make_shape

_BLOCKS = ("fake", "kubernetes", "mesos")
_RULE_FIELDS = set(map(to_snake, RULE_KEYS))


def _read_port(name: str, text: str) -> int:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", name):
        raise ValueError("a port's name has letters, digits, '-' and '_'")
    if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) > MAX_PORT:
        raise ValueError(f"{quote(text)} is not a port from 1 to {MAX_PORT}, or 0 for any")
    return int(text)


def _read_variable(name: str, text: str) -> str:
    if "=" in name:
        raise ValueError("a variable's name cannot contain '='")
    return text


def _read_command(value: Any) -> tuple[str, ...] | str:
    command = tuple(map(as_text, value)) if isinstance(value, list) else as_text(value)
    if not command:
        raise ValueError("the command is empty")
    return command


def _read_block(value: Any) -> Any:
    if not isinstance(value, dict):
        raise ValueError("expected a mapping of keys to values")
    block = typed(value)
    try:
        msgspec.json.encode(block)
    except UnicodeEncodeError:
        raise ValueError("contains half of a Unicode surrogate pair") from None
    return block


Count = Annotated[int, Field(ge=0, le=MAX_EXECUTORS)]
Block = Annotated[dict[str, Any], Parsed(_read_block, {"type": "object"})]
Bytes = Annotated[int, Parsed(lambda value: parse_amount(MEMORY, as_text(value)), QUANTITY)]
CommandLine = Annotated[Any, Parsed(_read_command, {"type": ["string", "array"], "items": SCALAR})]
Constraints = Annotated[
    tuple[Constraint, ...],
    Parsed(lambda value: parse_constraints(as_text(value)), {"type": "string"}),
]


class MountEntry(Schema):
    host: AbsolutePath
    path: AbsolutePath
    read_only: bool = False


class FakeBlock(Schema):
    exit_code: Annotated[int, Field(ge=0, le=255)] = 0


class GroupEntry(Schema):
    name: Name
    resources: Annotated[Resources, resources_field(check_gpu_ask)]
    count: Count = 1
    min: Count = 0
    gpu_vendor: Text | None = None
    gpu_models: list[Text] = Field(default_factory=list)
    ports: Annotated[dict[str, int], map_of(_read_port, QUANTITY)] = Field(default_factory=dict)
    node_selector: TextMap = Field(default_factory=dict)
    affinity: Affinity | None = None
    tolerations: list[TolerationEntry] = Field(default_factory=list)
    topology_spread_constraints: list[SpreadEntry] = Field(default_factory=list)
    constraints: Constraints = ()
    max_per_node: Positive | None = None
    image: Text | None = None
    command: CommandLine = None
    env: Annotated[dict[str, str], map_of(_read_variable, SCALAR)] = Field(default_factory=dict)
    mounts: list[MountEntry] = Field(default_factory=list)
    shm: Bytes | None = None
    fake: FakeBlock | None = None
    kubernetes: Block | None = None
    mesos: Block | None = None
    leader: bool = False
    retries: Annotated[int, Field(ge=0, le=10**6)] = DEFAULT_RETRIES
    max_runtime: Period | None = None
    grace_period: Duration = DEFAULT_GRACE_PERIOD
    preemptible: bool = True
    runs_for: Duration | None = None
    working_dir: AbsolutePath | None = None
    parallelism: Annotated[int, Field(ge=1, le=MAX_EXECUTORS)] | None = None
    restart: Restart = Restart.ON_FAILURE
    on_timeout: OnTimeout = OnTimeout.RETRY

    @model_validator(mode="after")
    def _one_kind_of_work(self) -> Self:
        if self.parallelism and self.min:
            raise FieldError("a gang starts together, so it cannot go with min", "parallelism")
        if self.restart is Restart.ALWAYS:
            if self.parallelism:
                raise FieldError("a service never makes way for the next; set count", "parallelism")
            if self.on_timeout is OnTimeout.FAIL:
                raise FieldError("with restart: always, no end is final", "on_timeout")
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not any(self.resources.amounts.values()):
            raise FieldError("an executor must ask for something", "resources")
        if self.min > self.count:
            raise FieldError(f"{self.min} is more than the count of {self.count}", "min")
        if self.gpu_models and not self.resources.amounts.get(GPU):
            raise FieldError("the resources ask for no GPU", "gpu_models")
        self.gpu_vendor = one_vendor(self.resources, self.gpu_vendor)
        seen: dict[object, str] = {}
        for name, port in self.ports.items():
            if port != ANY_PORT and seen.setdefault(port, name) != name:
                raise FieldError(f"port {port} is already {seen[port]!r}", "ports", name)
            if seen.setdefault(variable := variable_name(name), name) != name:
                raise FieldError(f"{seen[variable]!r} also gives PORT_{variable}", "ports", name)
        if cause := excess(self.shape):
            raise ValueError(cause)
        return self

    @cached_property
    def shape(self) -> Shape:
        return make_shape(self.resources.amounts, self.ports, self._rules())

    def _rules(self) -> Rules:
        rules = Rules(
            gpu_vendor=self.gpu_vendor or DEFAULT_GPU_VENDOR,
            gpu_models=tuple(sorted(set(self.gpu_models))),
            constraints=self.constraints,
            max_per_node=self.max_per_node,
        )
        if _RULE_FIELDS.isdisjoint(self.model_fields_set):
            return rules
        spec = self.model_dump(include=_RULE_FIELDS, by_alias=True)
        return add_pod_rules(rules, {to_camel(key): value for key, value in spec.items()})

    def to_group(self, topology: Topology | None = None) -> Group:
        shape = self.shape
        if topology:
            shape = replace(shape, rules=replace(shape.rules, topology=topology))
        process = Process(
            image=self.image or None,
            command=self.command,
            env=self.env,
            mounts=tuple(Mount(mount.host, mount.path, mount.read_only) for mount in self.mounts),
            shm=self.shm,
            blocks={name: dict(block) for name in _BLOCKS if (block := getattr(self, name))},
            runs_for=self.runs_for,
            working_dir=self.working_dir,
        )
        return Group(
            name=self.name,
            shape=shape,
            count=self.count,
            min=self.min,
            leader=self.leader,
            retries=self.retries,
            max_runtime=self.max_runtime,
            grace_period=self.grace_period,
            preemptible=self.preemptible,
            process=process,
            parallelism=self.parallelism,
            restart=self.restart,
            on_timeout=self.on_timeout,
        )


class TopologyEntry(Schema):
    required: Label | None = None
    preferred: Label | None = None

    def to_topology(self) -> Topology | None:
        preferred = None if self.preferred == self.required else self.preferred
        return Topology(self.required, preferred) if self.required or preferred else None


class AfterEntry(Schema):
    application: Name
    when: When = When.FINISHED

    @model_validator(mode="before")
    @classmethod
    def _named(cls, value: object) -> object:
        return value if isinstance(value, dict) else {"application": value}


class ApplicationEntry(Schema):
    most_entries = MAX_ENTRIES

    name: Name
    executors: Annotated[list[GroupEntry], Field(min_length=1, max_length=MAX_GROUPS)]
    queue: Text = DEFAULT_QUEUE
    priority: Annotated[int, Field(ge=-(2**31), lt=2**31)] = 0
    labels: TextMap = Field(default_factory=dict)
    annotations: TextMap = Field(default_factory=dict)
    on_failure: OnFailure | None = None
    submit_at: Duration = 0.0
    topology: TopologyEntry | None = None
    after: list[AfterEntry] = Field(default_factory=list)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names: set[str] = set()
        for place, group in enumerate(self.executors):
            if group.name in names:
                raise FieldError(f"the name {group.name!r} is repeated", "executors", place, "name")
            names.add(group.name)
        if sum(group.count for group in self.executors) > MAX_EXECUTORS:
            raise FieldError(f"an application has at most {MAX_EXECUTORS:,} executors", "executors")
        if len(self.labels) > MAX_LABELS:
            raise FieldError(f"an application has at most {MAX_LABELS:,} labels", "labels")
        if len(self.executors) > 1 and (cause := total_excess(g.shape for g in self.executors)):
            raise FieldError(cause, "executors")
        return self

    def to_application(self) -> Application:
        topology = self.topology.to_topology() if self.topology else None
        return Application(
            name=self.name,
            groups=tuple(group.to_group(topology) for group in self.executors),
            queue=self.queue,
            priority=self.priority,
            labels=self.labels,
            annotations=self.annotations,
            on_failure=self.on_failure,
            submit_at=self.submit_at,
            after=tuple(After(each.application, each.when) for each in self.after),
        )
