"""What a pod needs among its node's `status.declaredFeatures`."""

from offerkit_kubernetes.api import Raw


def needed_features(spec: Raw) -> tuple[str, ...]:
    containers = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]
    rules = (rule for each in containers for rule in each.get("restartPolicyRules") or ())
    mounts = (mount for each in containers for mount in each.get("volumeMounts") or ())
    needs = {
        "RestartAllContainersOnContainerExits": any(
            rule.get("action") == "RestartAllContainers" for rule in rules
        ),
        "UserNamespacesHostNetworkSupport": spec.get("hostNetwork")
        and spec.get("hostUsers") is False,
        "VolumeBindMountOptions": any(mount.get("bindMountOptions") for mount in mounts),
    }
    return tuple(name for name, needed in needs.items() if needed)
