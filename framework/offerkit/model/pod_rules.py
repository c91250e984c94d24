"""Rules as a Kubernetes pod spec spells them, which workload files borrow, and their limits."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice, product
from typing import Any, TypeVar

import msgspec

from offerkit.model.errors import InputError
from offerkit.model.neighbours import Nearby, PodPreference, Selector, Spread
from offerkit.model.selectors import Preference, Requirement, Term, Toleration, exact_term
from offerkit.model.shapes import Rules, Shape

Raw = Mapping[str, Any]
T = TypeVar("T", Nearby, PodPreference, Spread)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
POD_AFFINITIES = ("podAffinity", "podAntiAffinity")
HARD, SOFT = "DoNotSchedule", "ScheduleAnyway"
RULE_KEYS = ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints")

MAX_INT32 = 2**31 - 1
MAX_LABELS = 4096
MAX_RESOURCES = 1024
MAX_POD_TERMS = 256
MAX_SELECTOR_SIZE = 4096
MAX_SPREAD = 32
MAX_WEIGHT = 100
# Each of these costs time in the core. The most in one shape, and in one application.
LIMITS = {
    "resources": (MAX_RESOURCES, 32_768),
    "ports": (4096, 16_384),
    "tolerations": (1024, 16_384),
    "volume claims": (1024, 16_384),
    "device requests": (256, 16_384),
    "conditions on nodes": (4096, 16_384),
    "conditions that a node must meet together": (256, 16_384),  # `explain` drops each in turn.
    "values in conditions on nodes": (100_000, 500_000),
    "pod affinity terms": (MAX_POD_TERMS, 4096),
    "spread constraints": (MAX_SPREAD, 4096),
    "conditions and values in pod selectors": (MAX_SELECTOR_SIZE, 32_768),
    # One shape never passes these: its further soft rules are left out, so that it need not wait.
    "preferred pod affinity terms": (MAX_POD_TERMS, 4096),
    "soft spread constraints": (MAX_SPREAD, 4096),
    "conditions and values in the pod selectors of soft rules": (2 * MAX_SELECTOR_SIZE, 32_768),
}


def read_term(raw: Raw) -> Term:
    """Reads a node selector term or a label selector."""
    return exact_term(raw.get("matchLabels") or {}) + tuple(
        Requirement(item["key"], item["operator"], tuple(item.get("values") or ()), on_name)
        for section, on_name in (("matchExpressions", False), ("matchFields", True))
        for item in raw.get(section) or ()
    )


def read_node_terms(raw: Raw) -> tuple[Term, ...]:
    """Reads a node selector. An empty term matches nothing, so it is dropped."""
    return tuple(filter(None, map(read_term, raw.get("nodeSelectorTerms") or ())))


def _optional_term(raw: Raw | None) -> Term | None:
    return None if raw is None else read_term(raw)


def _read_pod_term(raw: Raw) -> Nearby:
    selector = Selector(
        _optional_term(raw.get("labelSelector")),
        tuple(raw.get("namespaces") or ()),
        _optional_term(raw.get("namespaceSelector")),
    )
    return Nearby(selector, raw["topologyKey"])


def pod_terms(spec: Raw, kind: str, strength: str) -> Sequence[Any]:
    """The `REQUIRED` or `PREFERRED` entries of `podAffinity` or `podAntiAffinity`."""
    return ((spec.get("affinity") or {}).get(kind) or {}).get(strength) or ()


def read_nearby(spec: Raw, kind: str) -> tuple[Nearby, ...]:
    """The required terms of `podAffinity` or `podAntiAffinity`."""
    return tuple(map(_read_pod_term, pod_terms(spec, kind, REQUIRED)))


def _number(raw: Raw, key: str, most: int) -> int:
    if not (isinstance(number := raw[key], int) and 0 < number <= most):
        raise ValueError(f"{key} must be from 1 to {most:,}")
    return number


def read_pod_preferences(spec: Raw) -> tuple[PodPreference, ...]:
    """The preferred terms of `podAffinity` and `podAntiAffinity`, up to the limits."""
    if not spec.get("affinity"):
        return ()
    return few_enough(
        PodPreference(
            sign * _number(raw, "weight", MAX_WEIGHT), _read_pod_term(raw["podAffinityTerm"])
        )
        for kind, sign in zip(POD_AFFINITIES, (1, -1), strict=True)
        for raw in pod_terms(spec, kind, PREFERRED)
    )


def few_enough(terms: Iterable[T], most: int = MAX_POD_TERMS) -> tuple[T, ...]:
    """The first terms, as far as the limits go."""
    kept, size = [], 0
    for term in islice(terms, most):
        size += selector_size((term if isinstance(term, Nearby) else term.nearby).selector)
        if size > MAX_SELECTOR_SIZE:
            break
        kept.append(term)
    return tuple(kept)


def _read_spread(raw: Raw, labels: Mapping[str, str]) -> Spread:
    term = _optional_term(raw.get("labelSelector"))
    if term is not None:
        term += exact_term({k: labels[k] for k in raw.get("matchLabelKeys") or () if k in labels})
    return Spread(
        Nearby(Selector(term), raw["topologyKey"]),
        _number(raw, "maxSkew", MAX_INT32),
        (raw.get("minDomains") or 1) if raw["whenUnsatisfiable"] == HARD else 1,
        honour_labels=raw.get("nodeAffinityPolicy") != "Ignore",
        honour_taints=raw.get("nodeTaintsPolicy") == "Honor",
    )


def add_pod_rules(rules: Rules, spec: Raw, labels: Mapping[str, str] | None = None) -> Rules:
    """Adds the rules under `RULE_KEYS`. `labels` are the pod's own."""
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
    spread: dict[str, list[Spread]] = {HARD: [], SOFT: []}
    for raw in spec.get("topologySpreadConstraints") or ():
        if raw["whenUnsatisfiable"] in spread:
            spread[raw["whenUnsatisfiable"]].append(_read_spread(raw, labels or {}))
    return msgspec.structs.replace(
        rules,
        node_terms=tuple(node_terms),
        preferences=rules.preferences + preferences,
        tolerations=rules.tolerations + tolerations,
        affinity=rules.affinity + read_nearby(spec, "podAffinity"),
        anti_affinity=rules.anti_affinity + read_nearby(spec, "podAntiAffinity"),
        spread=(*rules.spread, *spread[HARD]),
        pod_preferences=few_enough(rules.pod_preferences + read_pod_preferences(spec)),
        soft_spread=few_enough((*rules.soft_spread, *spread[SOFT]), MAX_SPREAD),
    )


