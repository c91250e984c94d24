"""Where offerkit's and other schedulers' clients say what a pod belongs to. It is all data."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from offerkit.model.fields import Section, Text

YUNIKORN, KUEUE, KAI = "yunikorn.apache.org", "kueue.x-k8s.io", "kai.scheduler"
_KUBEFLOW, _JOBSET = "training.kubeflow.org", "jobset.sigs.k8s.io"


@dataclass(frozen=True)
class Key(Section):
    """A place to look on a pod. With both, the label goes first."""

    label: Text | None = None
    annotation: Text | None = None
    unset: Text | None = None  # The value that its client writes where the user gave none.

    @property
    def is_qualified(self) -> bool:
        """Whether it has a prefix, and so can mean nothing else on an owner."""
        return "/" in (self.label or self.annotation or "")


def _either(key: str, unset: str | None = None) -> Key:
    return Key(key, key, unset)


def _annotations(*keys: str) -> tuple[Key, ...]:
    return tuple(Key(annotation=key) for key in keys)


class Marks(NamedTuple):
    """The labels and annotations of one object."""

    labels: dict[str, str]
    annotations: dict[str, str]

    def find(self, keys: Iterable[Key]) -> str | None:
        """The value of the first key that it has."""
        for key in keys if self.labels or self.annotations else ():
            value = self.labels.get(key.label or "") or self.annotations.get(key.annotation or "")
            if value and value != key.unset:
                return value
        return None


APPLICATION_KEYS = (
    _either("offerkit/application"),
    _either(f"{YUNIKORN}/app-id"),
    Key(label="applicationId"),
    Key(label="spark-app-selector"),
    Key(label=f"{_JOBSET}/jobset-name"),
    Key(label=f"{_KUBEFLOW}/job-name"),
    Key(label="leaderworkerset.sigs.k8s.io/name"),
    Key(label="ray.io/cluster"),
    Key(label="volcano.sh/job-name"),
)
QUEUE_KEYS = (
    _either("offerkit/queue"),
    _either(f"{YUNIKORN}/queue"),
    Key(label="queue"),
    Key(label=f"{KUEUE}/queue-name"),
    Key(label=f"{KUEUE}/local-queue-name"),
    Key(label=f"{KAI}/queue"),
    Key(annotation="scheduling.volcano.sh/queue-name"),
    _either("volcano.sh/queue-name", unset="default"),
)
GROUP_KEYS = (
    _either("offerkit/group"),
    Key(annotation=f"{YUNIKORN}/task-group-name"),
    Key(label="spark-role"),
    Key(label=f"{_JOBSET}/replicatedjob-name"),
    Key(label=f"{_KUBEFLOW}/replica-type"),
    Key(label=f"{_KUBEFLOW}/job-role"),
    Key(label="ray.io/group"),
    _either("volcano.sh/task-spec"),
)
OWNER_KINDS = (
    "batch/v1/jobs",
    *(f"apps/v1/{kind}" for kind in ("replicasets", "deployments", "statefulsets")),
    "batch.volcano.sh/v1alpha1/jobs",
    "jobset.x-k8s.io/v1alpha2/jobsets",
    *(f"kubeflow.org/v1/{kind}jobs" for kind in ("pytorch", "tf", "xgboost", "paddle", "jax")),
    "kubeflow.org/v2beta1/mpijobs",
    "trainer.kubeflow.org/v1alpha1/trainjobs",
    "leaderworkerset.x-k8s.io/v1/leaderworkersets",
    "ray.io/v1/rayclusters",
)

ALLOW_PREEMPTION = _annotations(f"{YUNIKORN}/allow-preemption")  # On a pod, or on its class.
PREEMPTION_KEYS = (
    *ALLOW_PREEMPTION,
    _either("volcano.sh/preemptable"),
    Key(label=f"{KAI}/preemptibility"),
)
NOT_PREEMPTIBLE = ("false", "non-preemptible")


class SizedGang(NamedTuple):
    """A gang whose pods give its size."""

    name: Key
    size: str  # An annotation, or a label.
    unless: str = ""  # An annotation that, if true, says that its pods come one after another.


GANG_MIN = "offerkit/gang-min"
SIZED_GANGS = (
    SizedGang(_either("offerkit/gang"), GANG_MIN),
    SizedGang(
        _either(f"{KUEUE}/pod-group-name"),
        f"{KUEUE}/pod-group-total-count",
        f"{KUEUE}/pod-group-fast-admission",
    ),
)
# With one of these on a pod or its owner, the pods of that owner are a gang of this size.
OWNER_GANG_KEYS = _annotations("scheduling.volcano.sh/group-min-member", f"{KAI}/batch-min-member")


class GroupApi(NamedTuple):
    """A kind of PodGroup. The strings after `keys` are paths in a pod, then in the group's spec."""

    group: str
    versions: tuple[str, ...]
    keys: tuple[Key, ...] = ()
    pod_field: str = ""
    minimum: str = "minMember"
    required: str = ""
    preferred: str = ""
    unread: tuple[str, ...] = ()  # They change what the gang is, so its pods wait.


