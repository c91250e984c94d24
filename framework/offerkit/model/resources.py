"""Resource names, and amounts as integers: thousandths of a CPU or GPU, bytes, counts."""

import math
import re
from collections.abc import Mapping
from decimal import ROUND_UP, Context, Decimal
from fractions import Fraction

from offerkit.model.errors import quote

CPU = "cpu"
MEMORY = "memory"
GPU = "gpu"
PODS = "pods"  # Every executor takes one, on the nodes that list it.

MILLI = 1000
MAX_AMOUNT = 2**60  # Leaves room for sums in 64-bit columns.
MAX_DEVICES = 1024
DEFAULT_GPU_VENDOR = "nvidia.com"

Amounts = Mapping[str, int]

# Any other name is counted, so these would wait for ever for a resource that no node has.
_MISSPELT = {"cpus": CPU, "vcore": CPU, "cores": CPU, "gpus": GPU, "mem": MEMORY, "ram": MEMORY}
_MISSPELT |= {name: name for name in (CPU, MEMORY, GPU)}

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {
    suffix: Fraction(1000) ** power
    for power, suffix in enumerate(["n", "u", "m", "", "k", "M", "G", "T", "P", "E"], -3)
}
_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30}))(?:[eE]([+-]?\d{1,2})| ?([A-Za-z]{0,3}))", re.A
)
_ANY_QUANTITY = re.compile(r"([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)([A-Za-z]{0,2})", re.A)
# It reads any number in linear time: one too large becomes infinite, one too small stays above 0.
_ROUNDING = Context(prec=60, rounding=ROUND_UP, Emin=-60, Emax=60, traps=[])
# Kubernetes allows a domain of 253 characters, a slash and 63 more.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/-]{0,316}")


def parse_quantity(text: str) -> Fraction:
    """The exact value of a Kubernetes quantity."""
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{quote(text)} is not a quantity such as 4, 500m or 16Gi")
    number, exponent, suffix = match.groups()
    if exponent is not None:
        return Fraction(number) * Fraction(10) ** int(exponent)
    factor = _BINARY.get(suffix) or _DECIMAL.get(suffix)
    if factor is None:
        binary = f"{suffix[0].upper()}i"
        hint = f"; did you mean {number}{binary}?" if binary in _BINARY else ""
        raise ValueError(f"{quote(text)} has the unknown unit {suffix!r}{hint}")
    return Fraction(number) * factor


def clamp_quantity(text: str) -> Fraction:
    """A quantity from a cluster, of any size and length, as a value from 0 to `MAX_AMOUNT`."""
    match = _ANY_QUANTITY.fullmatch(text)
    if not match:
        value = parse_quantity(text)
    else:
        number = max(_ROUNDING.create_decimal(match[1]), Decimal(0))
        unit = _BINARY.get(match[2]) or _DECIMAL.get(match[2]) or parse_quantity(text)
        value = Fraction(number) * unit if number.is_finite() else Fraction(MAX_AMOUNT)
    return min(max(value, Fraction(0)), Fraction(MAX_AMOUNT))


def can_be_asked_for(name: str) -> bool:
    """Whether a file can spell a resource that a cluster lists."""
    return bool(_NAME.fullmatch(name)) and _MISSPELT.get(name.lower(), name) == name


def resource_name(typed: str) -> str:
    """The name under which a resource that a person typed is counted."""
    meant = _MISSPELT.get(typed.lower(), typed)
    if meant != typed:
        raise ValueError(f"unknown resource; did you mean {meant!r}?")
    if not _NAME.fullmatch(typed):
        raise ValueError("not a resource name")
    return GPU if typed.endswith("/gpu") else typed


def is_bytes(name: str) -> bool:
    return name in (MEMORY, "disk", "ephemeral-storage") or name.startswith("hugepages-")


def to_amount(name: str, value: Fraction) -> int:
    """Rounds up, as Kubernetes does."""
    return math.ceil(value * MILLI if name in (CPU, GPU) else value)


def parse_amount(name: str, text: str) -> int:
    """An amount that a person typed. Values that are legal but surely a slip are refused."""
    text = text.strip()
    value = parse_quantity(text)
    if value < 0:
        raise ValueError(f"{quote(text)} is negative")
    if is_bytes(name):
        if text.endswith("m"):
            raise ValueError(
                f"{quote(text)} means thousandths of a byte; did you mean {text[:-1].strip()}Mi?"
            )
        if 0 < value < 1:
            raise ValueError(f"{quote(text)} is less than a byte; add a unit, as in 512Mi")
    elif name not in (CPU, GPU) and value.denominator != 1:
        raise ValueError(f"{quote(text)} is not a whole number")
    amount = to_amount(name, value)
    if amount > MAX_AMOUNT:
        raise ValueError(f"{quote(text)} is too large")
    return amount


def check_gpu_ask(amount: int) -> None:
    if amount > MILLI and amount % MILLI:
        raise ValueError(
            f"{format_amount(GPU, amount)} GPUs is neither whole devices nor a share of one; "
            "use a whole number, or a fraction below 1"
        )


def check_gpu_total(amount: int) -> None:
    if amount % MILLI:
        raise ValueError(f"a node has whole GPUs, not {format_amount(GPU, amount)}")
    if amount > MAX_DEVICES * MILLI:
        raise ValueError(f"a node has at most {MAX_DEVICES} GPUs")


def format_amount(name: str, amount: int) -> str:
    """An exact quantity that `parse_amount` reads back."""
    if name in (CPU, GPU):
        return f"{amount // MILLI}.{amount % MILLI:03}".rstrip("0").rstrip(".")
    if is_bytes(name) and amount:
        for suffix, factor in reversed(_BINARY.items()):
            if amount % factor == 0:
                return f"{amount // factor}{suffix}"
    return str(amount)


def show_amount(name: str, amount: int) -> str:
    """A short, rounded amount for people."""
    if is_bytes(name):
        for suffix, factor in reversed(_BINARY.items()):
            if amount >= factor:
                return f"{amount / factor:.1f}".removesuffix(".0") + suffix
    return format_amount(name, amount)


def add_amounts(into: dict[str, int], amounts: Amounts, times: int = 1) -> None:
    for name, amount in amounts.items():
        into[name] = into.get(name, 0) + amount * times


def say_amount(name: str, amount: int) -> str:
    """An amount with its resource, as in `4 GPUs` and `16Gi memory`."""
    word = name.upper() + "s" * (amount != MILLI) if name in (CPU, GPU) else name
    return f"{show_amount(name, amount)} {word}"
