"""The checks that an application passes on submission, and what the API server adds to it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import quote as escape

import msgspec
from msgspec.structs import replace

from offerkit.backend import Bounds, each_group
from offerkit.model.applications import Application, Group
from offerkit.model.errors import InputError, OperationError, quote
from offerkit.model.pod_rules import total_excess
from offerkit_kubernetes import templates
from offerkit_kubernetes.api import Api, ApiError, Raw, path_of
from offerkit_kubernetes.bounds import check_annotations, check_template, check_tolerations
from offerkit_kubernetes.dra import cel
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.shared import Shared
from offerkit_kubernetes.trials import Trial

_PRIORITY_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
# Parts of a pod that come from the file's own keys, unless the template has them too.
_OWN_KEYS = {
    "metadata.annotations": "annotations",
    "metadata.labels": "labels",
    "spec.affinity": "affinity",
    "spec.containers[0].env": "env",
    "spec.containers[0].image": "image",
    "spec.containers[0].resources": "resources",
    "spec.containers[0].volumeMounts": "mounts",
    "spec.nodeSelector": "node_selector",
    "spec.tolerations": "tolerations",
    "spec.topologySpreadConstraints": "topology_spread_constraints",
}


class Admission:
    def __init__(
        self, api: Api, shared: Shared, settings: KubernetesSettings, instance: str
    ) -> None:
        self._api, self._shared, self._settings, self._instance = api, shared, settings, instance

    def prepare(self, application: Application, bounds: Bounds) -> Application:
        admit = partial(self._admit, application, bounds)
        try:
            pairs = each_group(application, admit)
        except InputError as error:
            if (key := (error.field or "").partition(".")[2]) in ("labels", "annotations"):
                error.field = key  # These are the application's, and no group's.
            raise
        namespaces = {pod["metadata"]["namespace"] for _, pod in pairs}
        if len(namespaces) > 1:
            raise InputError("all groups of an application run in one namespace", "executors")
        if cause := total_excess(group.shape for group, _ in pairs):
            raise InputError(cause, "executors")
        [namespace] = namespaces
        return replace(
            application,
            groups=tuple(group for group, _ in pairs),
            priority=_priority(application, [pod["spec"].get("priority") or 0 for _, pod in pairs]),
            namespace=namespace,
            namespace_labels=self._shared.view.namespaces.get(namespace, ()),
        )

    def _admit(self, application: Application, bounds: Bounds, group: Group) -> tuple[Group, Raw]:
        """A dry run shows what admission adds to the pod, or why it would refuse it."""
        namespace = bounds.namespace or self._api.namespace
        # In a cluster without device classes, the extra would not help.
        if templates.share_of(group) and cel.MISSING and self._shared.view.inventory.classes:
            raise InputError(f"no GPU can be shared, as {cel.MISSING}", "resources.gpu")
        with _as_input_error():
            if not bounds.admin:
                check_template(templates.own_template(group), namespace)
            merged = templates.merge(group, self._settings, namespace)
            trial = Trial(application, group, merged, self._settings.host_ports, self._instance)
        pod = trial.pod
        if not bounds.admin:
            own = "" if group.shape.rules.tolerations else f"{templates.FIELD}.spec."
            check_tolerations(pod["spec"], f"{own}tolerations")
            check_annotations(pod["metadata"]["annotations"])
        path = path_of("pods", pod["metadata"]["namespace"])
        try:
            pod = self._api.call("POST", path, pod, dryRun="All", fieldValidation="Strict")
        except ApiError as error:
            # A full quota or an outage passes, and the application can wait for that. An API
            # server that has just started forbids everything until it has read its roles.
            outage = error.in_doubt or (error.status == 403 and not self._shared.connected)
            if not (outage or error.status in (401, 429) or "exceeded quota" in str(error)):
                cause = f"Kubernetes refuses its pod: {error}"
                raise InputError(cause, _blamed(group, str(error))) from None
            pod = pod | {"spec": pod["spec"] | self._from_priority_class(pod["spec"], bounds)}
        with _as_input_error():
            return trial.group_as(pod), pod

    def _from_priority_class(self, spec: Raw, bounds: Bounds) -> Raw:
        """What admission would have added. Unknown, it could take a user past `max_priority`."""
        if not (name := spec.get("priorityClassName")):
            return {}
        try:
            found = self._api.find(f"{_PRIORITY_CLASSES}/{escape(str(name), safe='')}")
        except ApiError as error:
            if bounds.admin:
                return {}
            raise OperationError(
                f"the priority class {quote(name)} cannot be checked now; try again later ({error})"
            ) from None
        if found is None or "value" not in found:
            field = f"{templates.FIELD}.spec.priorityClassName"
            raise InputError(f"there is no priority class {quote(name)}", field)
        return {"priority": found["value"], "preemptionPolicy": found.get("preemptionPolicy")}


def _blamed(group: Group, refusal: str) -> str | None:
    """The key behind the first part of the pod that the API server names."""
    found = re.search(r"\b(?:spec|metadata)(?:\.[A-Za-z]+|\[[0-9]+\])+", refusal)
    if not found:
        return None
    template = repr(group.process.blocks.get(templates.BLOCK))
    for part, key in _OWN_KEYS.items():
        if found[0].startswith(part) and repr(part.rpartition(".")[2]) not in template:
            return key
    return f"{templates.FIELD}.{found[0]}" if templates.BLOCK in group.process.blocks else None


def _priority(application: Application, of_pods: list[int]) -> int:
    """The highest priority class counts where the application names no priority, or a lower one."""
    if application.priority:
        return max([application.priority, *filter(None, of_pods)])
    return max(of_pods)


@contextmanager
def _as_input_error() -> Iterator[None]:
    """A template is the user's own data, and may have any structure."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, msgspec.MsgspecError) as error:
        cause = f"the pod template is not laid out as a pod is ({error})"
        raise InputError(cause, templates.FIELD) from None
