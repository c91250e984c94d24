"""The status and the JSON of every public route, the metrics, and `simulate`'s result."""

from collections import defaultdict

import yaml
from prometheus_client.parser import text_string_to_metric_families

from offerkit import simulate
from tests.release.pinning import check, members, outline
from tests.release.scene import EVERY_KEY, on, play
from tests.support.commands import CONFIG
from tests.support.waiting import eventually
from tests.support.world import app_document

APPLICATIONS = "/v1/applications"
READS = [
    APPLICATIONS,
    f"{APPLICATIONS}?limit=1&before=4&state=failed",
    f"{APPLICATIONS}?limit=1",
    *(f"{APPLICATIONS}/{name}" for name in ("failed", "victim", "pods", "gang?brief=true")),
    *(f"{APPLICATIONS}/{name}/explain" for name in ("gang", "done")),
    f"{APPLICATIONS}/huge/explain?namespace=team",
    f"{APPLICATIONS}/lost/logs?group=w&index=0&attempt=0&follow=false",
    *(f"/v1/{name}" for name in ("nodes", "nodes/amd-r1", "queues", "reservations", "snapshot")),
    "/ws/v1/scheduler/node-utilizations",
    "/ws/v1/scheduler/node-utilization",
    "/healthz",
    "/readyz",
    f"{APPLICATIONS}/missing",
    f"{APPLICATIONS}/done?id=missing",
    f"{APPLICATIONS}?limit=0",
]


def answer(response):
    kind = response.headers["content-type"].partition(";")[0]
    body = outline(response.json()) if kind == "application/json" else kind
    return {"status": response.status_code, "body": body}


def test_routes_keep_their_statuses_keys_and_types(servers):
    server = play(servers).server
    http, stranger = server.http, server.client(None)
    answers = {f"GET {path}": answer(http.get(path)) for path in READS}

    def post(path, note="", body=None, client=http):
        response = client.post(path, json=body)
        answers[f"POST {path} {note}".strip()] = answer(response)
        return response

    preempting = app_document("new", priority=20, **on("pods", gpu=8, ports={"ui": 0}))
    too_large = app_document("large", **on("misc", gpu=8, count=2))
    post("/v1/dry-run", "that preempts", {"applications": [preempting]})
    fitting = app_document("fits", **on("misc", gpu=1, ports={"ui": 0}))
    post("/v1/dry-run", "that fits in part", {"applications": [fitting, too_large]})
    waiting = app_document("new", **on("nowhere", cpu=1))
    post(APPLICATIONS, "new", waiting)
    post(APPLICATIONS, "again", EVERY_KEY)
    post(APPLICATIONS, "different", waiting | {"priority": 1})
    post(APPLICATIONS, "invalid", waiting | {"misspelt": 1})
    post(APPLICATIONS, "without a token", waiting, stranger)
    answers["POST not JSON"] = answer(http.post(APPLICATIONS, content="{"))
    post(f"{APPLICATIONS}/new/scale", body={"group": "w", "count": 2, "remove": []})
    answers[f"DELETE {APPLICATIONS}/new"] = answer(http.delete(f"{APPLICATIONS}/new"))
    for action in ("cordon", "drain", "uncordon"):
        post(f"/v1/nodes/cordoned/{action}")
    post("/v1/sign-in", body=post("/v1/sign-in-codes").json(), client=stranger)
    post("/v1/teardown")
    check("routes", answers)


def test_what_only_exclusive_offers_and_users_show_is_kept(servers, tmp_path):
    (tmp_path / "token").write_text("a-users-token")
    server = servers(
        *("--backend", "fake", "--cluster", CONFIG / "cluster.yaml"),
        fake={"offers": "mesos"},
        queues=[{"name": "default", "max": {"gpu": 4}}],
        server={
            "users": [{"name": "user", "token_file": str(tmp_path / "token")}],
            "max_body_bytes": 1000,
        },
    ).start()
    eventually(lambda: len(server.get("/v1/declines")["declines"]) == 3)
    server.submit("limited", gpu=8)
    eventually(lambda: len(server.get("/v1/declines")["declines"]) == 6)
    answers = {
        f"GET {path}": answer(server.http.get(path))
        for path in ("/v1/declines", f"{APPLICATIONS}/limited/explain")
    }
    answers["forbidden"] = answer(server.client("a-users-token").get("/v1/snapshot"))
    answers["too large"] = answer(server.http.post(APPLICATIONS, content=" " * 1001))
    check("routes_exclusive", answers)


def test_metrics_keep_their_names_types_and_labels(servers):
    server = servers("--backend", "fake", "--cluster", CONFIG / "cluster.yaml").start()
    metrics = {}
    for family in text_string_to_metric_families(server.http.get("/metrics").text):
        if family.name.startswith("offerkit_") and not family.name.endswith("_created"):
            values = defaultdict(dict)
            for sample in family.samples:
                for label in sample.labels.keys() - {"le"}:
                    values[label] |= members([sample.labels[label]])
            samples = members(sample.name for sample in family.samples)
            metrics[family.name] = {"type": family.type, **samples, **dict(sorted(values.items()))}
    check("metrics", metrics)


def test_a_simulations_result_keeps_its_keys_and_types(tmp_path):
    times = {"submit_at": 0.25, "runs_for": 100.125}
    documents = [
        app_document("first", gpu=6, count=2, ports={"ui": 0}, **times),
        app_document("reserves", gpu=8, submit_at=1.5, runs_for=10.25),
        app_document("preempts", gpu=8, priority=9, submit_at=20.5),
        app_document("waits", gpu=8, count=2, min=2, submit_at=500.5),
        app_document("last", cpu=1, submit_at=8000.5),
        app_document("waits-too", gpu=8, count=2, min=2, submit_at=8000.5),
        app_document("too-large", cpu=65, count=2, min=2, submit_at=8000.5),
    ]
    (tmp_path / "w.yaml").write_text(yaml.safe_dump_all(documents))
    result = simulate(CONFIG / "cluster.yaml", tmp_path / "w.yaml")
    outcomes = members(sorted(filter(None, (each["outcome"] for each in result["reservations"]))))
    check("simulate", {"result": outline(result), "outcomes": outcomes})
