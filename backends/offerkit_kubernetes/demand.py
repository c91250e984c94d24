"""Demand pods: each stands for a waiting executor, for autoscalers to see. None is ever bound."""

import logging
import math
import time
import zlib
from collections.abc import Iterator
from functools import partial

import msgspec

from offerkit.model.commands import Report, Unmet
from offerkit.model.nodes import HOSTNAME_LABEL
from offerkit.model.pod_rules import REQUIRED, RULE_KEYS, add_pod_rules, write_pod_rules
from offerkit.model.ports import ANY_PORT
from offerkit.model.resources import MILLI
from offerkit.model.selectors import Requirement
from offerkit.model.shapes import Rules
from offerkit_kubernetes.api import Api, ApiError, Raw, path_of
from offerkit_kubernetes.attempts import name_for
from offerkit_kubernetes.pods import DEMAND_LABEL, Pod
from offerkit_kubernetes.reporter import Reporter
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shared import Shared
from offerkit_kubernetes.stopping import delete_pod
from offerkit_kubernetes.templates import BLOCK, TEMPLATE, share_of

log = logging.getLogger(__name__)

_GROUP_LABEL = "offerkit/demand-group"
_WRITE_AGAIN_AFTER = 30.0
_GIVE_WAY_FOR = 300.0  # In a namespace whose ResourceQuota a real pod has needed.
_MESSAGE = "it stands for an executor that waits for a new node, and will never be bound"

Name = tuple[str, str]  # With its namespace.


def demand_pod(unmet: Unmet, name: str, instance: str, settings: KubernetesSettings) -> Raw:
    """The executor's pod, with the rules that only offerkit knows spelt out for others."""
    group, merged = unmet.group, unmet.group.process.blocks[BLOCK][TEMPLATE]
    rules, spec = group.shape.rules, merged["spec"]
    own = list(unmet.term)
    if rules.gpu_models:
        own.append(Requirement(settings.gpu_model_label, "In", rules.gpu_models))
    marks = {
        DEMAND_LABEL: instance,
        _GROUP_LABEL: name_for(unmet.run, group.name, "", "")[-60:].strip("-"),
    }
    labels = merged["metadata"]["labels"] | marks
    written = write_pod_rules(
        add_pod_rules(Rules(node_terms=((tuple(own),),) if own else ()), spec, labels)
    )
    if rules.max_per_node == 1:
        apart = {"labelSelector": {"matchLabels": marks}, "topologyKey": HOSTNAME_LABEL}
        repelled = written.setdefault("affinity", {}).setdefault("podAntiAffinity", {})
        repelled.setdefault(REQUIRED, []).append(apart)
    main, *others = spec["containers"]
    fixed = (port for _, port in group.shape.ports if port != ANY_PORT)
    ports = [{"containerPort": port, "hostPort": port} for port in fixed]
    main = main | {"ports": main.get("ports", []) + ports}
    spec = {key: value for key, value in spec.items() if key not in RULE_KEYS} | written
    metadata = merged["metadata"] | {"name": name, "labels": labels}
    spec["containers"] = [main, *others]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _names(unmet: Unmet) -> Iterator[Name]:
    """A pod's rules cannot be changed, so other ones need other names."""
    rules = (*unmet.term, *unmet.group.shape.rules.gpu_models)
    kind = f"demand{zlib.crc32(msgspec.json.encode(rules)):x}" if rules else "demand"
    # The pod of a share asks for a whole GPU, and so stands for as many as one GPU holds.
    for number in range(math.ceil(unmet.count / (MILLI // (share_of(unmet.group) or MILLI)))):
        yield unmet.application.namespace, name_for(unmet.run, unmet.group.name, kind, str(number))


class DemandPods:
    """`show` and `tick` are called with the view locked."""

    def __init__(
        self,
        api: Api,
        shared: Shared,
        reporter: Reporter,
        settings: KubernetesSettings,
        instance: str,
    ) -> None:
        self._api = api
        self._shared = shared
        self._reporter = reporter
        self._settings = settings
        self._instance = instance
        # After a restart, those that exist stay until the core has spoken.
        self._wanted: dict[Name, Unmet] | None = None if settings.demand_pods else {}
        self._written: dict[tuple[str, Name], float] = {}  # When each was last created or deleted.
        self._giving_way: dict[str, float] = {}  # By namespace: until when.
        self._refused: set[str] = set()

    def show(self, unmet: tuple[Unmet, ...]) -> None:
        self._wanted = {name: each for each in unmet for name in _names(each)}
        self.tick()

    def _existing(self) -> dict[Name, Pod]:
        pods = self._shared.view.demand_pods.values()
        return {(p.namespace, p.name): p for p in pods if p.demand_of == self._instance}

    def tick(self) -> None:
        if self._wanted is None:
            return
        now, existing = time.monotonic(), self._existing()
        self._giving_way = {name: until for name, until in self._giving_way.items() if until > now}
        wanted = {name: u for name, u in self._wanted.items() if name[0] not in self._giving_way}
        jobs = {
            ("create", name): partial(self._create, name, wanted[name])
            for name in wanted
            if name not in existing
        }
        for name, pod in existing.items():
            if name not in wanted:
                jobs["delete", name] = partial(delete_pod, self._api, pod, 0)
            elif pod.reported is None:
                self._reporter.waiting(Report(pod.uid, _MESSAGE, needs_node=True))
        recent = self._written.items()
        self._written = {k: at for k, at in recent if k in jobs and now < at + _WRITE_AGAIN_AFTER}
        for key, job in jobs.items():
            if key not in self._written:
                self._written[key] = now
                self._shared.add(job, chore=True)

    def give_way(self, namespace: str) -> bool:
        """Frees a namespace's quota for real pods. Says whether demand pods may have used any."""
        with self._shared.changing():
            pods = [pod for pod in self._existing().values() if pod.namespace == namespace]
            if pods:
                self._giving_way[namespace] = time.monotonic() + _GIVE_WAY_FOR
        for pod in pods:
            delete_pod(self._api, pod, 0)
        return namespace in self._giving_way

    def _create(self, name: Name, unmet: Unmet) -> None:
        if name not in (self._wanted or ()) or name[0] in self._giving_way:
            return
        try:
            pod = demand_pod(unmet, name[1], self._instance, self._settings)
            self._api.call("POST", path_of("pods", name[0]), pod)
        except ApiError as error:
            if error.status != 409 and name[0] not in self._refused:
                self._refused.add(name[0])
                log.warning("cannot make a demand pod in %s: %s", name[0], error)
