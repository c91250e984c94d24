"""What a claim's `spec.devices` asks for, as far as it tells by itself."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import convert

from offerkit.model.devices import MAX_GRANTS, DeviceConstraint, DeviceRequest
from offerkit.model.errors import quote
from offerkit.model.selectors import Toleration
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.decoding import cause_of
from offerkit_kubernetes.dra.classes import Expressions, read_expressions
from offerkit_kubernetes.dra.slices import rounded_up

_OF_A_REQUEST = ("deviceClassName", "selectors", "allocationMode", "count", "tolerations")


class UnmeetableError(Exception):
    """Its message follows the words "its claim NAME"."""


class Way(NamedTuple):
    """A request, or one alternative of a request."""

    request: DeviceRequest  # Without its selection, which depends on the class.
    class_name: str
    expressions: Expressions


class Asked(NamedTuple):
    requests: tuple[tuple[Way, ...], ...]
    constraints: tuple[DeviceConstraint, ...] = ()


def _only(raw: Raw, *known: str) -> Raw:
    """To pass over a field of a later release could give devices that were not meant."""
    for key, value in raw.items():
        if key not in known and value is not None:
            raise UnmeetableError(f"has the field {quote(key)}, which offerkit does not know")
    return raw


def _count(raw: Raw) -> int | None:
    mode = raw.get("allocationMode") or "ExactCount"
    if mode not in ("ExactCount", "All"):
        raise UnmeetableError(f"has the mode {quote(mode)}, which offerkit does not know")
    if (count := convert(raw.get("count", 1), int, strict=False)) < 1 and mode != "All":
        raise ValueError("a count is less than 1")
    return None if mode == "All" else min(count, MAX_GRANTS + 1)


def _toleration(raw: Raw) -> Toleration:
    _only(raw, "key", "operator", "value", "effect", "tolerationSeconds")
    toleration = convert(raw | {"tolerationSeconds": None}, Toleration)
    if toleration.operator not in ("", "Equal", "Exists"):
        operator = quote(toleration.operator)
        raise UnmeetableError(f"has the operator {operator}, which offerkit does not know")
    return toleration


def _way(name: str, raw: Raw) -> Way:
    _only(raw, *_OF_A_REQUEST, "name", "capacity", "adminAccess")
    if raw.get("adminAccess"):
        raise UnmeetableError("asks for adminAccess, which offerkit does not give")
    for selector in raw.get("selectors") or ():
        _only(_only(selector, "cel")["cel"], "expression")
    amounts = _only(raw.get("capacity") or {}, "requests").get("requests") or {}
    capacity = tuple(sorted((key, rounded_up(amount)) for key, amount in amounts.items()))
    tolerations = tuple(map(_toleration, raw.get("tolerations") or ()))
    request = DeviceRequest(name, "", _count(raw), capacity, tolerations)
    return Way(request, convert(raw["deviceClassName"], str), read_expressions(raw))


def _ways(raw: Raw) -> tuple[Way, ...]:
    name = convert(_only(raw, "name", "exactly", "firstAvailable")["name"], str)
    if alternatives := raw.get("firstAvailable"):
        return tuple(_way(f"{name}/{each['name']}", each) for each in alternatives)
    return (_way(name, raw["exactly"]),)


def _covered(named: list[str], requests: tuple[tuple[Way, ...], ...]) -> Iterator[str]:
    names = [way.request.name for ways in requests for way in ways]
    for wanted in named:
        if not (found := [name for name in names if wanted in (name, name.partition("/")[0])]):
            raise ValueError(f"a constraint names {quote(wanted)}, which is no request")
        yield from found


def _constraint(raw: Raw, requests: tuple[tuple[Way, ...], ...]) -> DeviceConstraint:
    distinct = _only(raw, "requests", "matchAttribute", "distinctAttribute").get(
        "distinctAttribute"
    )
    covered = tuple(dict.fromkeys(_covered(raw.get("requests") or [], requests)))
    return DeviceConstraint(
        convert(distinct or raw["matchAttribute"], str), covered, bool(distinct)
    )


def checked(asked: Asked) -> Asked:
    fewest = sum(min(way.request.count or 1 for way in ways) for ways in asked.requests)
    if fewest > MAX_GRANTS:
        raise UnmeetableError(f"asks for more than {MAX_GRANTS} devices, the most for one claim")
    return asked


def read_asked(devices: Raw) -> Asked:
    try:
        _only(devices, "requests", "constraints", "config")
        requests = tuple(map(_ways, devices.get("requests") or ()))
        constraints = tuple(_constraint(c, requests) for c in devices.get("constraints") or ())
    except (AttributeError, LookupError, TypeError, ValueError, msgspec.MsgspecError) as error:
        raise UnmeetableError(f"cannot be read: {cause_of(error)}") from None
    return checked(Asked(requests, constraints))
