"""A ResourceSlice as the model's devices, before any selector has judged them."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct, convert

from offerkit.model.devices import Consumable, Device, Quantities
from offerkit.model.resources import clamp_quantity
from offerkit.model.selectors import Taint
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.dra import cel

_MEASURES = {"shares": 0, "memory": 1}  # The capacity that measures a share comes first.
_TYPES = {"int": int, "bool": bool, "version": str, "string": str}
_UNSUPPORTED = {
    "bindingConditions": "have binding conditions",
    "nodeAllocatableResourceMappings": "take of their node's own resources",
}


class Published(NamedTuple):
    device: Device
    facts: cel.Facts
    node: str  # Empty if it is not on just one.
    left_out: str | None  # Completes "devices that ...", if offerkit cannot allocate it.


class Slice(NamedTuple):
    pool: str  # With its driver, as in the ids of its devices.
    generation: int
    slices: int  # In its pool.
    devices: tuple[Published, ...]
    counters: Quantities  # Each is named `driver/pool/set/counter`.


class _PoolNumbers(Struct, rename="camel"):
    generation: int = 0
    resource_slice_count: int = 1


@lru_cache(4096)
def _bounds(quantity: str) -> tuple[int, int]:
    value = clamp_quantity(quantity)
    return math.floor(value), math.ceil(value)


def rounded_down(quantity: object) -> int:
    return _bounds(str(quantity))[0]


def rounded_up(quantity: object) -> int:
    return _bounds(str(quantity))[1]


def driver_of(device: Device) -> str:
    return device.id.partition("/")[0]


def set_of(counter: str) -> str:
    return counter.rpartition("/")[0]


def text_of(device: Device, attribute: str) -> str:
    """An attribute of the driver's own domain, if it is a string."""
    value = dict(device.attributes).get(f"{driver_of(device)}/{attribute}")
    if not isinstance(value, str):
        return ""
    return value.removeprefix("string(")[:-1] if value.startswith("string(") else value


def read_taints(listed: list[Raw] | None) -> tuple[Taint, ...]:
    """Any other effect is only for information."""
    taints = (convert(each, Taint) for each in listed or ())
    return tuple(taint for taint in taints if taint.effect in ("NoSchedule", "NoExecute"))


def _attributes(driver: str, listed: Raw) -> Iterator[tuple[str, str | int]]:
    """Values of different types never come out equal. One that is a list is left out."""
    for name, typed in listed.items():
        for kind in _TYPES.keys() & typed.keys():
            value: str | int = convert(typed[kind], _TYPES[kind])
            plain = kind == "int" or (kind == "string" and not str(value).endswith(")"))
            qualified = name if "/" in name else f"{driver}/{name}"
            yield qualified, value if plain else f"{kind}({value})"


def _consumable(name: str, raw: Raw) -> Consumable:
    policy = raw.get("requestPolicy") or {}
    valid = policy.get("validRange") or {}
    return Consumable(
        name,
        rounded_down(raw["value"]),
        default=rounded_up(policy["default"]) if "default" in policy else None,
        least=rounded_up(valid.get("min", 0)),
        most=rounded_down(valid["max"]) if "max" in valid else None,
        step=max(rounded_up(valid.get("step", 1)), 1),
        values=tuple(sorted(map(rounded_up, policy.get("validValues") or ()))),
    )


def _capacity(listed: Raw) -> tuple[Consumable, ...]:
    names = sorted(listed, key=lambda name: (_MEASURES.get(name.rpartition("/")[2], 2), name))
    return tuple(_consumable(name, listed[name]) for name in names)


def _counters(pool: str, sets: list[Raw] | None, key: str) -> Iterator[tuple[str, object]]:
    for each in sets or ():
        for name, counter in (each.get("counters") or {}).items():
            yield f"{pool}/{each[key]}/{name}", counter["value"]


def _published(driver: str, pool: str, node: str, raw: Raw) -> Published:
    consumed = _counters(pool, raw.get("consumesCounters"), "counterSet")
    device = Device(
        f"{pool}/{raw['name']}",
        attributes=tuple(sorted(dict(_attributes(driver, raw.get("attributes") or {})).items())),
        capacity=_capacity(raw.get("capacity") or {}),
        shareable=convert(raw.get("allowMultipleAllocations") or False, bool),
        taints=read_taints(raw.get("taints")),
        counters=tuple(sorted((name, rounded_up(amount)) for name, amount in consumed)),
    )
    left_out = next((cause for key, cause in _UNSUPPORTED.items() if raw.get(key)), None)
    return Published(
        device, cel.facts(driver, raw), node, left_out if node else "are not on one node"
    )


def read_slice(raw: Raw) -> Slice:
    spec = raw["spec"]
    driver, node = convert(spec["driver"], str), convert(spec.get("nodeName") or "", str)
    pool = f"{driver}/{spec['pool']['name']}"
    devices = () if cel.MISSING else spec.get("devices") or ()
    counters = _counters(pool, spec.get("sharedCounters"), "name")
    numbers = convert(spec["pool"], _PoolNumbers, strict=False)
    return Slice(
        pool,
        numbers.generation,
        numbers.resource_slice_count,
        tuple(_published(driver, pool, node, each) for each in devices),
        tuple((name, rounded_down(amount)) for name, amount in counters),
    )