def present(document: Raw) -> dict[str, Any]:
    return {key: value for key, value in document.items() if value not in (None, "", [], {})}


def write_pod_rules(rules: Rules) -> dict[str, Any]:
    """What `add_pod_rules` reads back."""
    entries, selector = list(rules.node_terms), {}
    if entries and len(entries[0]) == 1:
        labels = {item.key: item.values[0] for item in entries[0][0] if item.values}
        if exact_term(labels) == entries[0][0]:
            selector = labels
            del entries[0]
    if len(entries) > 1:
        _check_combinations(entries)
    # One term of every entry must match, which Kubernetes spells as a list of combinations.
    terms = [_write_term(tuple(chain(*combination))) for combination in product(*entries)]
    preferred = [{"weight": p.weight, "preference": _write_term(p.term)} for p in rules.preferences]
    required = {"nodeSelectorTerms": terms or [{}]} if entries else None
    affinity = {
        "nodeAffinity": present({REQUIRED: required, PREFERRED: preferred}),
        "podAffinity": _write_pod_terms(rules.affinity, rules.pod_preferences, 1),
        "podAntiAffinity": _write_pod_terms(rules.anti_affinity, rules.pod_preferences, -1),
    }
    tolerations = [present(msgspec.to_builtins(toleration)) for toleration in rules.tolerations]
    spread = [_write_spread(each, HARD) | {"minDomains": each.min_domains} for each in rules.spread]
    spread += [_write_spread(each, SOFT) for each in rules.soft_spread]
    return present(
        dict(zip(RULE_KEYS, (selector, present(affinity), tolerations, spread), strict=True))
    )


def _check_combinations(entries: Sequence[tuple[Term, ...]]) -> None:
    combinations = math.prod(map(len, entries))
    sizes: Counter[str] = Counter()
    for terms in filter(None, entries):
        for what, size in _node_sizes(terms).items():
            sizes[what] += size * combinations // len(terms)
    if found := _excess(sizes, in_all=False):
        raise InputError(f"its node selectors and affinities combine to {found}")


