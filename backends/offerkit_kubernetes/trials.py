"""The pod that stands for a group in a dry run, and the group as that pod was admitted."""

import secrets
from collections.abc import Iterator
from itertools import chain
from typing import Annotated

import msgspec
from msgspec.structs import replace

from offerkit.model.applications import Application, Group
from offerkit.model.commands import ATTEMPT_LABELS, INSTANCE_LABEL, Launch
from offerkit.model.errors import InputError
from offerkit.model.neighbours import HostPort
from offerkit.model.pod_rules import excess
from offerkit.model.ports import MAX_PORT, Ranges, each_port
from offerkit.model.resources import GPU, MILLI
from offerkit.model.run_ids import APP_ID, new_run_id
from offerkit.model.runs import Attempt
from offerkit.model.shapes import Shape, Size
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.label_keys import with_keys_merged
from offerkit_kubernetes.requests import host_ports
from offerkit_kubernetes.shapes import read_shape
from offerkit_kubernetes.templates import BLOCK, FIELD, TEMPLATE, make_pod, share_of

_NODE = "offerkit-trial"
_RUN, _GROUP, *_OF_ONE_ATTEMPT = ATTEMPT_LABELS

_Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]


class Trial:
    """The pod of a group's last executor, whose index is the longest, on a made-up node."""

    def __init__(
        self, application: Application, group: Group, merged: Raw, ports: Ranges, instance: str
    ) -> None:
        process = replace(group.process, blocks=group.process.blocks | {BLOCK: {TEMPLATE: merged}})
        self._group = group = replace(group, process=process)
        self._application = application
        ours = {INSTANCE_LABEL: instance, _RUN: APP_ID, _GROUP: group.name}
        self._labels = merged["metadata"]["labels"] | ours
        self._ours = ours
        self._ports = tuple(_choose_ports(group, merged["spec"], ports))
        run, index = new_run_id(application.name, secrets.token_hex), max(group.count - 1, 0)
        attempt = Attempt(f"{run}.{group.name}.{index}.0", 0, _NODE, _NODE, (), self._ports, 0.0)
        self.pod = make_pod(Launch(run, application, group, index, group.count, attempt), instance)

    def _shared_labels(self) -> dict[str, str | None]:
        """Those that the trial has a value of its own for, as all the group's pods have them."""
        given: dict[str, str | None] = {
            key: None if "{{EXECUTOR_ID}}" in text else text
            for key, text in self._application.labels.items()
            if "{{" in text
        }
        return given | self._ours | dict.fromkeys(_OF_ONE_ATTEMPT)

    def group_as(self, admitted: Raw) -> Group:
        """The group with the shape that the API server gave its pod, and its merged template."""
        group, own = self._group, self._group.shape.rules
        if admitted["spec"].get("resourceClaims"):
            raise InputError(
                "resourceClaims work only in pods that offerkit did not make; "
                "ask for devices under resources, as in gpu: 1",
                f"{FIELD}.spec.resourceClaims",
            )
        shape = read_shape(admitted | {"spec": with_keys_merged(admitted, self._shared_labels())})
        if shape.rules.blocked:
            raise InputError(shape.rules.blocked)
        chosen = {HostPort(port) for _, port in self._ports}
        rules = replace(
            shape.rules,
            gpu_models=own.gpu_models,
            constraints=own.constraints,
            max_per_node=own.max_per_node,
            topology=own.topology,
            host_ports=tuple(port for port in shape.rules.host_ports if port not in chosen),
        )
        shape = Shape(_with_share(shape.resources, share_of(group)), group.shape.ports, rules)
        if cause := excess(shape):
            raise InputError(cause)
        # An API server that is away has not checked it.
        msgspec.convert(admitted["spec"].get("priority", 0), _Int32)
        may_preempt = admitted["spec"].get("preemptionPolicy") != "Never"
        return replace(group, shape=shape, may_preempt=may_preempt, labels=self._labels)


def _with_share(size: Size, share: int) -> Size:
    """Puts a share back in place of the whole GPU that stood for it."""
    if share and dict(size).get(GPU) != MILLI:
        raise InputError("a pod with a share of a GPU can ask for no other GPU", "resources.gpu")
    return tuple((name, share if share and name == GPU else amount) for name, amount in size)


def _choose_ports(group: Group, spec: Raw, offered: Ranges) -> Iterator[tuple[str, int]]:
    """Beyond what a node offers, any will do: such a group waits, and says why."""
    taken = {port for _, port in group.shape.ports} | {each.port for each in host_ports(spec)}
    free = (port for port in chain(each_port(offered), range(MAX_PORT, 0, -1)) if port not in taken)
    for name, fixed in group.shape.ports:
        taken.add(port := fixed or next(free, MAX_PORT))
        yield name, port
