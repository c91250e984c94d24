"""How a pod bears on its neighbours."""

from offerkit.model.neighbours import Identity, Presence
from offerkit.model.pod_rules import MAX_LABELS, few_enough, read_nearby, read_pod_preferences
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.requests import host_ports
from offerkit_kubernetes.shapes import claims


def read_presence(raw: Raw) -> Presence:
    """Its terms count up to the limits, since every newcomer is tested against each."""
    metadata, spec = raw["metadata"], raw["spec"]
    labels = tuple(sorted((metadata.get("labels") or {}).items())[:MAX_LABELS])
    return Presence(
        Identity(metadata["namespace"], labels),
        few_enough(read_nearby(spec, "podAntiAffinity")),
        host_ports(spec),
        "deletionTimestamp" in metadata,
        read_pod_preferences(spec),
        claims(raw),
    )
