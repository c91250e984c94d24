"""The model as documents that the readers take back."""

from decimal import Decimal
from itertools import chain, product
from typing import Any

import msgspec

from offerkit.model.applications import Application, Group
from offerkit.model.resources import MEMORY, format_amount
from offerkit.model.selectors import Term, exact_term
from offerkit.model.shapes import PREFERRED, REQUIRED, Rules

Document = dict[str, Any]


def _present(document: Document) -> Document:
    return {key: value for key, value in document.items() if value not in (None, "", [], {})}


def _duration(seconds: float | None) -> str | None:
    return None if seconds is None else f"{Decimal(repr(round(seconds, 9))).normalize():f}s"


def application_document(application: Application) -> Document:
    return _present(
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
    return _present(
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
    entries, selector = list(rules.node_terms), {}
    if entries and len(entries[0]) == 1:
        labels = {item.key: item.values[0] for item in entries[0][0] if item.values}
        if exact_term(labels) == entries[0][0]:
            selector = labels
            del entries[0]
    # One term of every entry must match, which Kubernetes spells as a list of combinations.
    terms = [_term(tuple(chain(*combination))) for combination in product(*entries)]
    node_affinity = {
        REQUIRED: {"nodeSelectorTerms": terms or [{}]} if entries else None,
        PREFERRED: [{"weight": p.weight, "preference": _term(p.term)} for p in rules.preferences],
    }
    return {
        "gpu_vendor": rules.gpu_vendor,
        "gpu_models": list(rules.gpu_models),
        "node_selector": selector,
        "affinity": _present({"nodeAffinity": _present(node_affinity)}),
        "tolerations": [_present(msgspec.structs.asdict(item)) for item in rules.tolerations],
        "constraints": ";".join(f"{c.key}:{','.join(c.values)}" for c in rules.constraints),
        "max_per_node": rules.max_per_node,
    }


def _term(term: Term) -> Document:
    sections: Document = {}
    for item in term:
        expression = {"key": item.key, "operator": item.operator, "values": list(item.values)}
        sections.setdefault("matchFields" if item.on_name else "matchExpressions", []).append(
            expression
        )
    return sections
