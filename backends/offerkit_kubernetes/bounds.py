"""What a pod template may hold when its owner is no admin.

Keys are listed when they are allowed, so that one added to Kubernetes later is refused.
"""

from offerkit.model.errors import ForbiddenError
from offerkit_kubernetes.api import Raw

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


def _refuse(what: str) -> None:
    raise ForbiddenError(f"only an admin may set {what} in a pod template")


def _check_security(holder: Raw) -> None:
    for key, value in holder.get("securityContext", {}).items():
        only_drops = key == "capabilities" and set(value) <= {"drop"}
        if not (
            key in _SECURITY or only_drops or (key in _TIGHTENING and value == _TIGHTENING[key])
        ):
            _refuse(f"securityContext.{key}")


def check_template(template: Raw, namespace: str) -> None:
    metadata, spec = template.get("metadata", {}), template.get("spec", {})
    if metadata.get("namespace", namespace) != namespace:
        _refuse("another namespace")
    for key in spec.keys() - _SPEC:
        _refuse(key)
    for volume in spec.get("volumes", ()):
        for key in volume.keys() - _VOLUME:
            _refuse(f"a {key} volume")
    _check_security(spec)
    for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
        _check_security(container)
        if any(port.get("hostPort") for port in container.get("ports", ())):
            _refuse("a hostPort")


def check_annotations(annotations: Raw) -> None:
    for key in annotations:
        if "security.alpha.kubernetes.io/" in key or "security.beta.kubernetes.io/" in key:
            raise ForbiddenError(f"only an admin may set the annotation {key}")
