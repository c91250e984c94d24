"""What the conformance suite needs of each cluster: one idle node, and executors that end.

The node has 2 GPUs, the ports 31000-31009, the label rack=r1, and the rig's `cpu` and `memory`.
"""

from offerkit_fake import Faults
from offerkit_fake.backend import FakeBackend
from offerkit_fake.cluster import FakeCluster
from offerkit_kubernetes.backend import KubernetesBackend
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_mesos.plugin import plugin
from offerkit_mesos.settings import MesosSettings
from tests.support.world import nodes


class FakeRig:
    node, cpu, memory = "n", 4000, 4 << 30

    def __init__(self, exclusive):
        self.exclusive = exclusive

    def backend(self):
        node = nodes("n", cpu=4, memory="4Gi", gpu=2, ports="31000-31009", labels={"rack": "r1"})
        return FakeBackend(FakeCluster(node, self.exclusive, Faults(launch_delay=0.05)))

    def process(self, seconds=None, exit_code=0):
        return {"runs_for": seconds, "fake": {"exit_code": exit_code}}


class KubernetesRig:
    def __init__(self, kube, kubelet):
        self.kube, self.kubelet, self.node = kube, kubelet, kubelet.node
        self.cpu, self.memory = kubelet.cpu, kubelet.memory

    def backend(self):
        kubeconfig, ports = str(self.kube.lab.shipped), ((31000, 31009),)
        return KubernetesBackend(KubernetesSettings(kubeconfig=kubeconfig, host_ports=ports))

    def process(self, seconds=None, exit_code=0):
        return self.kubelet.runs(f"sleep {seconds or 600}; exit {exit_code}")


class MesosRig:
    node, cpu, memory = "n", 4000, 4 << 30

    def __init__(self, mesos):
        self.lab = mesos(("n", "cpus:4;mem:4096;disk:0;gpus:2;ports:[31000-31009]", "rack:r1"))

    def backend(self):
        return plugin.create(MesosSettings(master=self.lab.address), None)

    def process(self, seconds=None, exit_code=0):
        return {"command": f"sleep {seconds or 600}; exit {exit_code}"}
