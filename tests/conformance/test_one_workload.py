import json

import pytest

from tests.labs.kubernetes.lab import node
from tests.support.waiting import eventually
from tests.support.world import app_document, group

NODES = [("a", 4, 0, "r1"), ("b", 8, 2, "r1"), ("c", 8, 4, "r2"), ("d", 16, 0, "r2")]
RUN = {"command": "sleep 600", "memory": "64Mi"}
WORKLOAD = app_document(
    "job",
    group("gpus", cpu=2, gpu=2, count=2, **RUN),
    group(
        "racked", cpu=3, count=2, constraints="rack:r2", max_per_node=1, ports={"p": 31000}, **RUN
    ),
    group("small", cpu=1.5, count=3, **RUN),
)


@pytest.mark.kubernetes
@pytest.mark.mesos
def test_one_workload_file_gets_the_same_nodes_on_all_three_backends(
    servers, kube, mesos, tmp_path
):
    entries = [
        {"name": name, "resources": {"cpu": cpu, "gpu": gpu, "memory": "64Gi"}}
        | {"ports": "31000-32000", "labels": {"rack": rack}}
        for name, cpu, gpu, rack in NODES
    ]
    (tmp_path / "cluster.yaml").write_text(json.dumps({"nodes": entries}))
    kube.create(
        "nodes", *(node(name, cpu, gpu, labels={"rack": rack}) for name, cpu, gpu, rack in NODES)
    )
    lab = mesos(
        *(
            (name, f"cpus:{cpu};gpus:{gpu};mem:65536", f"rack:{rack}")
            for name, cpu, gpu, rack in NODES
        )
    )

    placements = []
    for flags, state in (
        (("fake", "--cluster", tmp_path / "cluster.yaml"), "running"),
        (("kubernetes", "--kubeconfig", kube.lab.shipped), "starting"),
        (("mesos", "--master", lab.address), "running"),
    ):
        server = servers("--backend", *flags).start()
        eventually(lambda server=server: len(server.get("/v1/declines")["declines"]) >= len(NODES))
        server.run("submit", server.write("w.yaml", WORKLOAD))
        placements.append([executor["node"] for executor in server.until("job", *[state] * 7)])
    assert placements == [list("bcdcaab")] * 3
