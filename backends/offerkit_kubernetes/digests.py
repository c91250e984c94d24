"""Keeping a map up to date with a watch."""

from typing import Any


def merge(known: dict[str, Any], digests: dict[str, Any], complete: bool) -> dict[str, Any]:
    """Takes in a watch's digests, and returns the earlier value of each key that has changed."""
    earlier = {}
    for key, digest in (dict.fromkeys(known) | digests if complete else digests).items():
        if digest != known.get(key):
            earlier[key] = known.pop(key, None)
            if digest is not None:
                known[key] = digest
    return earlier
