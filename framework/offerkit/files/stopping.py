"""Making pydantic stop early. Left alone, it lists every mistake of a million."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any


@dataclass
class Entries:
    """A validation's context: how many mappings with fixed keys it may read, and has read."""

    most: float
    seen: int = 0


def _enter(known_keys: int, value: Any, info: Any) -> Any:
    """Counts an entry, and cuts its keys where an unknown one must have come."""
    if entries := info.context:
        entries.seen += 1
        if entries.seen > entries.most:
            raise ValueError(f"over the limit of {entries.most:,} entries")
    if isinstance(value, dict) and len(value) > known_keys + 1:
        return dict(islice(value.items(), known_keys + 1))
    return value


def stopping_early(source: Any, handler: Any) -> Any:
    """The core schema of `source`, with every list in it stopping at its first mistake."""
    schema = handler(source)
    left, followed = [schema], set()
    while left:
        node = left.pop()
        if isinstance(node, list):
            left += node
        elif isinstance(node, dict):
            _change(node)
            left += node.values()
            if node.get("type") == "definition-ref" and node["schema_ref"] not in followed:
                followed.add(node["schema_ref"])
                left.append(handler.resolve_ref_schema(node))
    return schema


def _change(node: dict[str, Any]) -> None:
    if node.get("type") in ("list", "tuple"):
        node["fail_fast"] = True
    elif node.get("type") in ("model", "dataclass") and "fields" in (inner := node["schema"]):
        enter = {"type": "with-info", "function": partial(_enter, len(inner["fields"]))}
        node["schema"] = {"type": "function-before", "function": enter, "schema": inner}
