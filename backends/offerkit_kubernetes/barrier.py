"""Writes that show when a watch has caught up with all that an earlier leader wrote.

The version of a list would not do: it counts every kind, so a quiet kind's watch never gets there.
Only pods and resource claims need this. Every other write names the version that it rests on.
"""

import secrets
from collections.abc import Callable, Iterator
from itertools import islice

from offerkit_kubernetes.api import MERGE_PATCH, Api, ApiError
from offerkit_kubernetes.dra.claims import claim_path
from offerkit_kubernetes.dra.inventory import CLAIMS
from offerkit_kubernetes.dra.kinds import GROUP
from offerkit_kubernetes.kinds import PODS
from offerkit_kubernetes.shared import Shared
from offerkit_kubernetes.view import View

TAKEOVER = "offerkit/takeover"  # An annotation, whose value means nothing.

_TRIES = 3
_TIMEOUT = 2


def _pods(view: View) -> Iterator[str]:
    """Through its status, which the role may patch in every namespace."""
    ours = (pod for pod in view.pods.values() if pod.ours and not pod.presence.terminating)
    return (pod.path("status") for pod in ours)


def _claims(view: View) -> Iterator[str]:
    claims = view.claims.claims.items()
    return (claim_path(name) for name, claim in claims if claim.mark and not claim.deleting)


WRITTEN: dict[str, Callable[[View], Iterator[str]]] = {
    PODS: _pods,
    f"/apis/{GROUP}/{CLAIMS}": _claims,
}


def touch(api: Api, shared: Shared, kind: str) -> str | None:
    """Changes one of our objects of a kind, if it can, and returns the version that this gives."""
    with shared.changing() as view:
        paths = list(islice(WRITTEN[kind](view), _TRIES))
    patch = {"metadata": {"annotations": {TAKEOVER: secrets.token_hex(4)}}}
    for path in paths:
        try:
            answer = api.call("PATCH", path, patch, MERGE_PATCH, _TIMEOUT, patient=False)
        except ApiError as error:
            if error.status != 404:
                break
        else:
            # A webhook may have dropped it, and then the version is an old one.
            kept = (answer["metadata"].get("annotations") or {}).get(TAKEOVER)
            if kept == patch["metadata"]["annotations"][TAKEOVER]:
                return str(answer["metadata"]["resourceVersion"])
    return None
