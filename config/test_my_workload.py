"""An example of testing a workload of your own on the fake cluster. Run it with pytest."""

from pathlib import Path

from offerkit import simulate
from offerkit_fake import Faults

CLUSTER = Path(__file__).parent / "cluster.yaml"
WORKLOAD = Path(__file__).parent / "workload.yaml"


def pretraining(result):
    return [p for p in result["placements"] if p["application"] == "pretrain"]


def test_pretraining_starts_within_an_hour():
    [placement] = pretraining(simulate(CLUSTER, WORKLOAD))
    assert placement["start"] - placement["submitted"] <= 3600


def test_pretraining_finishes_on_a_cluster_that_misbehaves():
    faults = Faults(seed=1, rescind=0.3, lose_node=0.2, update_delay=5)
    result = simulate(CLUSTER, WORKLOAD, offers="mesos", faults=faults)
    assert pretraining(result)[-1]["state"] == "finished"
