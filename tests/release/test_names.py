"""The ids, labels and variables that reach a cluster, and those that pods carry."""

import re

import yaml

from offerkit import simulate
from tests.release.puppet import Puppet
from tests.release.scene import EVERY_KEY, SETTINGS, connect
from tests.support.waiting import eventually


def test_a_launch_keeps_its_id_labels_and_variables(servers):
    puppet = Puppet(servers, **SETTINGS)
    connect(puppet)
    server = puppet.server.start()
    run = server.http.post("/v1/applications", json=EVERY_KEY).json()["id"]
    assert re.fullmatch("every-key-[0-9a-f]{10}", run)
    first, second, _ = server.until("every-key", "running", "running", "running")
    launch = eventually(lambda: puppet.sent("launch").get(f"{run}.main-worker.1.0"))
    assert re.fullmatch("[0-9a-f]{12}", launch["labels"]["offerkit/instance"])
    labels = {
        "offerkit/run": run,
        "offerkit/group": "main-worker",
        "offerkit/index": "1",
        "offerkit/attempt": "0",
    }
    assert labels.items() <= launch["labels"].items()
    variables = {
        "RUN": f"{run}/1",
        "PORT_RPC": str(second["ports"]["rpc"]),
        "PORT_WEB_UI": "31080",
        "OFFERKIT_APP": "every-key",
        "OFFERKIT_GROUP": "main-worker",
        "OFFERKIT_INDEX": "1",
        "OFFERKIT_COUNT": "2",
        "OFFERKIT_ATTEMPT": "0",
        "OFFERKIT_MAIN_WORKER_HOST": first["host"],
        "OFFERKIT_MAIN_WORKER_PORT_RPC": str(first["ports"]["rpc"]),
        "OFFERKIT_MAIN_WORKER_PORT_WEB_UI": "31080",
    }
    assert variables.items() <= launch["env"].items()
    partitions = server.get("/ws/v1/scheduler/node-utilizations")
    assert [entry["partition"] for entry in partitions] == ["amd", "default"]
    # The command finds the server through OFFERKIT_SERVER and OFFERKIT_TOKEN.
    assert server.json("status", "every-key")["id"] == run


def pod(name, labels, annotations):
    metadata = {"name": name, "namespace": "team", "uid": name}
    container = {"name": "main", "resources": {"requests": {"cpu": "1"}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"labels": labels, "annotations": annotations},
        "spec": {"schedulerName": "offerkit", "containers": [container]},
    }


def test_a_pod_names_its_application_queue_group_and_gang(tmp_path):
    keys = {"offerkit/application": "app", "offerkit/queue": "mine", "offerkit/group": "part"}
    files = {
        "cluster": [{"nodes": [{"name": "n", "resources": {"cpu": 8}}]}],
        "workload": [
            pod("labelled", keys, {}),
            pod("annotated", {}, keys),
            pod("whole", keys, {"offerkit/gang": "one", "offerkit/gang-min": "1"}),
            pod("short", keys, {"offerkit/gang": "two", "offerkit/gang-min": "2"}),
        ],
        "settings": [{"queues": [{"name": "mine"}]}],
    }
    for name, documents in files.items():
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump_all(documents))
    result = simulate(*(tmp_path / f"{name}.yaml" for name in files))
    assert {(p["workload"], p["application"], p["group"]) for p in result["placements"]} == {
        (f"team/{name}", "app", "part") for name in ("labelled", "annotated", "whole")
    }
    assert [each["queue"] for each in result["summary"]["explanations"]] == ["mine"]
