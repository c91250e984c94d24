"""Fields that the lab's API server drops, on hand-made objects."""

import pytest

from offerkit.core.scheduler import Core
from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import Accept, Report
from offerkit.model.events import Connected
from offerkit.model.settings import Settings
from offerkit_kubernetes.kinds import kinds
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.view import View
from tests.labs.kubernetes.lab import container, node, pod


class Cluster:
    """The backend's view and a core, without an API server."""

    def __init__(self):
        self.view, self.core = View(KubernetesSettings()), Core(Settings(), Capabilities())
        self.core.step([Connected()], 0)
        self.news = {}  # Each pod's node, or why it waits.

    def put(self, plural, raw, deleted=False):
        name = raw["metadata"]["name"]
        raw["metadata"] |= {"uid": name, "namespace": "default"}
        every = kinds(self.view, KubernetesSettings())
        [kind] = [each for each in every if each.path.endswith(f"/{plural}")]
        kind.apply({name: None if deleted else kind.digest(raw)}, False)
        for command in self.core.step(self.view.take_events(), 0).commands:
            if isinstance(command, Report):
                self.news[command.workload] = command.summary
            elif isinstance(command, Accept):
                self.news |= {launch.workload: command.node for launch in command.launches}

    def add_node(self, name, features=(), **fields):
        raw = node(name, **fields)
        raw["status"] |= {"allocatable": raw["status"]["capacity"], "declaredFeatures": features}
        self.put("nodes", raw)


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


def test_a_resource_that_only_dra_serves_is_named_until_a_node_advertises_it():
    cluster, implicit = Cluster(), "deviceclass.resource.kubernetes.io/gpus"
    gpus = {"metadata": {"name": "gpus"}, "spec": {"extendedResourceName": "nvidia.com/gpu"}}
    cluster.add_node("bare")
    cluster.put("pods", pod("named", gpu=1))
    cluster.put("pods", pod("implicit", containers=[container(limits={implicit: "1"})]))
    assert "DRA" not in str(cluster.news)
    cluster.put("deviceclasses", gpus)
    assert "nvidia.com/gpu is served only by DRA" in cluster.news["named"]
    assert f"{implicit} is served only by DRA" in cluster.news["implicit"]
    cluster.add_node("plugin", gpu=1)
    assert cluster.news["named"] == "plugin"
    cluster.put("deviceclasses", gpus, deleted=True)
    assert "DRA" not in cluster.news["implicit"]
