"""What a submitted pod may hold when its owner is no admin.

Keys are listed when they are allowed, so that one added to Kubernetes later is refused.
"""

from offerkit.model.errors import ForbiddenError, quote, suggest
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.templates import FIELD

_SPEC = {
    *("affinity", "automountServiceAccountToken", "containers", "dnsConfig", "dnsPolicy"),
    *("enableServiceLinks", "hostAliases", "hostname", "imagePullSecrets", "initContainers"),
    *("nodeSelector", "preemptionPolicy", "priorityClassName", "resources", "restartPolicy"),
    *("runtimeClassName", "securityContext", "serviceAccountName", "shareProcessNamespace"),
    *("subdomain", "terminationGracePeriodSeconds", "tolerations", "topologySpreadConstraints"),
    "volumes",
}
_VOLUME = {
    "name",
    "configMap",
    "downwardAPI",
    "emptyDir",
    "persistentVolumeClaim",
    "projected",
    "secret",
}
_SECURITY = {
    "fsGroup",
    "fsGroupChangePolicy",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsNonRoot",
    "runAsUser",
    "supplementalGroups",
}
_TIGHTENING = {
    "privileged": False,
    "allowPrivilegeEscalation": False,
    "seccompProfile": {"type": "RuntimeDefault"},
}
_SYSTEM_CLASSES = "system-"  # Kubernetes keeps the prefix for its own.
# Taints that close a node: it is cordoned, unwell, not set up or about to go, or it is the
# cluster's own. A pod of ours names its node, so no other scheduler stands in its way.
_CLOSING_PREFIXES = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/",
    "node.cilium.io/",
    "components.gke.io/",
)
_CLOSING = {
    *(f"node-role.kubernetes.io/{role}" for role in ("control-plane", "controlplane", "master")),
    *("node-role.kubernetes.io/etcd", "CriticalAddonsOnly", "ToBeDeletedByClusterAutoscaler"),
    *("karpenter.sh/disrupted", "karpenter.sh/disruption", "karpenter.sh/unregistered"),
}
# Every pod gets these. They let it stay on a node, whose `NoSchedule` taint keeps new pods off.
_STAYING = {(f"node.kubernetes.io/{state}", "NoExecute") for state in ("not-ready", "unreachable")}


def _refuse(what: str, path: str, hint: str = "") -> None:
    raise ForbiddenError(f"only an admin may set {what} in a pod template{hint}", f"{FIELD}.{path}")


def _check_security(holder: Raw, path: str) -> None:
    for key, value in holder.get("securityContext", {}).items():
        only_drops = key == "capabilities" and set(value) <= {"drop"}
        if not (
            key in _SECURITY or only_drops or (key in _TIGHTENING and value == _TIGHTENING[key])
        ):
            _refuse(f"securityContext.{key}", f"{path}.securityContext.{key}")


def check_template(template: Raw, namespace: str) -> None:
    metadata, spec = template.get("metadata", {}), template.get("spec", {})
    if metadata.get("namespace", namespace) != namespace:
        _refuse("another namespace", "metadata.namespace")
    for key in spec.keys() - _SPEC:
        _refuse(key, f"spec.{key}", suggest(key, _SPEC))
    if (name := spec.get("priorityClassName") or "").startswith(_SYSTEM_CLASSES):
        _refuse(f"the priority class {quote(name)}", "spec.priorityClassName")
    for place, volume in enumerate(spec.get("volumes", ())):
        for key in volume.keys() - _VOLUME:
            _refuse(f"a {key} volume", f"spec.volumes[{place}].{key}")
    _check_security(spec, "spec")
    for kind in ("containers", "initContainers"):
        for place, container in enumerate(spec.get(kind, ())):
            _check_security(container, path := f"spec.{kind}[{place}]")
            if any(port.get("hostPort") for port in container.get("ports", ())):
                _refuse("a hostPort", f"{path}.ports")


def check_tolerations(spec: Raw, field: str) -> None:
    """Takes the merged spec, which has the group's tolerations and the template's."""
    for toleration in spec.get("tolerations", ()):
        key, effect = toleration.get("key", ""), toleration.get("effect", "")
        if effect == "PreferNoSchedule" or (key, effect) in _STAYING:
            continue
        if not key:
            raise ForbiddenError(
                "only an admin may tolerate every taint; give the toleration a key", field
            )
        if key in _CLOSING or key.startswith(_CLOSING_PREFIXES):
            staying = (key, "NoExecute") in _STAYING
            raise ForbiddenError(
                f"only an admin may tolerate the taint {quote(key)}, which closes a node"
                + ("; with the effect NoExecute, anyone may" if staying else ""),
                field,
            )


def check_annotations(annotations: Raw) -> None:
    for key in annotations:
        if "security.alpha.kubernetes.io/" in key or "security.beta.kubernetes.io/" in key:
            raise ForbiddenError(f"only an admin may set the annotation {key}")
