"""Fields that the lab's API server drops, on hand-made objects."""

import pytest

from tests.kubernetes.offline import Cluster
from tests.labs.kubernetes.lab import container, pod


def restarting(action):
    return [container(restartPolicyRules=[{"action": action}])]


NEEDS = {
    "RestartAllContainersOnContainerExits": (
        {"initContainers": restarting("RestartAllContainers")},
        {"initContainers": restarting("Restart")},
    ),
    "UserNamespacesHostNetworkSupport": (
        {"hostNetwork": True, "hostUsers": False},
        {"hostNetwork": True},
    ),
    "VolumeBindMountOptions": (
        {"containers": [container(volumeMounts=[{"bindMountOptions": ["noexec"]}])]},
        {"containers": [container(volumeMounts=[{"bindMountOptions": []}])]},
    ),
}


@pytest.mark.parametrize("feature", NEEDS)
def test_a_pod_waits_for_a_node_that_declares_its_feature(feature):
    cluster, (needs, does_not) = Cluster(), NEEDS[feature]
    cluster.add_node("old", sorted(NEEDS.keys() - {feature}))
    cluster.put("pods", pod("needs", **needs))
    cluster.put("pods", pod("plain", **does_not))
    why = f"no node can ever take it: 1 without the feature {feature}"
    assert cluster.news == {"needs": why, "plain": "old"}
    cluster.add_node("new", [feature])
    assert cluster.news["needs"] == "new"
