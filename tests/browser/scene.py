"""A busy cluster of 2,000 nodes and 314 applications, whose state is worked out here by hand."""

import yaml

from tests.support.waiting import eventually
from tests.support.world import app_document

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"
LONG = [f"gpu-worker-production-10-0-{n}.us-west-2.compute.internal" for n in (23, 24)]
LONG_RUNS = [f"finetune_llama_70b_instruct_with_a_long_context_lr_{n}e-5" for n in (1, 3)]
TOKENS = {"ana": "the-token-of-ana", "bo": "the-token-of-bo-too"}

_EIGHT = {"cpu": 64, "memory": "512Gi", "gpu": 8}
_SHARED = {"name": MARKUP, "serves": ["gpu"], "capacity": {"memory": "80Gi"}, "shareable": True}
NODES = [
    *(
        {"name": f"a{n}", "count": 40, "resources": _EIGHT, "gpu_model": "A100"}
        | {"labels": {"rack": f"r{n}", "pool": "a100"}}
        for n in range(49)
    ),
    {"name": "h100", "count": 2, "resources": _EIGHT, "labels": {"rack": "r49", "pool": "h100"}},
    {"name": "dra", "resources": {"cpu": 8}, "devices": [_SHARED | {"model": "NVIDIA A100"}]}
    | {"labels": {"pool": "dra", "note": MARKUP, "rack": MARKUP}},
    {"name": "private", "resources": _EIGHT, "taints": [{"key": "team", "value": "ml"}]},
    {"name": "theirs", "resources": _EIGHT, "schedulable": False},
    {"name": "flaky", "resources": {"cpu": 8}, "labels": {"pool": "flaky"}},
    *({"name": name, "resources": {"cpu": 8}} for name in LONG),
    {"name": "cpu", "count": 32, "resources": {"cpu": 32}, "labels": {"pool": "cpu"}},
]
QUEUES = [
    {"name": "batch", "max": {"gpu": 100}, "max_per_gpu_model": {"A100": 120}},
    {"name": "research", "max": {"gpu": 64}}
    | {"queues": [{"name": "vision", "guaranteed": {"gpu": 8}}, {"name": "speech"}]},
    {"name": "default"},
]


def _on(pool, **fields):
    return {"node_selector": {"pool": pool}, **fields}


def _crashing(code, **fields):
    return {"cpu": 1, "runs_for": 0, "fake": {"exit_code": code}, **fields}


def settings(folder):
    users = []
    for name, token in TOKENS.items():
        (folder / name).write_text(token)
        users.append({"name": name, "token_file": str(folder / name)})
        users[-1]["queues"] = [queue["name"] for queue in QUEUES]
    (folder / "cluster.yaml").write_text(yaml.safe_dump({"nodes": NODES}))
    failures = {"backoff": 0.01, "max_backoff": "1h", "set_aside_for": "1h"}
    return {"queues": QUEUES, "server": {"users": users}, "failures": failures}


def fill(server):
    """In line, from the longest wait: `picky`, the gang `big`, and `job-100` to `job-299`."""
    clients = {name: server.client(token) for name, token in TOKENS.items()}
    clients["admin"] = server.http

    def submit(owner, name, **fields):
        answer = clients[owner].post("/v1/applications", json=app_document(name, **fields))
        assert answer.status_code == 201, answer.text

    submit("bo", "picky", cpu=1, node_selector={"note": f"not {MARKUP}"}, labels={"k": "v"})
    # 5 of the 8 GPUs of each H100 node, so that `big` has to reserve both.
    holding = _on("h100", gpu=5, count=2, max_runtime="2h57m")
    submit("ana", "holder", queue="research.vision", **holding)
    server.until("holder", "running", "running")
    gang = _on("h100", gpu=8, count=2, min=2, topology={"required": "rack"})
    submit("bo", "big", queue="research.speech", **gang)
    # The queue's max lets the first 100 run.
    for n in range(300):
        submit(("ana", "bo")[n % 2], f"job-{n:03}", queue="batch", **_on("a100", gpu=1))
    submit("ana", "broken", **_on("cpu", **_crashing(3, retries=1)))
    submit("ana", "looping", **_on("cpu", **_crashing(7, restart="always")))
    # Three that have nothing in common fail there, so the node is set aside.
    for owner in clients:
        submit(owner, f"doomed-{owner}", **_on("flaky", **_crashing(1, retries=0)))
    submit("ana", "report", cpu=1, count=3, after=["holder"])
    submit("bo", "sweep", **_on("cpu", cpu=1, count=5000, parallelism=2))
    submit("ana", "quarter", **_on("dra", gpu=0.25))
    submit("bo", "half", **_on("dra", gpu=0.5))
    for name in LONG_RUNS:
        submit("bo", name, **_on("cpu", cpu=1))
    server.http.post("/v1/nodes/a7-1/cordon").raise_for_status()
    server.until("broken", "failed")
    eventually(lambda: server.get("/v1/nodes/flaky")["set_aside_until"])
    eventually(lambda: len(server.status("looping")["executors"][0]["attempts"]) > 6)
    eventually(lambda: len(server.get("/v1/reservations")["reservations"]) == 2)
