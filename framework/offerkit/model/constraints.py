"""Attribute constraints, as Spark on Mesos spells them: `rack:r1,r2;ssd:`."""

import re

from msgspec import Struct

from offerkit.model.errors import quote

_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)", re.A)
_SPAN = re.compile(r"(\d{1,20})-(\d{1,20})", re.A)


class Constraint(Struct, frozen=True):
    """The node has the label `key`, and its value matches `values` if any are listed."""

    key: str
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.key}:{','.join(self.values)}"

    def matches(self, label: str | None) -> bool:
        """The label's spelling gives its type, as it does for a Mesos attribute."""
        if label is None:
            return False
        if not self.values or label in self.values:
            return True
        if label.startswith("{") and label.endswith("}"):
            return set(self.values) <= {item.strip() for item in label[1:-1].split(",")}
        numbers = (float(value) for value in self.values if _NUMBER.fullmatch(value))
        if label.startswith("[") and label.endswith("]"):
            spans = _SPAN.findall(label)
            return any(int(low) <= n <= int(high) for n in numbers for low, high in spans)
        # A scalar is a minimum, not an equality.
        return bool(_NUMBER.fullmatch(label)) and any(n <= float(label) for n in numbers)


def parse_constraints(text: str) -> tuple[Constraint, ...]:
    constraints: dict[str, Constraint] = {}
    for part in filter(str.strip, text.split(";")):
        key, colon, values = (piece.strip() for piece in part.partition(":"))
        if not key or not colon:
            raise ValueError(f"{quote(part)} is not a constraint such as 'rack:r1,r2' or 'ssd:'")
        if key in constraints:
            raise ValueError(f"{quote(key)} is constrained twice; list its values with commas")
        listed = {value.strip() for value in values.split(",")} - {""}
        constraints[key] = Constraint(key, tuple(sorted(listed)))
    return tuple(constraints[key] for key in sorted(constraints))
