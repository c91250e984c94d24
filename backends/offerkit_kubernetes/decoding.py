"""The API server's JSON as data, however deep it is nested, and why an object is unreadable."""

import re
from typing import Any

import msgspec

_DEEPEST = 100  # No field that offerkit reads lies nearly so deep.
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')


def decode(content: bytes) -> dict[str, Any]:
    """Anyone's `managedFields` may be nested deeper than Python can follow."""
    try:
        return msgspec.json.decode(content, type=dict)
    except RecursionError:
        return msgspec.json.decode(_pruned(content), type=dict)


def _pruned(content: bytes) -> bytes:
    """With `null` in place of whatever is nested too deep."""
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(content):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _DEEPEST:
                kept.append(content[start : token.start()])
        elif token[0] in (b"]", b"}"):
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    return b"null".join([*kept, content[start:]])


def cause_of(error: Exception) -> str:
    """Why an object cannot be read, in a few words."""
    return (f"it lacks {error}" if isinstance(error, KeyError) else str(error))[:200]


def dig(raw: Any, path: str) -> Any:
    """What lies at a path such as `spec.items.0.name`, or `None`."""
    for step in path.split("."):
        if isinstance(raw, list) and step.isdecimal() and int(step) < len(raw):
            raw = raw[int(step)]
        elif isinstance(raw, dict):
            raw = raw.get(step)
        else:
            return None
    return raw
