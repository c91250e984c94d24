"""What goes into an evaluation, and the error that may come out."""

from msgspec import Struct


class SelectorError(Exception):
    """An expression has no answer. The message is for whoever wrote it."""


class Facts(Struct, frozen=True, cache_hash=True, array_like=True):
    driver: str
    shareable: bool
    attributes: tuple[tuple[str, str, str | int | bool], ...]  # Name, kind and value.
    capacity: tuple[tuple[str, str], ...]
