"""Evaluates DRA's device selectors, which are CEL expressions."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from offerkit_kubernetes.dra.expressions.apart import Evaluator
from offerkit_kubernetes.dra.expressions.facts import Facts, SelectorError

__all__ = ["MISSING", "Facts", "SelectorError", "cpu_time", "facts", "matches"]

MISSING: str | None = (
    None
    if find_spec("cel_expr_python")
    else """device selectors need the extra dra; in offerkit's folder, run: pip install ".[dra]\""""
)

_apart = Evaluator()
cpu_time = _apart.cpu_time


def facts(driver: str, raw_device: Mapping[str, Any]) -> Facts:
    """What an expression can read of one entry in a slice's `devices`."""
    attributes, capacity = (raw_device.get(key) or {} for key in ("attributes", "capacity"))
    return Facts(
        driver,
        bool(raw_device.get("allowMultipleAllocations")),
        tuple(sorted(_attribute(name, entry) for name, entry in attributes.items())),
        tuple(sorted((name, str(entry["value"])) for name, entry in capacity.items())),
    )


def _attribute(name: str, entry: Mapping[str, Any]) -> tuple[str, str, str | int | bool]:
    kind, value = next(iter(entry.items()), ("", ""))
    return name, kind, value if isinstance(value, str | int) else ""


@lru_cache(1 << 15)  # A class's expressions are part of every request that names it.
def matches(expression: str, facts: Facts) -> bool:
    """Whether the expression selects the device. `SelectorError` says why there is no answer."""
    if MISSING:
        raise SelectorError(MISSING)
    return _selector(expression)(facts)


@lru_cache(1024)
def _selector(expression: str) -> Callable[[Facts], bool]:
    from offerkit_kubernetes.dra.expressions import engine

    if engine.is_plain(expression):
        return lambda facts: engine.evaluate(expression, facts)
    return _apart.selector(expression)
