"""The little that is kept of each pod."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from offerkit.model.commands import INSTANCE_LABEL
from offerkit.model.events import ExecutorChanged
from offerkit.model.neighbours import Presence
from offerkit.model.outside import Workload
from offerkit.model.resources import PODS
from offerkit.model.runs import ExecutorState
from offerkit_kubernetes.api import Raw, path_of
from offerkit_kubernetes.attempts import attempt_of, came_bound, is_outside, unbound_attempt_of
from offerkit_kubernetes.dra import claims as dra
from offerkit_kubernetes.gangs import marks_of, pod_group_of, sized_gang_of
from offerkit_kubernetes.keys import Marks
from offerkit_kubernetes.news import (
    ENDED,
    finished_at,
    is_creating,
    outcome_if_deleted,
    read_news,
    read_time,
)
from offerkit_kubernetes.owners import Reference, controller_of, read_marks
from offerkit_kubernetes.pod_groups import GroupName
from offerkit_kubernetes.presence import read_presence
from offerkit_kubernetes.requests import condition, effective_requests, to_amounts
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shapes import claims
from offerkit_kubernetes.workloads import read_workload

DEMAND_LABEL = "offerkit/demand"  # On a demand pod, with the instance that made it.


class Ties(NamedTuple):
    """What ties an outside pod to other objects."""

    owner: Reference | None
    marks: Marks
    gang: str | None  # One whose size it gives itself.
    priority_class: str | None
    template_hash: str | None


class Pod(Struct, gc=False):
    uid: str
    namespace: str
    name: str
    version: str
    created: str
    node: str  # Or the one that another scheduler has nominated for it.
    presence: Presence
    phase: str = ""
    ours: bool = False  # It names this scheduler.
    pod_group: GroupName | None = None
    amounts: dict[str, int] | None = None  # Set while it takes room on its node.
    ephemeral_claims: tuple[str, ...] = ()  # Set while it is ours to place.
    attempt: str | None = None  # Set on our own, and on outside ones that are bound.
    news: ExecutorChanged | None = None
    if_deleted: tuple[ExecutorState, str] | None = None
    instance: str | None = None
    finished_at: float | None = None
    ties: Ties | None = None  # Set on outside ones.
    workload: Workload | None = None  # Set while it is ours to place, or to follow.
    reported: tuple[str, str] | None = None  # The reason and message of `PodScheduled`.
    gated: bool = False
    copied: bool = False  # It has the name and labels of our pod in another namespace.
    gone_by: float | None = None  # When its grace period ends.
    creating: bool = False  # Its kubelet has yet to start a container, and gives no cause.
    demand_of: str | None = None  # The instance, if it is a demand pod.
    resource_claims: tuple[dra.Reference, ...] = ()  # Set on ours, as the next is.
    extended_claim: dra.ExtendedClaim | None = None
    unbound_attempt: str | None = None  # Set on a submitted one that is yet to be bound.

    def path(self, *rest: str) -> str:
        return path_of("pods", self.namespace, self.name, *rest)

    def as_stranger(self) -> "Pod":
        """The pod as one that only takes room."""
        return replace(self, attempt=None, news=None, if_deleted=None, instance=None, copied=True)


def _ties(raw: Raw, settings: KubernetesSettings) -> Ties:
    metadata, marks = raw["metadata"], marks_of(raw["metadata"])
    sized = sized_gang_of(marks)
    return Ties(
        controller_of(metadata),
        read_marks(metadata, settings.kept_keys),
        sized[0] if sized else None,
        raw["spec"].get("priorityClassName"),
        marks.labels.get("pod-template-hash"),
    )


def read_pod(raw: Raw, settings: KubernetesSettings) -> Pod | None:
    metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
    node, ours = spec.get("nodeName", ""), spec.get("schedulerName") in settings.scheduler_names
    phase, pod_group = status.get("phase", ""), pod_group_of(raw)
    if not (ours or node or "deletionTimestamp" in metadata):
        node = status.get("nominatedNodeName", "")  # Its scheduler has evicted others for it.
    takes_room = node and phase not in ENDED
    if not (ours or takes_room or pod_group):
        return None
    versions = (metadata.get("resourceVersion", ""), metadata.get("creationTimestamp") or "")
    names = (metadata["uid"], metadata["namespace"], metadata["name"])
    pod = Pod(*names, *versions, node, read_presence(raw), phase, ours, pod_group)
    if takes_room:
        pod.amounts = to_amounts(effective_requests(raw))[0] | {PODS: 1}
    if ours:
        _read_ours(pod, raw, settings)
    return pod


def _read_ours(pod: Pod, raw: Raw, settings: KubernetesSettings) -> None:
    metadata, ended = raw["metadata"], pod.phase in ENDED
    labels, pod.attempt = metadata.get("labels") or {}, attempt_of(raw)
    pod.resource_claims, pod.extended_claim = dra.read_references(raw), dra.read_extended_claim(raw)
    if pod.attempt:
        if not is_outside(pod.attempt, pod.uid):
            pod.instance = labels[INSTANCE_LABEL]
        pod.news = read_news(raw, pod.attempt, submitted=bool(pod.instance))
        pod.if_deleted, pod.creating = outcome_if_deleted(raw), is_creating(raw)
        pod.finished_at = finished_at(raw) if ended else None
        pod.gone_by = read_time(metadata.get("deletionTimestamp"))
    else:
        pod.demand_of, pod.gated = (
            labels.get(DEMAND_LABEL),
            bool(raw["spec"].get("schedulingGates")),
        )
        pod.ephemeral_claims = claims(raw, only_ephemeral=True)
        pod.unbound_attempt = unbound_attempt_of(raw)
        if scheduled := condition(raw, "PodScheduled"):
            pod.reported = (scheduled.get("reason", ""), scheduled.get("message", ""))
    if not (pod.instance or pod.demand_of or pod.unbound_attempt):
        pod.ties = ties = _ties(raw, settings)
        if not ended and (pod.node or not pod.presence.terminating):
            ours = pod.attempt != came_bound(pod.uid)
            pod.workload = read_workload(raw, pod.presence.identity, ties.owner, settings, ours)
