"""The `kubernetes` section of a settings file."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from annotated_types import Ge

from offerkit.model.errors import FieldError, quote
from offerkit.model.fields import Duration, PortRanges, Positive, Section, Text
from offerkit.model.ports import Ranges, each_port, with_ports
from offerkit_kubernetes.keys import (
    APPLICATION_KEYS,
    GROUP_KEYS,
    KEPT,
    OWNER_KINDS,
    QUEUE_KEYS,
    Key,
    names_in,
)

_HOST_PORTS = ((31000, 32000),)


@dataclass(frozen=True)
class KubernetesSettings(Section):
    kubeconfig: Text | None = None
    context: Text | None = None
    scheduler_name: Text = "offerkit"
    namespace: Text | None = None
    default_image: Text = "busybox:1.37"
    gpu_model_label: Text = "nvidia.com/gpu.product"
    host_ports: PortRanges = _HOST_PORTS
    keep_finished_pods: Duration = 600.0
    keep_failed_pods: Duration = 86400.0
    lease_namespace: Text = "kube-system"
    lease_seconds: Annotated[Positive, Ge(3)] = 15
    writers: Positive = 8
    # The first key that a pod has wins.
    application_keys: tuple[Key, ...] = APPLICATION_KEYS
    queue_keys: tuple[Key, ...] = QUEUE_KEYS
    group_keys: tuple[Key, ...] = GROUP_KEYS
    leader_groups: tuple[Text, ...] = ("driver", "spark-driver")
    scheduler_aliases: tuple[Text, ...] = ()
    owner_kinds: tuple[Text, ...] = OWNER_KINDS
    demand_pods: bool = False
    low_host_ports: PortRanges = ((29000, 29999),)
    keep_pods_per_run: Positive = 1000  # So many that have finished, and as many that have failed.

    def __post_init__(self) -> None:
        for place, kind in enumerate(self.owner_kinds):
            if not re.fullmatch(r"[a-z0-9.-]+/v[a-z0-9]+/[a-z0-9]+", kind):
                message = f"{quote(kind)} is not GROUP/VERSION/PLURAL, such as batch/v1/jobs"
                raise FieldError(message, "owner_kinds", place)

    @cached_property
    def ports(self) -> Ranges:
        """The default range lies among the NodePorts, so the low one comes before it."""
        if self.host_ports != _HOST_PORTS:
            return self.host_ports
        return with_ports(self.host_ports, list(each_port(self.low_host_ports)))

    @cached_property
    def scheduler_names(self) -> frozenset[str]:
        return frozenset((self.scheduler_name, *self.scheduler_aliases))

    @cached_property
    def kept_keys(self) -> frozenset[str]:
        return KEPT | names_in(self.queue_keys)
