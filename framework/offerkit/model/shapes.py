"""What one executor needs. Shapes are hashable, so equal shapes share work."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from offerkit.model.constraints import Constraint
from offerkit.model.resources import DEFAULT_GPU_VENDOR, Amounts
from offerkit.model.selectors import (
    Preference,
    Term,
    Toleration,
    exact_term,
    read_node_terms,
    read_term,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Rules(Struct, frozen=True, cache_hash=True, omit_defaults=True):
    """Where an executor may go, however much is free."""

    gpu_vendor: str = DEFAULT_GPU_VENDOR
    gpu_models: tuple[str, ...] = ()
    # A node must match one term of every entry.
    node_terms: tuple[tuple[Term, ...], ...] = ()
    preferences: tuple[Preference, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    max_per_node: int | None = None


class Shape(Struct, frozen=True, cache_hash=True, omit_defaults=True):
    resources: tuple[tuple[str, int], ...]
    ports: tuple[tuple[str, int], ...] = ()  # By name; 0 takes any free port.
    rules: Rules = Rules()


NO_RULES = Rules()


def make_shape(
    resources: Amounts, ports: Mapping[str, int] | None = None, rules: Rules = NO_RULES
) -> Shape:
    """Sorts and drops zeros, so that equal needs give equal shapes."""
    amounts = tuple(sorted(item for item in resources.items() if item[1]))
    return Shape(amounts, tuple(sorted((ports or {}).items())), rules)


def add_pod_rules(rules: Rules, spec: Mapping[str, Any]) -> Rules:
    """Adds the `nodeSelector`, `affinity` and `tolerations` of a Kubernetes pod spec."""
    node_affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    node_terms = list(rules.node_terms)
    if spec.get("nodeSelector"):
        node_terms.append((exact_term(spec["nodeSelector"]),))
    if node_affinity.get(REQUIRED) is not None:
        node_terms.append(read_node_terms(node_affinity[REQUIRED]))
    preferences = tuple(
        Preference(item["weight"], term)
        for item in node_affinity.get(PREFERRED) or ()
        if (term := read_term(item["preference"]))
    )
    tolerations = msgspec.convert(spec.get("tolerations") or (), tuple[Toleration, ...])
    return msgspec.structs.replace(
        rules,
        node_terms=tuple(node_terms),
        preferences=rules.preferences + preferences,
        tolerations=rules.tolerations + tolerations,
    )
