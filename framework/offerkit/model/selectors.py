"""Label requirements, taints and tolerations, with Kubernetes' meanings."""

import re
from collections.abc import Mapping

from msgspec import Struct

NODE_NAME = "metadata.name"
# As a toleration's key: every taint but Kubernetes' own. No real key has a space.
OPERATORS_TAINTS = "any dedication"

_INTEGER = re.compile(r"[+-]?\d{1,19}", re.A)


def _compare(operator: str, left: str, right: str) -> bool:
    if not (_INTEGER.fullmatch(left) and _INTEGER.fullmatch(right)):
        return False
    return int(left) > int(right) if operator == "Gt" else int(left) < int(right)


class Requirement(Struct, frozen=True):
    """A test of one label, or of the node's name when `on_name` is set."""

    key: str
    operator: str
    values: tuple[str, ...] = ()
    on_name: bool = False

    def __str__(self) -> str:
        values = ",".join(self.values)
        if self.operator == "In":
            return f"{self.key}={values}"
        return f"{self.key} {self.operator} {values}".rstrip()

    def matches(self, label: str | None) -> bool:
        match self.operator:
            case "In":
                return label in self.values
            case "NotIn":
                return label not in self.values
            case "Exists":
                return label is not None
            case "DoesNotExist":
                return label is None
            case "Gt" | "Lt" if label is not None and len(self.values) == 1:
                return _compare(self.operator, label, self.values[0])
        return False


Term = tuple[Requirement, ...]  # All must hold.


class Preference(Struct, frozen=True):
    weight: int
    term: Term


class Taint(Struct, frozen=True):
    key: str
    value: str = ""
    effect: str = "NoSchedule"


class Toleration(Struct, frozen=True, rename="camel"):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None  # For the cluster; it plays no part in placing.

    def tolerates(self, taint: Taint) -> bool:
        if self.key == OPERATORS_TAINTS:
            return "kubernetes.io/" not in taint.key
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return _compare(self.operator, taint.value, self.value)
        return self.operator == "Exists" or self.value == taint.value


def exact_term(labels: Mapping[str, str]) -> Term:
    return tuple(Requirement(key, "In", (labels[key],)) for key in sorted(labels))
