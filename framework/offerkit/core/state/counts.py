"""Counting by key, where a key whose count is zero is left out."""

from typing import TypeVar

K = TypeVar("K")


def add_count(counts: dict[K, int], key: K, change: int) -> None:
    if count := counts.get(key, 0) + change:
        counts[key] = count
    else:
        del counts[key]
