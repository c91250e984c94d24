"""Which attempt a pod is. Anyone may copy labels and annotations, so neither is taken on trust."""

import hashlib
import re

from offerkit.model.commands import ATTEMPT_LABELS, INSTANCE_LABEL
from offerkit_kubernetes.api import Raw

BOUND_AS = "offerkit/attempt-id"  # An annotation that a binding leaves on an outside pod.
# An annotation with the namespace of a submitted pod that is made first and bound later.
UNBOUND_IN = "offerkit/unbound-in"

_OUTSIDE = re.compile(r"\.(?:[0-9]{1,9}\.[0-9]{1,9}|bound)")  # What follows the pod's uid.


def name_for(run: str, group: str, index: str, number: str) -> str:
    """The name of the pod of a submitted executor's attempt."""
    plain = f"{run}-{group}"
    name = re.sub(r"[^a-z0-9-]", "-", plain.lower())
    if name != plain:  # Two groups could otherwise come to the same name.
        name += "-" + hashlib.sha256(plain.encode()).hexdigest()[:6]
    return f"{name}-{index}-{number}"


def came_bound(uid: str) -> str:
    """The attempt of a pod that got its node from someone else."""
    return f"{uid}.bound"


def is_outside(attempt: str, uid: str) -> bool:
    """Whether it is an attempt of the outside pod with that uid."""
    return attempt.startswith(uid) and bool(_OUTSIDE.fullmatch(attempt, len(uid)))


def attempt_of(raw: Raw) -> str | None:
    metadata = raw["metadata"]
    if not raw["spec"].get("nodeName"):
        return None
    noted: str = (metadata.get("annotations") or {}).get(BOUND_AS, "")
    if is_outside(noted, metadata["uid"]):
        return noted
    return _submitted_as(metadata) or came_bound(metadata["uid"])


def unbound_attempt_of(raw: Raw) -> str | None:
    """The attempt that a submitted pod will be once it has its claim and its node."""
    metadata = raw["metadata"]
    made_in = (metadata.get("annotations") or {}).get(UNBOUND_IN)
    waits = made_in == metadata["namespace"] and not raw["spec"].get("nodeName")
    return _submitted_as(metadata) if waits else None


def _submitted_as(metadata: Raw) -> str | None:
    labels = metadata.get("labels") or {}
    if all(labels.get(label) for label in (INSTANCE_LABEL, *ATTEMPT_LABELS)):
        values = [labels[label] for label in ATTEMPT_LABELS]
        if metadata["name"] == name_for(*values):
            return ".".join(values)
    return None
