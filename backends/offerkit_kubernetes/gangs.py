"""What a pod itself says of its gang."""

import re
from typing import Any

import msgspec
from msgspec.structs import replace

from offerkit.model.applications import MAX_EXECUTORS, Group
from offerkit.model.errors import quote
from offerkit.model.outside import Workload
from offerkit.model.pod_rules import RULE_KEYS, total_excess
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.decoding import cause_of, dig
from offerkit_kubernetes.keys import (
    GANG_MIN,
    GROUP_APIS,
    SIZED_GANGS,
    UNREAD_GANG_FIELD,
    UNREAD_GANG_KEYS,
    YUNIKORN,
    Marks,
)
from offerkit_kubernetes.pod_groups import GroupName
from offerkit_kubernetes.shapes import read_shape

TASK_GROUPS = f"{YUNIKORN}/task-groups"
_PARAMETERS = f"{YUNIKORN}/schedulingPolicyParameters"
_MOST_GROUPS = 1000


def marks_of(metadata: Raw) -> Marks:
    return Marks(metadata.get("labels") or {}, metadata.get("annotations") or {})


def pod_group_of(pod: Raw) -> GroupName | None:
    marks = marks_of(pod["metadata"])
    for api in GROUP_APIS:
        if name := marks.find(api.keys) or (api.pod_field and dig(pod["spec"], api.pod_field)):
            return GroupName(api.group, pod["metadata"]["namespace"], name)
    return None


def sized_gang_of(marks: Marks) -> tuple[str, str] | None:
    """The name of a gang whose pods give its size, and the annotation for that."""
    for each in SIZED_GANGS:
        if (name := marks.find([each.name])) and marks.annotations.get(each.unless) != "true":
            return name, each.size
    return None


def read_size(value: object, least: int = 1) -> int:
    text = str(value).strip()
    if not (re.fullmatch(r"[0-9]{1,6}", text) and least <= int(text) <= MAX_EXECUTORS):
        raise ValueError(f"a gang's size is a whole number from {least} to {MAX_EXECUTORS:,}")
    return int(text)


def _declared_group(entry: Any, namespace: str) -> Group:
    spec = {key: entry[key] for key in RULE_KEYS if key in entry}
    size = read_size(entry["minMember"], least=0)  # KubeRay declares groups that scale from 0.
    spec["containers"] = [{"resources": {"requests": entry["minResource"]}}]
    labels = msgspec.convert(entry.get("labels") or {}, dict[str, str])
    shape = read_shape({"metadata": {"namespace": namespace, "labels": labels}, "spec": spec})
    if shape.rules.blocked:
        raise ValueError(shape.rules.blocked)
    return Group(msgspec.convert(entry["name"], str), shape, count=size, min=size, labels=labels)


def _declared_groups(text: str, namespace: str) -> tuple[Group, ...]:
    """Nobody has validated an annotation."""
    entries = msgspec.json.decode(text.strip() or "[]", type=list)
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


def _with_declared(workload: Workload, annotations: dict[str, str]) -> Workload:
    groups = _declared_groups(annotations[TASK_GROUPS], workload.identity.namespace)
    parameters = annotations.get(_PARAMETERS, "")
    timeout = re.search(r"placeholderTimeoutInSeconds=([0-9]{1,9})", parameters)
    return replace(
        workload,
        declares=groups,
        declared_timeout=float(timeout[1]) if timeout else None,
        soft="gangSchedulingStyle=Soft" in parameters.split(),
    )


def blocked(workload: Workload, cause: str) -> Workload:
    shape = workload.group.shape
    shape = replace(shape, rules=replace(shape.rules, blocked=cause))
    return replace(workload, group=replace(workload.group, shape=shape))


def with_gang(workload: Workload, pod: Raw) -> Workload:
    """A pod whose gang cannot be read waits with that reason, rather than start alone."""
    marks, key = marks_of(pod["metadata"]), TASK_GROUPS
    try:
        if key in marks.annotations:
            workload = _with_declared(workload, marks.annotations)
        if not workload.declares and (sized := sized_gang_of(marks)):
            name, key = sized
            if (size := marks.annotations.get(key, marks.labels.get(key))) is None:
                return blocked(workload, f"it names a gang, and lacks the annotation {key}")
            return replace(workload, gang=name, gang_min=read_size(size))
    except (
        AttributeError,
        KeyError,
        RecursionError,
        TypeError,
        ValueError,
        msgspec.MsgspecError,
    ) as error:
        return blocked(workload, f"its annotation {key} cannot be read: {cause_of(error)}")
    cause = _unread_gang(marks, pod["spec"])
    if cause and not (workload.declares or pod_group_of(pod)):
        return blocked(workload, cause)
    return workload


def _unread_gang(marks: Marks, spec: Raw) -> str | None:
    unread = [key.label or key.annotation for key in UNREAD_GANG_KEYS if marks.find([key])]
    unread += [f"spec.{UNREAD_GANG_FIELD}"] if spec.get(UNREAD_GANG_FIELD) else []
    if unread:
        return f"it names a gang with {unread[0]}, which offerkit cannot read"
    if GANG_MIN in marks.annotations or GANG_MIN in marks.labels:
        return f"it has {GANG_MIN}, and lacks the annotation offerkit/gang"
    return None
