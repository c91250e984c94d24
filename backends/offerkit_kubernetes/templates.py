"""Submitted applications as pods."""

import copy
import math
from typing import Any

from offerkit.model.applications import Group
from offerkit.model.commands import Launch
from offerkit.model.errors import InputError, quote, suggest
from offerkit.model.fields import as_text
from offerkit.model.pod_rules import (
    POD_AFFINITIES,
    RULE_KEYS,
    add_pod_rules,
    present,
    write_pod_rules,
)
from offerkit.model.resources import GPU, MEMORY, MILLI, format_amount
from offerkit.model.shapes import Rules
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.attempts import name_for
from offerkit_kubernetes.settings import KubernetesSettings

BLOCK = "kubernetes"
TEMPLATE = "pod_template"
FIELD = f"{BLOCK}.{TEMPLATE}"  # As a refusal names it.

_SPREAD = "topologySpreadConstraints"


def _only(mapping: Any, field: str, *known: str) -> Raw:
    if not isinstance(mapping, dict):
        raise InputError(f"expected a mapping with the keys {', '.join(known)}", field)
    for key in mapping.keys() - set(known):
        raise InputError(f"unknown key {quote(key)}{suggest(key, known)}", f"{field}.{key}")
    return mapping


def _texts(mapping: Raw | None) -> dict[str, str]:
    """YAML's `true` and `1` are no strings to Kubernetes, though users mean them so."""
    return {key: as_text(value) for key, value in (mapping or {}).items()}


def _literal(text: str) -> str:
    """The kubelet expands `$(NAME)` and `$$` in commands and variables."""
    return text.replace("$", "$$")


def share_of(group: Group) -> int:
    """The thousandths of a GPU that each executor asks for, if that is less than a whole one."""
    return dict(group.shape.resources).get(GPU, 0) % MILLI


def own_template(group: Group) -> Raw:
    block = _only(group.process.blocks.get(BLOCK, {}), BLOCK, TEMPLATE)
    template = _only(block.get(TEMPLATE, {}), FIELD, "apiVersion", "kind", "metadata", "spec")
    return copy.deepcopy(template)


def merge(group: Group, settings: KubernetesSettings, namespace: str) -> Raw:
    """The group laid over its template: the pod that all its executors share."""
    template = own_template(group)
    keys = ("labels", "annotations", "namespace", "name")
    given = _only(template.get("metadata", {}), f"{FIELD}.metadata", *keys)
    labels, spec = _texts(given.get("labels")), template.get("spec", {})
    if spec.get("nodeName"):
        cause = "nodeName would bypass the scheduler; use node_selector or affinity"
        raise InputError(cause, f"{FIELD}.spec.nodeName")
    for place, volume in enumerate(spec.get("volumes", ())):
        if volume.get("ephemeral"):
            cause = "ephemeral volumes work only in pods that offerkit did not make"
            raise InputError(cause, f"{FIELD}.spec.volumes[{place}].ephemeral")
    spec["nodeSelector"] = _texts(spec.get("nodeSelector"))
    rules = _merge_rules(group.shape.rules, spec)
    spec = {key: value for key, value in spec.items() if key not in RULE_KEYS} | rules
    spec["containers"] = spec.get("containers") or [{}]
    _fill_container(spec["containers"][0], group, settings)
    _add_volumes(spec, group)
    spec["restartPolicy"], spec["schedulerName"] = "Never", settings.scheduler_name
    spec["terminationGracePeriodSeconds"] = math.ceil(group.grace_period)
    metadata = {"labels": labels, "annotations": _texts(given.get("annotations"))}
    namespace = as_text(given.get("namespace", namespace))
    return {"metadata": metadata | {"namespace": namespace}, "spec": spec}


def _merge_rules(own: Rules, spec: Raw) -> Raw:
    """The rules of both. The template's about other pods go as they were typed, with every key."""
    affinity = spec.get("affinity") or {}
    about_nodes = spec | {"affinity": {"nodeAffinity": affinity.get("nodeAffinity")}, _SPREAD: None}
    rules = write_pod_rules(add_pod_rules(own, about_nodes))
    merged = rules.get("affinity", {})
    for kind in POD_AFFINITIES:
        for strength, terms in (affinity.get(kind) or {}).items():
            merged.setdefault(kind, {}).setdefault(strength, []).extend(terms or ())
    spread = [*rules.get(_SPREAD, ()), *(spec.get(_SPREAD) or ())]
    return present(rules | {"affinity": merged, _SPREAD: spread})


def _fill_container(container: Raw, group: Group, settings: KubernetesSettings) -> None:
    process = group.process
    container.setdefault("name", "executor")
    container["image"] = process.image or container.get("image") or settings.default_image
    if process.command:
        shell = isinstance(process.command, str)
        argv = ["/bin/sh", "-c", str(process.command)] if shell else list(process.command)
        container["command"], container["args"] = [_literal(word) for word in argv], []
    if process.working_dir:
        container["workingDir"] = process.working_dir
    for variable in container.get("env", ()):
        if "value" in variable:
            variable["value"] = as_text(variable["value"])
    amounts = {name: format_amount(name, amount) for name, amount in group.shape.resources}
    if GPU in amounts:
        whole = amounts.pop(GPU)
        # A share stands as one GPU here, since no limit may be a fraction. A claim replaces that.
        amounts[f"{group.shape.rules.gpu_vendor}/gpu"] = "1" if share_of(group) else whole
    resources = container.setdefault("resources", {})
    resources["requests"] = resources.get("requests", {}) | amounts
    resources["limits"] = amounts | resources.get("limits", {})


def _add_volumes(spec: Raw, group: Group) -> None:
    wanted: list[tuple[Raw, Raw]] = [
        ({"hostPath": {"path": mount.host}}, {"mountPath": mount.path, "readOnly": mount.read_only})
        for mount in group.process.mounts
    ]
    if group.process.shm:
        memory = {"medium": "Memory", "sizeLimit": format_amount(MEMORY, group.process.shm)}
        wanted.append(({"emptyDir": memory}, {"mountPath": "/dev/shm"}))
    for number, (source, mount) in enumerate(wanted):
        name = {"name": f"offerkit-{number}"}
        spec.setdefault("volumes", []).append(name | source)
        spec["containers"][0].setdefault("volumeMounts", []).append(name | mount)


def pod_name(launch: Launch) -> str:
    return name_for(launch.run, launch.group.name, str(launch.index), str(launch.attempt.number))


def make_pod(launch: Launch, instance: str) -> Raw:
    """It names its node, which saves the write of a binding."""
    merged, attempt = launch.group.process.blocks[BLOCK][TEMPLATE], launch.attempt
    ours = launch.labels(instance)
    metadata = merged["metadata"] | {
        "name": pod_name(launch),
        "labels": merged["metadata"]["labels"] | launch.expand(launch.application.labels) | ours,
        "annotations": merged["metadata"]["annotations"]
        | launch.expand(launch.application.annotations),
    }
    main, *others = merged["spec"]["containers"]
    environment = launch.environment()
    variables = [{"name": name, "value": _literal(value)} for name, value in environment.items()]
    ports = [{"containerPort": port, "hostPort": port} for _, port in attempt.ports]
    main = main | {
        "env": variables + [v for v in main.get("env", ()) if v["name"] not in environment],
        "ports": main.get("ports", []) + ports,
    }
    spec = merged["spec"] | {"nodeName": attempt.node, "containers": [main, *others]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
