"""`matchLabelKeys` and `mismatchLabelKeys`, which make a pod's own labels part of a selector.

The API server merges them as it creates a pod. A group's shape needs them merged beforehand, in a
form that holds for each of its pods.
"""

import copy
from collections.abc import Iterator, Mapping

from offerkit.model.errors import InputError, quote
from offerkit.model.pod_rules import HARD, POD_AFFINITIES, PREFERRED, REQUIRED, pod_terms
from offerkit_kubernetes.api import Raw

_OPERATORS = {"matchLabelKeys": "In", "mismatchLabelKeys": "NotIn"}


def _terms(spec: Raw) -> Iterator[tuple[Raw, bool]]:
    """Everything that has a pod selector, and whether it is required."""
    for kind in POD_AFFINITIES:
        yield from ((term, True) for term in pod_terms(spec, kind, REQUIRED))
        yield from ((entry["podAffinityTerm"], False) for entry in pod_terms(spec, kind, PREFERRED))
    for constraint in spec.get("topologySpreadConstraints") or ():
        yield constraint, constraint["whenUnsatisfiable"] == HARD


def with_keys_merged(pod: Raw, shared: Mapping[str, str | None]) -> Raw:
    """A trial pod's spec as it stands for its group, whether or not a server has merged the keys.

    `shared` replaces the trial's own labels. `None` is for one that differs between executors.
    """
    spec: Raw = copy.deepcopy(pod["spec"])
    own = pod["metadata"].get("labels") or {}
    for term, required in _terms(spec):
        keys = [
            (key, sign) for name, sign in _OPERATORS.items() for key in term.pop(name, None) or ()
        ]
        for key, operator in keys:
            if key not in own or term.get("labelSelector") is None:
                continue
            value = shared.get(key, own[key])
            if value is None and required:
                raise InputError(
                    f"the label {quote(key)} differs between executors, so a required rule cannot "
                    "have it in matchLabelKeys or mismatchLabelKeys"
                )
            if value is None:
                term["labelSelector"] = None  # It then selects nobody, and is not scored.
                continue
            merged = {"key": key, "operator": operator, "values": [own[key]]}
            listed = term["labelSelector"].get("matchExpressions") or ()
            others = [each for each in listed if each != merged]
            term["labelSelector"]["matchExpressions"] = [*others, merged | {"values": [value]}]
    return spec
