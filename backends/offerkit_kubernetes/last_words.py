"""Checking a node's removal against the API server, since each kind has a watch of its own.

Were that of pods behind, an executor that had finished would be lost with its node, and run again.
Were that of nodes behind, one that had started since the node came back would run twice at once.
"""

import time
from collections.abc import Iterable

from offerkit.model.runs import ON_NODE
from offerkit_kubernetes.api import Api, Raw
from offerkit_kubernetes.kinds import NODES, PODS
from offerkit_kubernetes.news import ENDED
from offerkit_kubernetes.shared import Shared

_LONGEST_WAIT = 60.0  # For all the nodes of one change, whose watch stands still meanwhile.
_LOOK_EVERY = 0.05


def without_returned(api: Api, nodes: dict[str, object]) -> dict[str, object]:
    """Drops the removal of each node that exists again, as a new list would. Raises `ApiError`."""
    # A list, since the shipped role may not `get` nodes.
    return {
        name: node
        for name, node in nodes.items()
        if node or not api.call("GET", NODES, fieldSelector=f"metadata.name={name}")["items"]
    }


def await_last_words(api: Api, shared: Shared, nodes: dict[str, object], complete: bool) -> None:
    """Takes what the nodes' watch is about to apply. Raises `ApiError` if pods cannot be listed."""
    if not complete and all(nodes.values()):  # None is removed.
        return
    deadline = time.monotonic() + _LONGEST_WAIT
    with shared.changing() as view:
        named: Iterable[str] = view.nodes if complete else nodes
        removed = [name for name in named if not nodes.get(name) and shared.telling]
    for name in (name for name in removed if _live(shared, name)):
        listed: list[Raw] = api.call("GET", PODS, fieldSelector=f"spec.nodeName={name}")["items"]
        ended = {pod["metadata"]["uid"] for pod in listed if pod["status"].get("phase") in ENDED}
        while ended & _live(shared, name) and time.monotonic() < deadline:
            if shared.stopping.wait(_LOOK_EVERY):
                return


def _live(shared: Shared, node: str) -> set[str]:
    """The uids of the node's executors that have not been seen to end."""
    with shared.changing() as view:
        return {pod.uid for pod in view.pods_on(node) if pod.news and pod.news.state in ON_NODE}
