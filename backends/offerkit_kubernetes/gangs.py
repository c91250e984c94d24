"""The three ways in which pods say that they are a gang."""

import re
from typing import Any

import msgspec
from msgspec.structs import replace

from offerkit.model.applications import MAX_EXECUTORS, Group
from offerkit.model.errors import quote
from offerkit.model.outside import Workload
from offerkit.model.pod_rules import RULE_KEYS, total_excess
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.decoding import cause_of
from offerkit_kubernetes.settings import YUNIKORN
from offerkit_kubernetes.shapes import read_shape

GANG, GANG_MIN = "offerkit/gang", "offerkit/gang-min"
POD_GROUP = "scheduling.x-k8s.io/pod-group"
TASK_GROUPS = f"{YUNIKORN}/task-groups"
_PARAMETERS = f"{YUNIKORN}/schedulingPolicyParameters"
_MOST_GROUPS = 1000


def gang_name(metadata: Raw) -> str | None:
    return (metadata.get("annotations") or {}).get(GANG) or (metadata.get("labels") or {}).get(
        POD_GROUP
    )


def _size(value: object) -> int:
    if (
        not re.fullmatch(r"[0-9]{1,6}", str(value).strip())
        or not 0 < int(str(value)) <= MAX_EXECUTORS
    ):
        raise ValueError(f"a gang's size is a whole number from 1 to {MAX_EXECUTORS:,}")
    return int(str(value))


def _declared_group(entry: Any, namespace: str) -> Group:
    spec = {key: entry[key] for key in RULE_KEYS if key in entry}
    spec["containers"] = [{"resources": {"requests": entry["minResource"]}}]
    labels = msgspec.convert(entry.get("labels") or {}, dict[str, str])
    shape = read_shape({"metadata": {"namespace": namespace, "labels": labels}, "spec": spec})
    if shape.rules.blocked:
        raise ValueError(shape.rules.blocked)
    size = _size(entry["minMember"])
    return Group(msgspec.convert(entry["name"], str), shape, count=size, min=size, labels=labels)


def _declared_groups(text: str, namespace: str) -> tuple[Group, ...]:
    """Nobody has validated an annotation."""
    entries = msgspec.json.decode(text, type=list)
    if len(entries) > _MOST_GROUPS:
        raise ValueError(f"it has more than {_MOST_GROUPS:,} groups")
    groups: dict[str, Group] = {}
    for group in (_declared_group(entry, namespace) for entry in entries):
        if groups.setdefault(group.name, group) != group:
            raise ValueError(f"two different groups are named {quote(group.name)}")
    if sum(group.count for group in groups.values()) > MAX_EXECUTORS:
        raise ValueError(f"its groups have more than {MAX_EXECUTORS:,} members")
    if cause := total_excess(group.shape for group in groups.values()):
        raise ValueError(cause)
    return tuple(groups.values())


def with_gang(workload: Workload, metadata: Raw) -> Workload:
    """A pod whose annotation cannot be read waits with that reason, rather than start alone."""
    annotations = metadata.get("annotations") or {}
    key = TASK_GROUPS if TASK_GROUPS in annotations else GANG_MIN
    try:
        if key == TASK_GROUPS:
            groups = _declared_groups(annotations[key], metadata["namespace"])
            timeout = re.search(
                r"placeholderTimeoutInSeconds=([0-9]{1,9})", annotations.get(_PARAMETERS, "")
            )
            return replace(
                workload, declares=groups, declared_timeout=float(timeout[1]) if timeout else None
            )
        size = _size(annotations.get(key)) if GANG in annotations else None
    except (
        AttributeError,
        KeyError,
        RecursionError,
        TypeError,
        ValueError,
        msgspec.MsgspecError,
    ) as error:
        shape, cause = workload.group.shape, cause_of(error)
        rules = replace(shape.rules, blocked=f"its annotation {key} cannot be read: {cause}")
        return replace(workload, group=replace(workload.group, shape=replace(shape, rules=rules)))
    return replace(workload, gang=gang_name(metadata), gang_min=size)