def _write_term(term: Term) -> dict[str, Any]:
    sections: dict[str, Any] = {}
    for item in term:
        expression = {"key": item.key, "operator": item.operator, "values": list(item.values)}
        sections.setdefault("matchFields" if item.on_name else "matchExpressions", []).append(
            expression
        )
    return sections


def _write_nearby(nearby: Nearby) -> dict[str, Any]:
    selector = nearby.selector
    terms = {"labelSelector": selector.labels, "namespaceSelector": selector.namespace_labels}
    written = {key: _write_term(term) for key, term in terms.items() if term is not None}
    return written | present(
        {"topologyKey": nearby.topology_key, "namespaces": list(selector.namespaces)}
    )


def _write_pod_terms(
    required: Iterable[Nearby], preferences: Iterable[PodPreference], sign: int
) -> dict[str, Any]:
    preferred = [
        {"weight": sign * each.weight, "podAffinityTerm": _write_nearby(each.nearby)}
        for each in preferences
        if sign * each.weight > 0
    ]
    return present({REQUIRED: list(map(_write_nearby, required)), PREFERRED: preferred})


def _write_spread(spread: Spread, otherwise: str) -> dict[str, Any]:
    return _write_nearby(spread.nearby) | {
        "maxSkew": spread.max_skew,
        "whenUnsatisfiable": otherwise,
        "nodeAffinityPolicy": "Honor" if spread.honour_labels else "Ignore",
        "nodeTaintsPolicy": "Honor" if spread.honour_taints else "Ignore",
    }


def _node_sizes(terms: Iterable[Term]) -> dict[str, int]:
    values = [len(item.values) for term in terms for item in term]
    return {"conditions on nodes": len(values), "values in conditions on nodes": sum(values)}


def selector_size(selector: Selector) -> int:
    items = (*(selector.labels or ()), *(selector.namespace_labels or ()))
    return len(selector.namespaces) + sum(1 + len(item.values) for item in items)


def soft_terms(rules: Rules) -> list[Nearby]:
    return [each.nearby for each in rules.pod_preferences] + [s.nearby for s in rules.soft_spread]


def _sizes(shape: Shape) -> dict[str, int]:
    rules = shape.rules
    near = (*rules.affinity, *rules.anti_affinity)
    selectors = (term.selector for term in (*near, *(spread.nearby for spread in rules.spread)))
    sizes = _node_sizes(chain(*rules.node_terms, (each.term for each in rules.preferences)))
    sizes["conditions on nodes"] += sum(len(each.values) or 1 for each in rules.constraints)
    sizes["values in conditions on nodes"] += len(rules.gpu_models)
    together = sum(len(terms[0]) for terms in rules.node_terms if len(terms) == 1)
    return sizes | {
        "conditions that a node must meet together": together + len(rules.constraints),
        "resources": len(shape.resources),
        "ports": len(shape.ports) + len(rules.host_ports),
        "tolerations": len(rules.tolerations),
        "volume claims": len(rules.volumes),
        "device requests": sum(len(each) for claim in rules.claims for each in claim.requests),
        "pod affinity terms": len(near),
        "spread constraints": len(rules.spread),
        "conditions and values in pod selectors": sum(map(selector_size, selectors)),
        "preferred pod affinity terms": len(rules.pod_preferences),
        "soft spread constraints": len(rules.soft_spread),
        "conditions and values in the pod selectors of soft rules": sum(
            selector_size(term.selector) for term in soft_terms(rules)
        ),
    }


def _excess(sizes: Mapping[str, int], in_all: bool) -> str | None:
    for what, size in sizes.items():
        if size > (most := LIMITS[what][in_all]):
            return f"{size:,} {what}, over the limit of {most:,}"
    return None


def excess(shape: Shape) -> str | None:
    """Says which of `LIMITS` one shape passes, if any."""
    found = _excess(_sizes(shape), in_all=False)
    return found and f"it has {found}"


def total_excess(shapes: Iterable[Shape]) -> str | None:
    """Says which of `LIMITS` the groups of one application pass together, if any."""
    total: Counter[str] = Counter()
    for shape in shapes:
        total.update(_sizes(shape))
    found = _excess(total, in_all=True)
    return found and f"together they have {found}"
