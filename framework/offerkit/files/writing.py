"""The model as documents that the readers take back."""

from dataclasses import asdict
from decimal import Decimal
from typing import Any

import msgspec
from pydantic.alias_generators import to_snake

from offerkit.files.device_writing import device_keys
from offerkit.model.applications import After, Application, Group, OnTimeout, When
from offerkit.model.nodes import Node
from offerkit.model.pod_rules import present, write_pod_rules
from offerkit.model.queues import QueueSettings
from offerkit.model.resources import GPU, MEMORY, MILLI, Amounts, format_amount
from offerkit.model.settings import Settings
from offerkit.model.shapes import Rules

Document = dict[str, Any]


def _duration(seconds: float | None) -> str | None:
    return None if seconds is None else f"{Decimal(repr(round(seconds, 9))).normalize():f}s"


def _amounts(amounts: Amounts) -> Document:
    return {name: format_amount(name, amount) for name, amount in amounts.items()}


def node_document(node: Node) -> Document:
    return {"name": node.name, "resources": _amounts(node.resources)} | present(
        {
            "gpu_vendor": node.gpu_vendor,
            "gpu_model": node.gpu_model,
            "ports": [f"{low}-{high}" for low, high in node.ports],
            "labels": node.labels,
            "taints": [present(msgspec.structs.asdict(taint)) for taint in node.taints],
            "schedulable": node.schedulable,
            **device_keys(node),
        }
    )


def settings_document(settings: Settings) -> Document:
    parts = {name: f"{worth}/{MILLI}" for name, worth in settings.gpu_equivalents.worth.items()}
    queues = [_queue(queue) for queue in settings.queues]
    return asdict(settings) | {"queues": queues, "gpu_equivalents": parts}


def _queue(queue: QueueSettings) -> Document:
    by_model = {model: format_amount(GPU, most) for model, most in queue.max_per_gpu_model.items()}
    return present(
        asdict(queue)
        | {
            "guaranteed": _amounts(queue.guaranteed),
            "max": _amounts(queue.max),
            "max_per_gpu_model": by_model,
            "queues": [_queue(inner) for inner in queue.queues],
        }
    )


def topology_document(application: Application) -> Document | None:
    topology = next((group.shape.rules.topology for group in application.groups), None)
    return present(msgspec.structs.asdict(topology)) if topology else None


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
            "topology": topology_document(application),
            "after": [_after(each) for each in application.after],
            "executors": [group_document(group) for group in application.groups],
        }
    )


def _after(after: After) -> Document | str:
    if after.when is When.FINISHED:
        return after.application
    return {"application": after.application, "when": str(after.when)}


def group_document(group: Group) -> Document:
    shape, process = group.shape, group.process
    return present(
        {
            "name": group.name,
            "count": group.count,
            "min": group.min or None,
            "resources": _amounts(dict(shape.resources)),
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
            "working_dir": process.working_dir,
            "parallelism": group.parallelism,
            "restart": str(group.restart) if group.is_service else None,
            "on_timeout": str(group.on_timeout) if group.on_timeout is OnTimeout.FAIL else None,
        }
    )


def _rules(rules: Rules) -> Document:
    return {
        "gpu_vendor": rules.gpu_vendor,
        "gpu_models": list(rules.gpu_models),
        **{to_snake(key): value for key, value in write_pod_rules(rules).items()},
        "constraints": ";".join(map(str, rules.constraints)),
        "max_per_node": rules.max_per_node,
    }
