"""The `kubernetes` section of a settings file."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge

from offerkit.model.fields import Duration, PortRanges, Positive, Section, Text

YUNIKORN = "yunikorn.apache.org"


@dataclass(frozen=True)
class Key(Section):
    """A place to look on a pod. With both, the label goes first."""

    label: Text | None = None
    annotation: Text | None = None


def _either(key: str) -> Key:
    return Key(label=key, annotation=key)


@dataclass(frozen=True)
class KubernetesSettings(Section):
    kubeconfig: Text | None = None
    context: Text | None = None
    scheduler_name: Text = "offerkit"
    namespace: Text | None = None
    default_image: Text = "busybox:1.37"
    gpu_model_label: Text = "nvidia.com/gpu.product"
    host_ports: PortRanges = ((31000, 32000),)
    keep_finished_pods: Duration = 600.0
    keep_failed_pods: Duration = 86400.0
    lease_namespace: Text = "kube-system"
    lease_seconds: Annotated[Positive, Ge(3)] = 15
    writers: Positive = 8
    # The first key that a pod has wins.
    application_keys: tuple[Key, ...] = (
        _either("offerkit/application"),
        _either(f"{YUNIKORN}/app-id"),
        Key(label="applicationId"),
        Key(label="spark-app-selector"),
    )
    queue_keys: tuple[Key, ...] = (
        _either("offerkit/queue"),
        _either(f"{YUNIKORN}/queue"),
        Key(label="queue"),
    )
    group_keys: tuple[Key, ...] = (
        _either("offerkit/group"),
        Key(annotation=f"{YUNIKORN}/task-group-name"),
        Key(label="spark-role"),
    )
    leader_groups: tuple[Text, ...] = ("driver", "spark-driver")
