"""What the conformance suite needs of each cluster: one idle node, and executors that end.

The node has 4 CPUs, 4 GiB, 2 GPUs, the ports 31000-31009 and the label rack=r1.
"""

from offerkit_fake import Faults
from offerkit_fake.backend import FakeBackend
from offerkit_fake.cluster import FakeCluster
from tests.support.world import nodes


class FakeRig:
    node = "n"

    def __init__(self, exclusive):
        self.exclusive = exclusive

    def backend(self):
        node = nodes("n", cpu=4, memory="4Gi", gpu=2, ports="31000-31009", labels={"rack": "r1"})
        return FakeBackend(FakeCluster(node, self.exclusive, Faults(launch_delay=0.05)))

    def process(self, seconds=None, exit_code=0):
        return {"runs_for": seconds, "fake": {"exit_code": exit_code}}
