"""A cluster that offerkit does not schedule, read as if it did: from the API, or from kubectl."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from offerkit.model.commands import INSTANCE_LABEL
from offerkit.model.errors import InputError, quote
from offerkit.model.events import Event, OccupantChanged
from offerkit.model.fields import as_text
from offerkit.model.neighbours import DEFAULT_NAMESPACE
from offerkit.model.nodes import Offer
from offerkit_kubernetes.api import Api, ApiError, Raw
from offerkit_kubernetes.decoding import cause_of
from offerkit_kubernetes.gangs import gang_name
from offerkit_kubernetes.kinds import PODS, kinds
from offerkit_kubernetes.news import ENDED
from offerkit_kubernetes.nodes import read_node
from offerkit_kubernetes.pods import Pod, read_pod
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.view import View
from offerkit_kubernetes.watch import list_all

log = logging.getLogger(__name__)


def _as_ours(raw: Raw, settings: KubernetesSettings) -> Pod | None:
    metadata = raw["metadata"]
    phase = (raw.get("status") or {}).get("phase")
    # A gang's members count once they have succeeded.
    counts = phase not in ENDED or (phase == "Succeeded" and gang_name(metadata))
    if "deletionTimestamp" in metadata or not counts:
        return None
    (metadata.get("labels") or {}).pop(INSTANCE_LABEL, None)
    raw["spec"]["schedulerName"] = settings.scheduler_name
    return read_pod(raw, settings)


def _events(view: View) -> list[Event]:
    """Every pod is a workload here, so the core keeps all the books itself."""
    return [event for event in view.take_events() if not isinstance(event, Offer | OccupantChanged)]


def snapshot(settings: KubernetesSettings) -> list[Event]:
    api, view = Api(settings), View()
    for kind in kinds(view, settings):
        if kind.path == PODS:
            kind = kind._replace(digest=partial(_as_ours, settings=settings))
        try:
            kind.apply(list_all(api, kind, set())[0], True)
        except ApiError as error:
            if kind.path in (PODS, "/api/v1/nodes") or error.status not in (403, 404):
                raise
            if error.status == 403:
                log.warning("left out, as it may not be listed: %s", kind.path)
    return _events(view)


def _objects(documents: list[Raw]) -> Iterator[Raw]:
    for document in documents:
        kind = document["kind"]
        if kind.endswith("List"):  # The API's own lists leave the kind out of their items.
            yield from ({"kind": kind.removesuffix("List")} | i for i in document.get("items", ()))
        else:
            yield document


def _tidy(raw: Raw, numbers: Counter[str]) -> None:
    """Fills in what the API server would, for objects that were typed or edited."""
    metadata, spec = raw["metadata"], raw.setdefault("spec", {})
    if not metadata.get("name") and "generateName" in metadata:
        prefix = as_text(metadata["generateName"])
        numbers[prefix] += 1
        metadata["name"] = f"{prefix}{numbers[prefix]:05}"
    metadata["name"] = as_text(metadata["name"])
    metadata["namespace"] = as_text(metadata.get("namespace", DEFAULT_NAMESPACE))
    metadata.setdefault("uid", f"{metadata['namespace']}/{metadata['name']}")
    for holder, key in ((metadata, "labels"), (metadata, "annotations"), (spec, "nodeSelector")):
        holder[key] = {name: as_text(value) for name, value in holder.get(key, {}).items()}
    spec.pop("volumes", None)  # Their claims are not in the file.


def read_objects(settings: KubernetesSettings, documents: list[Any]) -> list[Event]:
    nodes: dict[str, Any] = {}
    pods: dict[str, Any] = {}
    name, numbers = "the list", Counter[str]()
    try:
        for raw in _objects(documents):
            metadata = raw.get("metadata", {})
            name = f"{raw['kind']} {quote(metadata.get('name', metadata.get('generateName', '')))}"
            if raw["kind"] not in ("Node", "Pod"):
                raise ValueError("only nodes and pods can be read")
            _tidy(raw, numbers)
            is_node = raw["kind"] == "Node"
            into, key = (nodes, "name") if is_node else (pods, "uid")
            if raw["metadata"][key] in into:
                raise ValueError("it is repeated")
            into[raw["metadata"][key]] = (read_node if is_node else _as_ours)(raw, settings)
        view = View()
        view.apply_nodes(nodes, True)
        view.apply_pods(pods, True)
        # Nobody has validated a file, and the core trusts the types.
        return [
            msgspec.json.decode(msgspec.json.encode(event), type=type(event))
            for event in _events(view)
        ]
    except (AttributeError, LookupError, TypeError, ValueError, msgspec.MsgspecError) as error:
        raise InputError(f"{name}: {cause_of(error)}") from None