VOLCANO = GroupApi(
    "scheduling.volcano.sh",
    ("v1beta1",),
    _annotations("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name"),
    unread=("subGroupPolicy",),
)
NATIVE = GroupApi(
    "scheduling.k8s.io",
    ("v1beta1", "v1alpha3", "v1alpha2"),
    pod_field="schedulingGroup.podGroupName",
    minimum="schedulingPolicy.gang.minCount",
    required="schedulingConstraints.topology.0.key",
    unread=("parentCompositePodGroupName",),
)
GROUP_APIS = (
    GroupApi("scheduling.x-k8s.io", ("v1alpha1",), (Key(label="scheduling.x-k8s.io/pod-group"),)),
    VOLCANO,
    NATIVE,
    GroupApi(
        "scheduling.run.ai",
        ("v2alpha2",),
        _annotations("pod-group-name"),
        required="topologyConstraint.requiredTopologyLevel",
        preferred="topologyConstraint.preferredTopologyLevel",
        unread=("minSubGroup",),
    ),
)
# Older ways to name a gang. Such a pod waits, rather than start alone.
UNREAD_GANG_KEYS = (
    Key(label="pod-group.scheduling.sigs.k8s.io"),
    Key(label="pod-group.scheduling.sigs.k8s.io/name"),
    Key(annotation="gang.scheduling.koordinator.sh/name"),
)
UNREAD_GANG_FIELD = "workloadRef"


class TopologyKeys(NamedTuple):
    required: tuple[Key, ...]
    preferred: tuple[Key, ...]
    pod_set: Key | None = None  # With it, they hold for each group, or for those that share this.


TOPOLOGY_KEYS = (
    TopologyKeys(
        _annotations(f"{KUEUE}/podset-required-topology"),
        _annotations(f"{KUEUE}/podset-preferred-topology"),
        Key(annotation=f"{KUEUE}/podset-group-name"),
    ),
    TopologyKeys(
        _annotations(f"{KAI}/topology-required-placement"),
        _annotations(f"{KAI}/topology-preferred-placement"),
    ),
)
# The pods of an application that differ in this have a domain each.
REPLICA_KEYS = (Key(label="leaderworkerset.sigs.k8s.io/group-index"),)
TIER_MODE, TIER_KEY = _annotations(
    "volcano.sh/network-topology-mode", "volcano.sh/network-topology-highest-tier"
)


def names_in(keys: Iterable[Key]) -> frozenset[str]:
    return frozenset(name for key in keys for name in (key.label, key.annotation) if name)


# Those that are read after a pod or its owner has been cut down to its marks.
KEPT = names_in(
    [
        *(*PREEMPTION_KEYS, *OWNER_GANG_KEYS, *REPLICA_KEYS, TIER_MODE, TIER_KEY),
        *(key for each in TOPOLOGY_KEYS for key in (*each.required, *each.preferred)),
        *(each.pod_set for each in TOPOLOGY_KEYS if each.pod_set),
    ]
)
