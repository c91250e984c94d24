"""How a pod bears on its neighbours."""

from itertools import accumulate, islice

from offerkit.model.neighbours import Identity, Nearby, Presence
from offerkit.model.pod_rules import (
    MAX_LABELS,
    MAX_POD_TERMS,
    MAX_SELECTOR_SIZE,
    read_nearby,
    selector_size,
)
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.requests import host_ports


def _few_enough(terms: tuple[Nearby, ...]) -> tuple[Nearby, ...]:
    """Those within the limits, since every newcomer is tested against each."""
    sizes = accumulate(selector_size(term.selector) for term in terms)
    within = (term for term, size in zip(terms, sizes, strict=True) if size <= MAX_SELECTOR_SIZE)
    return tuple(islice(within, MAX_POD_TERMS))


def read_presence(raw: Raw) -> Presence:
    metadata, spec = raw["metadata"], raw["spec"]
    labels = tuple(sorted((metadata.get("labels") or {}).items())[:MAX_LABELS])
    return Presence(
        Identity(metadata["namespace"], labels),
        _few_enough(read_nearby(spec, "podAntiAffinity")),
        host_ports(spec),
        "deletionTimestamp" in metadata,
    )
