"""The model as documents that the readers take back."""

from decimal import Decimal
from typing import Any

import msgspec
from pydantic.alias_generators import to_snake

from offerkit.model.applications import Application, Group
from offerkit.model.pod_rules import present, write_pod_rules
from offerkit.model.resources import MEMORY, format_amount
from offerkit.model.shapes import Rules

Document = dict[str, Any]


def _duration(seconds: float | None) -> str | None:
    return None if seconds is None else f"{Decimal(repr(round(seconds, 9))).normalize():f}s"


def application_document(application: Application) -> Document:
    return present(
        {
            "name": application.name,
            "queue": application.queue,
            "priority": application.priority,
            "labels": application.labels,
            "annotations": application.annotations,
            "on_failure": application.on_failure and str(application.on_failure),
            "submit_at": _duration(application.submit_at or None),
            "executors": [group_document(group) for group in application.groups],
        }
    )


def group_document(group: Group) -> Document:
    shape, process = group.shape, group.process
    return present(
        {
            "name": group.name,
            "count": group.count,
            "min": group.min or None,
            "resources": {name: format_amount(name, amount) for name, amount in shape.resources},
            "ports": dict(shape.ports),
            **_rules(shape.rules),
            "image": process.image,
            "command": list(process.command)
            if isinstance(process.command, tuple)
            else process.command,
            "env": process.env,
            "mounts": [msgspec.structs.asdict(mount) for mount in process.mounts],
            "shm": None if process.shm is None else format_amount(MEMORY, process.shm),
            **process.blocks,
            "leader": group.leader,
            "retries": group.retries,
            "max_runtime": _duration(group.max_runtime),
            "grace_period": _duration(group.grace_period),
            "preemptible": group.preemptible,
            "runs_for": _duration(process.runs_for),
        }
    )


def _rules(rules: Rules) -> Document:
    return {
        "gpu_vendor": rules.gpu_vendor,
        "gpu_models": list(rules.gpu_models),
        **{to_snake(key): value for key, value in write_pod_rules(rules).items()},
        "constraints": ";".join(f"{c.key}:{','.join(c.values)}" for c in rules.constraints),
        "max_per_node": rules.max_per_node,
    }
