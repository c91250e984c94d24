"""Field types for settings and files, which people write as text.

They only describe themselves to pydantic, so that plain dataclasses can be read from a file
without the core or a backend depending on it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from annotated_types import Ge, Gt, Le

from offerkit.model.durations import parse_duration
from offerkit.model.errors import FieldError, quote
from offerkit.model.ports import Ranges, parse_ranges
from offerkit.model.resources import GPU, parse_amount, resource_name


def as_text(value: object) -> str:
    """A single value as it was typed. Numbers and booleans come from JSON and from Python."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise ValueError("expected a single value")
    text = str(value)
    if "\0" in text:
        raise ValueError("contains a NUL character")
    if not text.isascii() and any("\ud800" <= letter <= "\udfff" for letter in text):
        raise ValueError("contains half of a Unicode surrogate pair")
    return text


@dataclass(frozen=True, eq=False)
class Parsed:
    """Marks a field that `parse` reads; `schema` is its JSON Schema."""

    parse: Callable[[Any], Any]
    schema: dict[str, Any]

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return {"type": "function-plain", "function": {"type": "no-info", "function": self.parse}}

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: Any) -> dict[str, Any]:
        return dict(self.schema)


def _read_duration(value: object) -> float:
    return parse_duration(as_text(value))


def _read_period(value: object) -> float:
    seconds = _read_duration(value)
    if seconds < 0.001:
        raise ValueError("must be at least 1ms")
    return seconds


def _read_ranges(value: object) -> Ranges:
    parts = value if isinstance(value, list) else [value]
    return parse_ranges(",".join(map(as_text, parts))) if parts else ()


def _read_label(value: object) -> str:
    label = as_text(value)
    if not label or len(label) > 317 or any(each.isspace() or each in ",=" for each in label):
        raise ValueError(f"{quote(label)} is not the key of one node label, such as rack")
    return label


def _read_path(value: object) -> str:
    if not as_text(value).startswith("/"):
        raise ValueError(f"{quote(value)} is not an absolute path")
    return as_text(value)


def read_map(value: Any, read: Callable[[str, str], Any]) -> dict[str, Any]:
    """Reads a mapping of the user's own keys, and blames the key whose value is wrong."""
    if not isinstance(value, dict):
        raise ValueError("expected a mapping of keys to values")
    result = {}
    # Here a key that was left blank, or `null`, has a value like any other.
    for key, item in (value | getattr(value, "blank", {})).items():
        try:
            if not as_text(key):
                raise ValueError("the key is empty")
            result[as_text(key)] = read(as_text(key), as_text(item))
        except ValueError as error:
            raise FieldError(str(error), str(key)) from None
    return result


def map_of(read: Callable[[str, str], Any], values: dict[str, Any]) -> Parsed:
    schema = {"type": "object", "additionalProperties": values}
    return Parsed(lambda value: read_map(value, read), schema)


def read_amount(name: str, text: str) -> int:
    return parse_amount(resource_name(name), text)


def _read_amounts(value: object) -> dict[str, int]:
    return {resource_name(name): amount for name, amount in read_map(value, read_amount).items()}


SCALAR = {"type": ["string", "number", "boolean"]}
QUANTITY = {"type": ["string", "number"]}

Text = Annotated[str, Parsed(as_text, SCALAR)]
Label = Annotated[str, Parsed(_read_label, SCALAR)]  # A node label's key.
AbsolutePath = Annotated[str, Parsed(_read_path, {"type": "string"})]
Duration = Annotated[float, Parsed(_read_duration, QUANTITY)]
Period = Annotated[float, Parsed(_read_period, QUANTITY)]  # A duration above zero.
PortRanges = Annotated[Ranges, Parsed(_read_ranges, {"type": ["string", "integer", "array"]})]
_AMOUNTS = {"type": "object", "additionalProperties": QUANTITY}
Amounts = Annotated[dict[str, int], Parsed(_read_amounts, _AMOUNTS)]
GpusByModel = Annotated[dict[str, int], map_of(lambda _, text: parse_amount(GPU, text), QUANTITY)]
Share = Annotated[float, Ge(0), Le(1)]
Positive = Annotated[int, Gt(0), Le(10**9)]


class Section:
    """The base of a dataclass that is read from a file. Unknown keys are errors."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "allow_inf_nan": False}
