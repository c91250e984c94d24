"""The syntax tree of an expression, read from and written to the protobuf form of cel.expr."""

from collections.abc import Iterator
from typing import Any

# A message, by its fields' names. A field that `_SCHEMA` does not name is dropped.
Tree = dict[str, Any]

_PARSED = b"type.googleapis.com/cel.expr.ParsedExpr"
# Each field's name and type. The name of a repeated one ends in s.
_SCHEMA: dict[str, dict[int, tuple[str, str]]] = {
    "Any": {1: ("url", "raw"), 2: ("value", "raw")},
    "Parsed": {2: ("expr", "Expr")},
    "Checked": {4: ("expr", "Expr")},
    "Expr": {
        3: ("constant", "raw"),
        4: ("ident", "Ident"),
        5: ("select", "Select"),
        6: ("call", "Call"),
        7: ("list", "List"),
        8: ("map", "Map"),
        9: ("loop", "Loop"),
    },
    "Ident": {1: ("name", "text")},
    "Select": {1: ("operand", "Expr"), 2: ("field", "text"), 3: ("test", "raw")},
    "Call": {1: ("target", "Expr"), 2: ("function", "text"), 3: ("args", "Expr")},
    "List": {1: ("elements", "Expr"), 2: ("optional", "raw")},
    "Map": {1: ("message", "text"), 2: ("entries", "Entry")},
    "Entry": {
        2: ("field", "text"),
        3: ("key", "Expr"),
        4: ("value", "Expr"),
        5: ("optional", "raw"),
    },
    "Loop": {
        1: ("item", "text"),
        8: ("second_item", "text"),
        2: ("range", "Expr"),
        3: ("accumulator", "text"),
        4: ("start", "Expr"),
        5: ("condition", "Expr"),
        6: ("step", "Expr"),
        7: ("result", "Expr"),
    },
}
_STRING = 6  # The field of a constant.


def read(serialized: bytes) -> Tree:
    packed = _decode(serialized, "Any")
    tree: Tree = _decode(packed["value"], "Parsed" if packed["url"] == _PARSED else "Checked")[
        "expr"
    ]
    return tree


def write(tree: Tree) -> bytes:
    return _encode({"url": _PARSED, "value": _encode({"expr": tree}, "Parsed")}, "Any")


def string(text: str) -> Tree:
    return {"constant": _field(_STRING, text.encode())}


def parts(tree: Tree) -> Iterator[Tree]:
    """The expressions directly inside one."""
    [body] = tree.values()
    for holder in body.get("entries", [body]) if isinstance(body, dict) else ():
        for value in holder.values():
            if isinstance(value, dict | list):
                yield from value if isinstance(value, list) else [value]


def walk(tree: Tree) -> Iterator[Tree]:
    yield tree
    for part in parts(tree):
        yield from walk(part)


def is_binding(loop: Tree) -> bool:
    """Whether it is what `cel.bind` expands to."""
    return bool(loop["item"] == "#unused")


def _decode(data: bytes, kind: str) -> Tree:
    message: Tree = {}
    for number, raw in _fields(data):
        if number not in _SCHEMA[kind]:
            continue
        name, inner = _SCHEMA[kind][number]
        value = raw if inner == "raw" else raw.decode() if inner == "text" else _decode(raw, inner)
        if name.endswith("s"):
            message.setdefault(name, []).append(value)
        else:
            message[name] = value
    return message


def _fields(data: bytes) -> Iterator[tuple[int, Any]]:
    """These messages have only varints and length-delimited fields."""
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        number, at = _read_varint(data, at)
        if tag & 7:
            yield tag >> 3, data[at : at + number]
            at += number
        else:
            yield tag >> 3, number


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    end = next(place for place in range(at, len(data)) if data[place] < 128) + 1
    return sum((byte & 127) << 7 * n for n, byte in enumerate(data[at:end])), end


def _encode(message: Tree, kind: str) -> bytes:
    fields = []
    for number, (name, inner) in _SCHEMA[kind].items():
        present = message.get(name, [])
        for value in present if isinstance(present, list) else [present]:
            if inner != "raw":
                value = value.encode() if inner == "text" else _encode(value, inner)
            fields.append(_field(number, value))
    return b"".join(fields)


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
