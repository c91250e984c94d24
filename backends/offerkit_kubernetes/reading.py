"""A cluster that offerkit does not schedule, read as if it did: from the API, or from kubectl."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from offerkit.model.commands import INSTANCE_LABEL
from offerkit.model.errors import InputError, quote
from offerkit.model.events import ControllerChanged, Event, NodeChanged, OccupantChanged
from offerkit.model.fields import as_text
from offerkit.model.neighbours import DEFAULT_NAMESPACE
from offerkit.model.nodes import Offer
from offerkit_kubernetes.api import Api, ApiError, Raw
from offerkit_kubernetes.decoding import cause_of
from offerkit_kubernetes.dra import manifests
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


def _events(view: View, gone: set[str]) -> list[Event]:
    """Every pod is a workload here, so the core keeps all the books but those of devices.

    An offer only says who has those. The pods that are `gone` have none.
    """
    view.judge_all()
    # No controller runs there, so none will make more pods.
    left_out = NodeChanged | Offer | OccupantChanged | ControllerChanged
    events: list[Event] = [e for e in view.take_events() if not isinstance(e, left_out)]
    for name in view.nodes:
        if held := tuple(h for h in view.claims.holdings(name) if not gone.issuperset(h.users)):
            events.append(Offer(name, name, {}, holdings=held))
    return [*map(NodeChanged, view.nodes.values()), *events]


def snapshot(settings: KubernetesSettings) -> list[Event]:
    api, view, gone, refused = Api(settings), View(settings), set[str](), False
    for kind in kinds(view, settings):
        if kind.path == PODS:
            kind = kind._replace(digest=partial(_as_ours, settings=settings))
        try:
            kind.apply(digests := list_all(api, kind, set())[0], True)
        except ApiError as error:
            if kind.path in (PODS, "/api/v1/nodes") or error.status not in (403, 404):
                raise
            if kind.if_absent:
                kind.if_absent(error.status)
                refused |= error.status == 403
            if error.status == 403 and (not kind.optional or kind.path.endswith("/podgroups")):
                log.warning("left out, as it may not be listed: %s", kind.path)
        if kind.path == PODS:
            gone = {uid for uid, pod in digests.items() if pod is None}
    if refused:
        log.warning("any devices of DRA are left out: %s", view.inventory.trouble)
    return _events(view, gone)


def _objects(documents: list[Raw]) -> Iterator[tuple[str, Raw]]:
    """Each with its place in the file."""
    for number, document in enumerate(documents):
        kind = document["kind"]
        if kind.endswith("List"):  # The API's own lists leave the kind out of their items.
            common = {"kind": kind.removesuffix("List"), "apiVersion": document["apiVersion"]}
            for place, item in enumerate(document.get("items", ())):
                yield f"[{number}].items[{place}]", common | item
        else:
            yield f"[{number}]", document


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
    if raw["kind"] in manifests.KINDS:
        return
    for holder, key in ((metadata, "labels"), (metadata, "annotations"), (spec, "nodeSelector")):
        holder[key] = {name: as_text(value) for name, value in holder.get(key, {}).items()}
    spec.pop("volumes", None)  # Their claims are not in the file.


class _Reader:
    def __init__(self, settings: KubernetesSettings) -> None:
        self.at = "the list"  # The object that is being read.
        self.place: str | None = None
        self._settings = settings
        self._view = View(settings)
        self._devices = manifests.Manifests()
        self._nodes: dict[str, Any] = {}
        self._pods: dict[str, tuple[str | None, Raw]] = {}
        self._gone: set[str] = set()

    def _each(self, documents: list[Raw], in_own_file: bool) -> Iterator[Raw]:
        numbers, seen = Counter[str](), set()
        for place, raw in _objects(documents):
            self.place = place if in_own_file else None
            self.at, kind = _title(raw), raw["kind"]
            is_group = kind == "PodGroup" and raw.get("apiVersion") in _GROUP_APIS
            if not (is_group or kind in ("Node", "Pod", *manifests.KINDS)):
                raise ValueError("only nodes, pods, PodGroups and the objects of DRA can be read")
            _tidy(raw, numbers)
            key = (kind, raw["metadata"]["uid"] if kind == "Pod" else manifests.key_of(raw))
            if key in seen and not is_group:
                raise ValueError("it is repeated")
            seen.add(key)
            yield raw

    def read(self, documents: list[Raw], with_nodes: bool, with_work: bool) -> None:
        for raw in self._each(documents, in_own_file=with_work):
            kind, metadata = raw["kind"], raw["metadata"]
            if kind in manifests.KINDS:
                self._devices.add(raw)
            elif kind == "Node" and with_nodes:
                self._nodes[metadata["name"]] = read_node(raw, self._settings)
            elif kind == "Pod":
                self._gone.add(metadata["uid"])
                self._pods |= {metadata["uid"]: (self.place, raw)} if with_work else {}
            elif kind == "PodGroup" and with_work:
                api, key = _GROUP_APIS[raw["apiVersion"]], "{namespace}/{name}".format_map(metadata)
                digests = {key: read_pod_group(raw, api)}
                self._view.around.apply_pod_groups(api.group, api.versions[0], digests, False)

    def events(self) -> list[Event]:
        pods, view = {}, self._view
        for uid, (place, raw) in self._pods.items():
            self.at, self.place = _title(raw), place
            self._devices.make_claims(raw)
            pods[uid] = _as_ours(raw, self._settings)
        view.apply_nodes(self._nodes, True)
        self._devices.apply(view)
        view.apply_pods(pods, True)
        # Nobody has validated a file, and the core trusts the types.
        return [
            msgspec.json.decode(msgspec.json.encode(event), type=type(event))
            for event in _events(view, self._gone - view.pods.keys())
        ]


def _title(raw: Raw) -> str:
    metadata = raw.get("metadata", {})
    return f"{raw['kind']} {quote(metadata.get('name', metadata.get('generateName', '')))}"


def read_objects(
    settings: KubernetesSettings, documents: list[Any], cluster: list[Any] | None = None
) -> list[Event]:
    """With `cluster`, the nodes are that file's, and DRA's objects may be in either."""
    reader = _Reader(settings)
    try:
        if cluster is not None:
            reader.read(cluster, with_nodes=True, with_work=False)
        reader.read(documents, with_nodes=cluster is None, with_work=True)
        return reader.events()
    except (AttributeError, LookupError, TypeError, ValueError, msgspec.MsgspecError) as error:
        raise InputError(f"{reader.at}: {cause_of(error)}", reader.place) from None
