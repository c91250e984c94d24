"""Kubernetes' quantities and versions, and its functions of them and of lists.

The library has no opaque values, so each is a map of one entry, whose text is the same for equal
values. As on the real types, `<`, `+` and `string()` fail on a map. A `ValueError` that a function
raises becomes an error of CEL.
"""

import re
from collections.abc import Callable
from fractions import Fraction
from math import ceil
from typing import Any

Opaque = dict[str, str]

_QUANTITY, _VERSION = "@quantity", "@version"
_NANO = 10**9
_INT64 = 2**63
_MAX_DIGITS = 300  # A double holds no more.

_POWERS = {"n": -9, "u": -6, "m": -3, "": 0} | {u: 3 * n for n, u in enumerate("kMGTPE", 1)}
_AMOUNT = re.compile(r"([+-]?)(\d*)\.?(\d*)(?:([KMGTPE])i|[eE]([+-]?\d+)|([numkMGTPE]?))", re.ASCII)
_NUMBER = r"(?:0|[1-9]\d*)"
_LABEL = rf"(?:{_NUMBER}|\d*[A-Za-z-][\dA-Za-z-]*)"
_SEMVER = re.compile(
    rf"((?:{_NUMBER}\.){{2}}{_NUMBER}(?:-{_LABEL}(?:\.{_LABEL})*)?)"
    r"(?:\+[\dA-Za-z-]+(?:\.[\dA-Za-z-]+)*)?",
    re.ASCII,
)


def quantity(text: str) -> Opaque:
    """As Kubernetes parses it: rounded up to a billionth, and with a binary suffix, capped."""
    if not (text and (parts := _AMOUNT.fullmatch(text))):
        raise ValueError(f"{text!r} is not a quantity")
    sign, whole, fraction, binary, exponent, suffix = parts.groups()
    power = int(exponent) if exponent else _POWERS[suffix or ""]
    if len(text) + abs(power) > _MAX_DIGITS:
        raise OverflowError(f"offerkit takes no quantity of over {_MAX_DIGITS} digits")
    amount = int(whole + fraction or 0) * Fraction(10) ** (power - len(fraction))
    if binary:
        amount = min(amount * 1024 ** ("KMGTPE".index(binary) + 1), Fraction(_INT64 - 1))
    return {_QUANTITY: str(ceil(amount * _NANO) * (-1 if sign == "-" else 1))}


def _nanos(value: Opaque | int) -> int:
    if isinstance(value, int):
        return value * _NANO
    if _QUANTITY not in value:
        raise ValueError("a quantity is needed here")
    return int(value[_QUANTITY])


def add(one: Opaque, other: Opaque | int, sign: int = 1) -> Opaque:
    return {_QUANTITY: str(_nanos(one) + sign * _nanos(other))}


def as_float(value: Opaque) -> float:
    return _nanos(value) / _NANO


def as_integer(value: Opaque) -> int:
    whole, rest = divmod(_nanos(value), _NANO)
    if rest or not -_INT64 <= whole < _INT64:
        raise ValueError("the quantity is not an integer of 64 bits")
    return whole


def semver(text: str, normalize: bool = False) -> Opaque:
    """Build metadata is dropped, since no comparison looks at it."""
    if normalize:
        parts = [re.sub(r"^0+(?=\d)", "", p) for p in text.removeprefix("v").split(".", 2)]
        text = ".".join([*parts, "0", "0"][:3])
    if not (found := _SEMVER.fullmatch(text)):
        raise ValueError(f"{text!r} is not a semantic version")
    return {_VERSION: found[1]}


def precedence(value: Opaque) -> tuple[Any, ...]:
    """Major, minor and patch, and then what orders the pre-releases before their release."""
    if _VERSION not in value:
        raise ValueError("a version is needed here")
    release, _, early = value[_VERSION].partition("-")
    labels = [(0, int(each)) if each.isdigit() else (1, each) for each in early.split(".")]
    return *map(int, release.split(".")), not early, labels


def compare(one: Opaque, other: Opaque) -> int:
    key: Callable[[Opaque], Any] = precedence if _VERSION in one else _nanos
    left, right = key(one), key(other)
    return int(left > right) - int(left < right)


def succeeds(function: Callable[..., object]) -> Callable[..., bool]:
    def attempt(*arguments: object) -> bool:
        try:
            function(*arguments)
        except ValueError:
            return False
        return True

    return attempt


def mismatch() -> bool:
    raise ValueError(
        "a version or quantity is compared with something else; use semver() or quantity()"
    )
