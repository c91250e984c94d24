"""Numbers and lengths of time, as a table's cells spell them."""

import re
from contextlib import suppress

from offerkit.model.durations import MAX_DURATION, parse_duration
from offerkit.model.errors import quote

_BLANKS = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown", "\\n"})
_PLAIN = re.compile(r"[+-]?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][+-]?\d{1,2})?", re.A)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' \u00a0\u202f])\d{3}(?:\1\d{3}){0,5}([.,]\d{1,20})?")
_CLOCK = re.compile(
    r"(?:(\d{1,6})(?:-| days?,? ))?(\d{1,7})(?::([0-5]?\d))?(?::([0-5]?\d))?(\.\d{1,9})?", re.A
)


def is_blank(text: str) -> bool:
    """Whether a cell is empty, or holds what some program writes for no value."""
    return text.lower() in _BLANKS


def number_in(text: str, delimiter: str) -> float | None:
    """The number in a cell, or `None`. Raises `ValueError` for one that has two readings."""
    if len(text) < 20 and text.isascii() and text.isdigit():
        return float(text)
    if grouped := _GROUPED.fullmatch(text):
        mark, decimals = grouped.groups()
        if mark in ",." and text.count(mark) == 1 and not decimals:
            # Where commas part the cells, the decimal mark is a point. Semicolons suggest a comma.
            if delimiter == ";" or (mark == "," and delimiter != ","):
                whole, fraction = text.replace(mark, ""), text.replace(mark, ".")
                raise ValueError(f"{quote(text)} is ambiguous; write {whole} or {fraction}0")
            text = text.replace(",", "")
        elif not decimals or decimals[0] != mark:
            text = text.replace(mark, "")
    text = text.replace(",", ".").replace("\N{MINUS SIGN}", "-")
    return float(text) if _PLAIN.fullmatch(text) else None


def read_number(text: str, delimiter: str, most: float, least: float = 0) -> float:
    number = number_in(text, delimiter)
    if number is None:
        raise ValueError(f"{quote(text)} is not a number")
    if number < least:
        raise ValueError(f"{quote(text)} is {f'less than {least:,}' if least else 'negative'}")
    if number > most:
        raise ValueError(f"{quote(text)} is over the limit of {most:,}")
    return number


def read_whole(text: str, delimiter: str, most: int, least: int = 0) -> int:
    number = read_number(text, delimiter, most, least)
    if not number.is_integer():
        raise ValueError(f"{quote(text)} is not a whole number")
    return int(number)


def read_span(text: str, delimiter: str) -> float:
    """Reads seconds, `1h30m`, and Slurm's `MM:SS`, `HH:MM:SS` and `D-HH[:MM[:SS]]`."""
    seconds = number_in(text, delimiter)
    if seconds is None and (clock := _CLOCK.fullmatch(text)):
        days, *parts, fraction = clock.groups()
        units = (3600, 60, 1) if days or parts[2] else (60, 1, 0)
        seconds = int(days or 0) * 86400 + float(fraction or 0)
        seconds += sum(int(part or 0) * unit for part, unit in zip(parts, units, strict=True))
    if seconds is None:
        with suppress(ValueError):
            return parse_duration(text.lower())
        raise ValueError(f"{quote(text)} is not a duration such as 90, 1h30m or 1-12:00:00")
    if not 0 <= seconds <= MAX_DURATION:
        raise ValueError(f"{quote(text)} is {'negative' if seconds < 0 else 'over 100 years'}")
    return seconds


def read_limit(text: str, delimiter: str) -> float | None:
    """A time limit, or `None` for every way of saying that there is none."""
    if is_blank(text) or text.lower() in ("unlimited", "infinite", "partition_limit", "invalid"):
        return None
    return read_span(text, delimiter) or None
