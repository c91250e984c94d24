"""Checking a document against a schema, with one plain message for the first mistake."""

import math
from dataclasses import is_dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar, cast

from pydantic import BaseModel, ConfigDict, GetPydanticSchema, TypeAdapter, ValidationError

from offerkit.files.origins import Location, Origin
from offerkit.files.source import mistake
from offerkit.files.stopping import Entries, stopping_early
from offerkit.model.errors import InputError, quote, suggest

T = TypeVar("T")

_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")
_EXPECTED = {
    "model_type": "a mapping of keys to values",
    "dataclass_type": "a mapping of keys to values",
    "dict_type": "a mapping of keys to values",
    "list_type": "a list",
    "tuple_type": "a list",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "float_parsing": "a number",
    "float_type": "a number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
}


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    most_entries: ClassVar[float] = math.inf  # Mappings with fixed keys, in a whole document.

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        return stopping_early(source, handler)


@cache
def adapter(schema: Any) -> TypeAdapter[Any]:
    # A section of the settings is a plain dataclass, with no hook of its own.
    hooked = Annotated[schema, GetPydanticSchema(stopping_early)]
    return TypeAdapter(hooked if is_dataclass(schema) else schema)


def field_name(location: Location) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{quote(step)[1:-1]}" for step in location)
    return "".join(steps).removeprefix(".")


def validate_at(schema: type[T], origin: Origin) -> T:
    return validate(schema, origin.value, origin)


def validate(schema: type[T], document: Any, origin: Origin | None = None) -> T:
    entries = Entries(getattr(schema, "most_entries", math.inf))
    try:
        result: T = adapter(cast(Any, schema)).validate_python(document, context=entries)
    except ValidationError as failure:
        # A misspelt key is also a missing one, and the misspelling is what to report.
        error = min(failure.errors(), key=lambda error: error["type"] not in _UNKNOWN_KEY)
        inner = getattr(error.get("ctx", {}).get("error"), "location", ())
        location = [step for step in (*error["loc"], *inner) if step != "[key]"]
        cause, field = _cause(schema, error), field_name(location)
        if origin is None:
            raise InputError(f"{field}: {cause}" if field else cause, field or None) from None
        raise mistake(origin.path, origin.line(location), cause, field or None) from None
    return result


def _cause(schema: Any, error: Any) -> str:
    kind, value = error["type"], error["input"]
    if kind in _UNKNOWN_KEY:
        *parents, key = error["loc"]
        if 0 < len(parents) <= 2 and key != "name" and key in _keys_at(schema, ()):
            return "unknown key here; it belongs at the top level"
        return "unknown key" + suggest(str(key), _keys_at(schema, parents))
    if kind == "missing":
        return "required, but missing"
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind in _EXPECTED:
        # A misplaced value may be a secret, so only a number's or a switch's is repeated.
        shown = f", not {quote(value)}" if kind.endswith("_parsing") else ""
        return f"expected {_EXPECTED[kind]}{shown}"
    return str(error["msg"]).replace("Input should", "must").replace(" after validation", "")


def _keys_at(schema: Any, location: Location) -> list[str]:
    root = adapter(schema).json_schema()

    def resolve(node: dict[str, Any]) -> dict[str, Any]:
        node = node.get("anyOf", [node])[0]
        found: dict[str, Any] = (
            root["$defs"][node["$ref"].split("/")[-1]] if "$ref" in node else node
        )
        return found

    node = resolve(root)
    for step in location:
        inner = node.get("properties", {}).get(step) or node.get("items")
        node = resolve(inner or node.get("additionalProperties") or {})
    return list(node.get("properties", ()))
