"""The little that is kept of each pod."""

from msgspec import Struct
from msgspec.structs import replace

from offerkit.model.commands import INSTANCE_LABEL
from offerkit.model.events import ExecutorChanged, MemberFinished
from offerkit.model.neighbours import Presence
from offerkit.model.outside import Workload
from offerkit.model.resources import PODS
from offerkit.model.runs import ExecutorState
from offerkit_kubernetes.api import Raw, path_of
from offerkit_kubernetes.attempts import attempt_of, came_bound, is_outside
from offerkit_kubernetes.news import ENDED, finished_at, outcome_if_deleted, read_news
from offerkit_kubernetes.presence import read_presence
from offerkit_kubernetes.requests import condition, effective_requests, to_amounts
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shapes import claims
from offerkit_kubernetes.workloads import read_finished_member, read_workload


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
    copied: bool = False  # It has the name and labels of our pod in another namespace.
    finished_member: MemberFinished | None = None

    def path(self, *rest: str) -> str:
        return path_of("pods", self.namespace, self.name, *rest)

    def as_stranger(self) -> "Pod":
        """The pod as one that only takes room."""
        return replace(self, attempt=None, news=None, if_deleted=None, instance=None, copied=True)


def read_pod(raw: Raw, settings: KubernetesSettings) -> Pod | None:
    metadata, spec = raw["metadata"], raw["spec"]
    node, ours = spec.get("nodeName", ""), spec.get("schedulerName") == settings.scheduler_name
    ended = (raw.get("status") or {}).get("phase") in ENDED
    if not ours and (ended or not node):
        return None
    presence = read_presence(raw)
    identity = presence.identity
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
    if pod.attempt and not is_outside(pod.attempt, pod.uid):
        pod.instance = metadata["labels"][INSTANCE_LABEL]
    elif not ended and (node or not (presence.terminating or spec.get("schedulingGates"))):
        placed_by_us = pod.attempt != came_bound(pod.uid)
        pod.workload = read_workload(raw, identity, settings, placed_by_us)
        if scheduled := condition(raw, "PodScheduled"):
            pod.reported = (scheduled.get("reason", ""), scheduled.get("message", ""))
    elif pod.news and pod.news.state is ExecutorState.FINISHED:
        pod.finished_member = read_finished_member(metadata)
    return pod
