"""An in-memory cluster that acts as Kubernetes or as Mesos does.

`Faults` is public: pass it to `offerkit.simulate` to try a workload on a cluster that misbehaves.
"""

from offerkit_fake.faults import Faults

__all__ = ["Faults"]
