"""Ordering and showing names that others chose."""

import re

from offerkit.model.errors import printable

_NUMBER = re.compile(r"([0-9]+)")
_PIECE = re.compile(r"[^-_./]*[-_./]+|[^-_./]+")
_SHORT = 24  # Characters. So many fit in a line on any phone.


def natural(name: str) -> tuple[list[object], str]:
    """A key by which `n-9` comes before `n-10`."""
    parts = enumerate(_NUMBER.split(name.casefold()))
    digits = ((place, part.lstrip("0") if place % 2 else part) for place, part in parts)
    return [(len(part), part) if place % 2 else part for place, part in digits], name


def words(name: str) -> list[list[str]]:
    """Each word as the pieces between which a line may break. Only a long one has several."""
    return [
        _PIECE.findall(word) if len(word) > _SHORT else [word]
        for word in printable(name).split(" ")
    ]


def without_folders(titles: list[str]) -> list[str]:
    """The titles of runs, without as many leading folders as leaves them different."""
    for kept in range(max(title.count("/") for title in titles)):
        short = [re.sub(rf"\S*/(?=(?:[^\s/]*/){{{kept}}})", "", title) for title in titles]
        if len(set(short)) == len(titles):
            return short
    return titles
