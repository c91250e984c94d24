"""The little that is kept of each pod."""

from msgspec import Struct

from offerkit.model.commands import ATTEMPT_LABELS, INSTANCE_LABEL
from offerkit.model.events import ExecutorChanged
from offerkit.model.neighbours import Identity, Presence
from offerkit.model.outside import Workload
from offerkit.model.pod_rules import read_nearby
from offerkit.model.resources import PODS
from offerkit.model.runs import ExecutorState
from offerkit_kubernetes.api import Raw, path_of
from offerkit_kubernetes.news import ENDED, finished_at, outcome_if_deleted, read_news
from offerkit_kubernetes.requests import condition, effective_requests, host_ports, to_amounts
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shapes import claims
from offerkit_kubernetes.workloads import read_workload

BOUND_AS = "offerkit/attempt-id"  # An annotation that a binding leaves on an outside pod.


class Pod(Struct, gc=False):
    uid: str
    namespace: str
    name: str
    version: str
    created: str
    node: str
    presence: Presence
    amounts: dict[str, int] | None = None  # Set while it takes room on its node.
    claims: tuple[str, ...] = ()
    attempt: str | None = None  # Set on our own, and on outside ones that are bound.
    news: ExecutorChanged | None = None
    if_deleted: tuple[ExecutorState, str] | None = None
    instance: str | None = None
    finished_at: float | None = None
    workload: Workload | None = None  # Set while it is ours to place, or to follow.
    reported: tuple[str, str] | None = None  # The reason and message of `PodScheduled`.

    def path(self, *rest: str) -> str:
        return path_of("pods", self.namespace, self.name, *rest)


def _came_bound(uid: str) -> str:
    """The attempt of a pod that got its node from someone else."""
    return f"{uid}.bound"


def attempt_of(raw: Raw) -> str | None:
    metadata = raw["metadata"]
    if not raw["spec"].get("nodeName"):
        return None
    labels = metadata.get("labels") or {}
    if all(label in labels for label in (INSTANCE_LABEL, *ATTEMPT_LABELS)):
        return ".".join(labels[label] for label in ATTEMPT_LABELS)
    # The annotation may have been copied from another pod.
    noted: str = (metadata.get("annotations") or {}).get(BOUND_AS, "")
    return noted if noted.startswith(metadata["uid"]) else _came_bound(metadata["uid"])


def read_pod(raw: Raw, settings: KubernetesSettings) -> Pod | None:
    metadata, spec = raw["metadata"], raw["spec"]
    node, ours = spec.get("nodeName", ""), spec.get("schedulerName") == settings.scheduler_name
    ended = (raw.get("status") or {}).get("phase") in ENDED
    if not ours and (ended or not node):
        return None
    labels, terminating = metadata.get("labels") or {}, "deletionTimestamp" in metadata
    identity = Identity(metadata["namespace"], tuple(sorted(labels.items())))
    presence = Presence(
        identity, read_nearby(spec, "podAntiAffinity"), host_ports(spec), terminating
    )
    version, created = metadata.get("resourceVersion", ""), metadata.get("creationTimestamp") or ""
    pod = Pod(
        metadata["uid"], identity.namespace, metadata["name"], version, created, node, presence
    )
    if node and not ended:
        pod.amounts, pod.claims = to_amounts(effective_requests(raw))[0] | {PODS: 1}, claims(raw)
    if not ours:
        return pod
    pod.attempt = attempt_of(raw)
    if pod.attempt:
        pod.news, pod.if_deleted = read_news(raw, pod.attempt), outcome_if_deleted(raw)
        pod.finished_at = finished_at(raw) if ended else None
    if pod.attempt and not pod.attempt.startswith(pod.uid):
        pod.instance = labels[INSTANCE_LABEL]
    elif not ended and (node or not (terminating or spec.get("schedulingGates"))):
        pod.workload = read_workload(raw, identity, settings, pod.attempt != _came_bound(pod.uid))
        if scheduled := condition(raw, "PodScheduled"):
            pod.reported = (scheduled.get("reason", ""), scheduled.get("message", ""))
    return pod
