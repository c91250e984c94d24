"""One group of executors as a workload file or a request spells it."""

import re
from functools import cached_property
from typing import Annotated, Any, Self

import msgspec
from msgspec.structs import replace
from pydantic import Field, model_validator
from pydantic.alias_generators import to_camel, to_snake

from offerkit.files.affinity import Affinity, SpreadEntry, TolerationEntry
from offerkit.files.documents import typed
from offerkit.files.validation import Schema
from offerkit.files.values import Name, Resources, TextMap, one_vendor, resources_field
from offerkit.model.applications import (
    DEFAULT_GRACE_PERIOD,
    DEFAULT_RETRIES,
    MAX_EXECUTORS,
    Group,
    Mount,
    OnTimeout,
    Process,
    Restart,
)
from offerkit.model.commands import variable_name
from offerkit.model.constraints import Constraint, parse_constraints
from offerkit.model.errors import FieldError, quote
from offerkit.model.fields import (
    QUANTITY,
    SCALAR,
    AbsolutePath,
    Duration,
    Parsed,
    Period,
    Positive,
    Text,
    as_text,
    map_of,
)
from offerkit.model.pod_rules import RULE_KEYS, add_pod_rules, excess
from offerkit.model.ports import ANY_PORT, MAX_PORT
from offerkit.model.resources import DEFAULT_GPU_VENDOR, GPU, MEMORY, check_gpu_ask, parse_amount
from offerkit.model.shapes import Rules, Shape, Topology, make_shape

_RULE_FIELDS = set(map(to_snake, RULE_KEYS))
# A word in the name of a limit, and a key that counts towards it.
_KEY_OF_LIMIT = (
    *((key, key) for key in ("resources", "ports", "tolerations", "affinity")),
    *(("node", key) for key in ("affinity", "node_selector", "constraints", "gpu_models")),
    ("spread", "topology_spread_constraints"),
    *(("selectors", key) for key in ("affinity", "topology_spread_constraints")),
)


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
    indexes: Annotated[list[Count], Field(max_length=MAX_EXECUTORS)] | None = None  # Else all.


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
            keys = (key for word, key in _KEY_OF_LIMIT if word in cause)
            raise FieldError(cause, *[key for key in keys if key in self.model_fields_set][:1])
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

    def _blocks(self) -> dict[str, dict[str, Any]]:
        fake = self.fake.model_dump(exclude_none=True) if self.fake else None
        blocks = {"fake": fake, "kubernetes": self.kubernetes, "mesos": self.mesos}
        return {name: block for name, block in blocks.items() if block}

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
            blocks=self._blocks(),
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
