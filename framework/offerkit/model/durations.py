"""Durations as people write them, in seconds."""

import math
import re

from offerkit.model.errors import quote

MAX_DURATION = 100 * 365 * 86400

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_NUMBER = r"(?:\d{1,15}(?:\.\d{0,15})?|\.\d{1,15})"
_PART = re.compile(rf"({_NUMBER}) ?(ms|[dhms]) ?", re.A)
_DURATION = re.compile(rf"(?:{_PART.pattern}){{1,5}}", re.A)


def parse_duration(text: str) -> float:
    """Reads `90`, `90s`, `1h30m`, `2d` and `250ms`."""
    text = text.strip()
    if text.startswith("-"):
        raise ValueError(f"{quote(text)} is negative")
    if re.fullmatch(_NUMBER, text, re.A):
        seconds = float(text)
    elif _DURATION.fullmatch(text):
        seconds = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
    else:
        raise ValueError(f"{quote(text)} is not a duration such as 90s, 15m or 1h30m")
    if seconds > MAX_DURATION:
        raise ValueError(f"{quote(text)} is longer than 100 years")
    return seconds


def show_duration(seconds: float) -> str:
    """The two largest units, as in `1h30m`."""
    if seconds < 59.95:
        return f"{round(seconds, 1):g}s"
    rest = round(seconds)
    parts: list[str] = []
    for unit in "dhms":
        count, rest = divmod(rest, int(_UNITS[unit]))
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2])


def show_bound(seconds: float) -> str:
    """An upper bound, as `show_duration` has it but never rounded down."""
    seconds = round(seconds, 3)  # The difference of two Unix times is not exact.
    steps = ((86400, 3600), (3600, 60), (60, 1))
    step = next((step for above, step in steps if seconds > above), 0.1)
    return show_duration(math.ceil(round(seconds / step, 9)) * step)


def time_left(until: float | None, now: float) -> str | None:
    return show_bound(until - now) if until and until > now else None


def time_since(moment: float, now: float) -> str:
    return show_duration(max(now - moment, 0))
