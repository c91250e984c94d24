"""The devices that a node of a cluster file lists."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

from msgspec.structs import replace
from pydantic import BeforeValidator, Field, model_validator

from offerkit.files.documents import Plain
from offerkit.files.limits import MAX_DEVICE_KEYS, MAX_NODE_DEVICES
from offerkit.files.taints import TaintEntry
from offerkit.files.validation import Schema
from offerkit.model.devices import Consumable, Device
from offerkit.model.errors import FieldError, quote, suggest
from offerkit.model.fields import QUANTITY, SCALAR, Parsed, Text, as_text, map_of
from offerkit.model.resources import (
    CPU,
    GPU,
    MEMORY,
    MILLI,
    PODS,
    check_gpu_total,
    format_amount,
    is_bytes,
    parse_amount,
    resource_name,
)

_INTEGER = re.compile(r"0|-?[1-9]\d{0,18}", re.A)
_NUMBERED = re.compile(r"(.*)-(0|[1-9]\d{0,8})", re.A | re.S)


def _read_name(value: object) -> str:
    if not (name := as_text(value)) or len(name) > 1024:
        raise ValueError("a device's name has from 1 to 1,024 characters")
    return name


def _read_served(value: object) -> str:
    name = resource_name(as_text(value))
    if name in (CPU, PODS) or is_bytes(name):
        raise ValueError(f"{name} is not counted in devices")
    if name != value:
        raise ValueError("write gpu here, and the vendor as the node's gpu_vendor")
    return str(name)


def _read_size(value: object) -> int:
    """A capacity may be bytes or a count, whatever its name. Either is rounded up."""
    return parse_amount(MEMORY, as_text(value))


def _read_worth(value: object) -> int:
    if (worth := parse_amount(GPU, as_text(value))) > MILLI:
        raise ValueError("a device counts as one GPU at most; for more of them, give a count")
    return worth


def _read_attribute(value: object) -> str | int:
    if isinstance(value, Plain) and _INTEGER.fullmatch(value):
        return int(value)
    if isinstance(value, str):
        return str(value)
    return value if type(value) is int else as_text(value)


def _few(value: Any) -> Any:
    if isinstance(value, dict) and len(value) > MAX_DEVICE_KEYS:
        raise ValueError(f"over the limit of {MAX_DEVICE_KEYS} keys")
    return value


def _in_full(value: Any) -> Any:
    return value if isinstance(value, dict) else {"value": value}


Size = Annotated[int, Parsed(_read_size, QUANTITY)]
Counters = Annotated[dict[str, int], map_of(lambda _, text: _read_size(text), QUANTITY)]
Attribute = Annotated[str | int, Parsed(_read_attribute, SCALAR)]


class CapacityEntry(Schema):
    value: Size
    default: Size | None = None
    least: Size = 0
    most: Size | None = None
    step: Size = 1
    values: list[Size] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_a_step(self) -> Self:
        if not self.step:
            raise FieldError("must be at least 1", "step")
        return self

    def to_consumable(self, name: str) -> Consumable:
        values = tuple(sorted(self.values))
        return Consumable(name, self.value, self.default, self.least, self.most, self.step, values)


Capacity = Annotated[
    CapacityEntry, BeforeValidator(_in_full, json_schema_input_type=CapacityEntry | Size)
]


class DeviceEntry(Schema):
    name: Annotated[str, Parsed(_read_name, SCALAR)]
    count: Annotated[int, Field(ge=0, le=MAX_NODE_DEVICES)] | None = None
    serves: list[Annotated[str, Parsed(_read_served, SCALAR)]] = Field(default_factory=list)
    selections: list[Text] = Field(default_factory=list)
    gpu: Annotated[int, Parsed(_read_worth, QUANTITY)] | None = None
    model: Text = ""
    aliases: list[Text] = Field(default_factory=list)
    attributes: Annotated[dict[Text, Attribute], BeforeValidator(_few)] = Field(
        default_factory=dict
    )
    capacity: Annotated[dict[Text, Capacity], BeforeValidator(_few)] = Field(default_factory=dict)
    shareable: bool = False
    taints: list[TaintEntry] = Field(default_factory=list)
    counters: Counters = Field(default_factory=dict)
    partial: bool = False

    @model_validator(mode="after")
    def _whole_gpu(self) -> Self:
        if GPU in self.sets and self.gpu not in (None, MILLI):
            raise FieldError("a device that serves gpu counts as 1", "gpu")
        return self

    @property
    def sets(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.serves, *self.selections]))

    @property
    def number(self) -> int:
        return 1 if self.count is None else self.count

    @property
    def details(self) -> int:
        """The number of things that are said of each of its devices."""
        lists = (self.sets, self.aliases, self.attributes, self.taints, self.counters)
        return sum(map(len, lists)) + sum(1 + len(each.values) for each in self.capacity.values())

    def to_devices(self) -> Iterator[Device]:
        device = Device(
            self.name,
            self.sets,
            MILLI if GPU in self.sets else self.gpu or 0,
            tuple(filter(None, [self.model, *self.aliases])),
            tuple(self.attributes.items()),
            tuple(each.to_consumable(name) for name, each in self.capacity.items()),
            self.shareable,
            tuple(taint.to_taint() for taint in self.taints),
            tuple(self.counters.items()),
            self.partial,
        )
        if self.count is None:
            return iter([device])
        return (replace(device, id=f"{self.name}-{n}") for n in range(self.count))


def check_devices(entries: Sequence[DeviceEntry], counters: dict[str, int]) -> None:
    """Checks what holds between the devices of one node, without making them."""
    counts = {entry.name: entry.count for entry in entries if entry.count is not None}
    seen, total = set(), 0
    for place, entry in enumerate(entries):
        key, numbered = (entry.name, entry.count is None), _NUMBERED.fullmatch(entry.name)
        among = entry.count is None and numbered and int(numbered[2]) < counts.get(numbered[1], 0)
        if key in seen or among:
            cause = f"the device name {quote(entry.name)} is repeated"
            raise FieldError(cause, "devices", place, "name")
        seen.add(key)
        if (total := total + entry.number) > MAX_NODE_DEVICES:
            cause = f"over the limit of {MAX_NODE_DEVICES:,} devices on a node"
            raise FieldError(cause, "devices", place)
        for name in (name for name in entry.counters if name not in counters):
            cause = f"the node has no such counter{suggest(name, counters)}"
            raise FieldError(cause, "devices", place, "counters", name)


def served_amounts(entries: Sequence[DeviceEntry], given: dict[str, int]) -> dict[str, int]:
    """The node's amounts of what its devices serve. Those that it gives itself must agree."""
    names = {GPU, *given, *(name for entry in entries for name in entry.serves)}
    served: Counter[str] = Counter()
    for entry in (entry for entry in entries if entry.number):
        served.update({name: entry.number for name in entry.sets if name in names})
    amounts = {name: count * MILLI if name == GPU else count for name, count in served.items()}
    for name, amount in amounts.items():
        if given.get(name, amount) != amount:
            cause = f"is {format_amount(name, given[name])}, but its devices serve {served[name]}"
            raise FieldError(f"{cause}; leave it out", "resources", name)
    try:
        check_gpu_total(amounts.get(GPU, 0))
    except ValueError as error:
        raise FieldError(str(error), "devices") from None
    return amounts
