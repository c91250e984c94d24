"""Resources that are parts of a GPU, such as MIG instances, and how much GPU each counts as."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from fractions import Fraction

from offerkit.model.errors import quote
from offerkit.model.fields import QUANTITY, Parsed, read_map
from offerkit.model.resources import CPU, GPU, MILLI, PODS, Amounts, is_bytes, resource_name

_FRACTION = re.compile(r"(\d{1,9}) ?/ ?([1-9]\d{0,8})", re.A)
_DECIMAL = re.compile(r"\d{1,9}(\.\d{0,30})?|\.\d{1,30}", re.A)
_MOST_PARTS = 16  # Of the fractions that a rounded decimal is taken to stand for.


@dataclass(frozen=True)
class GpuEquivalents:
    # Thousandths of a GPU for one of each resource. They are whole, so that sums are exact.
    worth: dict[str, int] = field(default_factory=dict)

    def gpu_in(self, amounts: Amounts) -> int:
        """What the parts among these amounts are worth, without any `gpu` itself."""
        return sum(amounts.get(name, 0) * each for name, each in self.worth.items())

    def counted(self, amounts: dict[str, int]) -> dict[str, int]:
        """The amounts with their parts added to `gpu`, or the same object if there are none."""
        parts = self.gpu_in(amounts) if self.worth else 0
        return amounts | {GPU: amounts.get(GPU, 0) + parts} if parts else amounts

    def as_gpu(self, names: frozenset[str], but: Collection[str] = ()) -> frozenset[str]:
        """The names with `gpu` in place of each part, but for some."""
        if not self.worth:
            return names
        return frozenset(GPU if name in self.worth and name not in but else name for name in names)


NO_EQUIVALENTS = GpuEquivalents()


def _read_value(text: str) -> Fraction:
    if match := _FRACTION.fullmatch(text):
        return Fraction(int(match[1]), int(match[2]))
    if not _DECIMAL.fullmatch(text):
        raise ValueError(f"{quote(text)} is not a part of a GPU such as 0.25 or 1/7")
    # Whoever writes 0.143 means a seventh, and seven times 0.143 would not fit in one GPU.
    value = Fraction(text)
    simple = value.limit_denominator(_MOST_PARTS)
    return simple if abs(simple - value) * MILLI * 2 <= 1 else value


def _read_worth(name: str, text: str) -> int:
    if resource_name(name) == GPU:
        raise ValueError("is counted as whole GPUs already")
    if name in (CPU, PODS) or is_bytes(name):
        raise ValueError("is not a part of a GPU, as nvidia.com/mig-1g.10gb is")
    value = _read_value(text.strip())
    if not Fraction(1, MILLI) <= value <= 1:
        raise ValueError(f"{quote(text)} is not from 0.001 to 1, the part of a GPU that one is")
    return math.floor(value * MILLI)  # Down, so that all the parts of one GPU fit in one.


READ_EQUIVALENTS = Parsed(
    lambda value: GpuEquivalents(read_map(value, _read_worth)),
    {"type": "object", "additionalProperties": QUANTITY},
)
