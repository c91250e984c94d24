"""A cluster that offerkit does not schedule, read as if it did: from the API, or from kubectl."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from offerkit.model.commands import INSTANCE_LABEL
from offerkit.model.errors import InputError, quote
from offerkit.model.events import ControllerChanged, Event, OccupantChanged
from offerkit.model.fields import as_text
from offerkit.model.neighbours import DEFAULT_NAMESPACE
from offerkit.model.nodes import Offer
from offerkit_kubernetes.api import Api, ApiError, Raw
from offerkit_kubernetes.decoding import cause_of
from offerkit_kubernetes.keys import GROUP_APIS
from offerkit_kubernetes.kinds import PODS, kinds
from offerkit_kubernetes.nodes import read_node
from offerkit_kubernetes.pod_groups import read_pod_group
from offerkit_kubernetes.pods import Pod, read_pod
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.view import View
from offerkit_kubernetes.watch import list_all

log = logging.getLogger(__name__)

_GROUP_APIS = {f"{api.group}/{version}": api for api in GROUP_APIS for version in api.versions}


def _as_ours(raw: Raw, settings: KubernetesSettings) -> Pod | None:
    metadata = raw["metadata"]
    phase = (raw.get("status") or {}).get("phase")
    if "deletionTimestamp" in metadata or phase == "Failed":  # One that has succeeded may count.
        return None
    (metadata.get("labels") or {}).pop(INSTANCE_LABEL, None)
    raw["spec"]["schedulerName"] = settings.scheduler_name
    return read_pod(raw, settings)


def _events(view: View) -> list[Event]:
    """Every pod is a workload here, so the core keeps all the books itself."""
    # No controller runs there, so none will make more pods.
    left_out = Offer | OccupantChanged | ControllerChanged
    return [event for event in view.take_events() if not isinstance(event, left_out)]


def snapshot(settings: KubernetesSettings) -> list[Event]:
    api, view = Api(settings), View(settings)
    for kind in kinds(view, settings):
        if kind.path == PODS:
            kind = kind._replace(digest=partial(_as_ours, settings=settings))
        try:
            kind.apply(list_all(api, kind, set())[0], True)
        except ApiError as error:
            if kind.path in (PODS, "/api/v1/nodes") or error.status not in (403, 404):
                raise
            if error.status == 403 and (not kind.optional or kind.path.endswith("/podgroups")):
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
    name, numbers, view = "the list", Counter[str](), View(settings)
    try:
        for raw in _objects(documents):
            metadata = raw.get("metadata", {})
            name = f"{raw['kind']} {quote(metadata.get('name', metadata.get('generateName', '')))}"
            api = _GROUP_APIS.get(raw.get("apiVersion", "")) if raw["kind"] == "PodGroup" else None
            if raw["kind"] not in ("Node", "Pod") and not api:
                raise ValueError("only nodes, pods and PodGroups can be read")
            _tidy(raw, numbers)
            if api:
                key = "{namespace}/{name}".format_map(raw["metadata"])
                digests = {key: read_pod_group(raw, api)}
                view.around.apply_pod_groups(api.group, api.versions[0], digests, False)
                continue
            is_node = raw["kind"] == "Node"
            into, key = (nodes, "name") if is_node else (pods, "uid")
            if raw["metadata"][key] in into:
                raise ValueError("it is repeated")
            into[raw["metadata"][key]] = (read_node if is_node else _as_ours)(raw, settings)
        view.apply_nodes(nodes, True)
        view.apply_pods(pods, True)
        # Nobody has validated a file, and the core trusts the types.
        return [
            msgspec.json.decode(msgspec.json.encode(event), type=type(event))
            for event in _events(view)
        ]
    except (AttributeError, LookupError, TypeError, ValueError, msgspec.MsgspecError) as error:
        raise InputError(f"{name}: {cause_of(error)}") from None
