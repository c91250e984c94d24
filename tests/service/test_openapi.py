"""The OpenAPI document is sound, and every route answers as it says."""

import re

import pytest
from fastapi.openapi.models import OpenAPI
from jsonschema import Draft202012Validator

from offerkit.model.devices import Consumable, Device
from offerkit.model.events import NodeChanged
from offerkit.model.nodes import NOT_READY, Node, Offer, Part
from offerkit.model.selectors import Taint
from tests.release.scene import EVERY_KEY, on, play
from tests.support.openapi import Contract, parts
from tests.support.server import TOKEN, Server
from tests.support.waiting import eventually
from tests.support.world import app_document

pytestmark = pytest.mark.both_stores

APPLICATIONS = "/v1/applications"
CPU = {"cpu": 1000}
SHARED = Device(
    "gpu-0", ("gpu",), 1000, ("H100",), (("index", 0),), (Consumable("memory", 1 << 30),), True
)
NODES = [
    Node("listing", {"gpu": 1000}, labels={"use": "listing"}, devices=(SHARED,)),
    Node(
        "odd",
        CPU,
        devices=(Device("nic", taints=(Taint("worn"),), counters=(("lanes", 1),)),),
        counters=(("lanes", 2),),
        parts=(Part(("*",), tuple(CPU.items()), ((1, 2),)),),
        attach_limits=(("ebs", 3),),
        maintenance=(1e11, None),
    ),
    Node("sick", CPU, trouble=NOT_READY, schedulable=False),
    Node("theirs", CPU, schedulable=False),
    Node("serviced", CPU, maintenance=(1.0, 1e11)),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory, new_url):
    """The release's scene of pods, gangs and failures, and devices, a sweep and a pipeline."""
    made = []

    def make(*backend, **settings):
        settings["server"] = settings["server"] | {"max_body_bytes": 50_000}
        if url := new_url():
            backend = (*backend, "--database", url)
        made.append(Server(tmp_path_factory.mktemp("scene"), *backend, **settings))
        return made[0]

    try:
        puppet = play(make)
        server = puppet.server
        puppet.emit(*map(NodeChanged, NODES), Offer("listing", "listing", {"gpu": 1000}))
        server.submit("device", **on("listing", gpu=1))
        server.until("device", "running")
        server.submit("sweep", **on("misc", cpu=1, count=1002, parallelism=1))
        server.submit("follower", after=["done", "sweep"], cpu=1)
        server.submit("racked", gpu=8, count=9, min=9, topology={"required": "rack"})
        yield server
    finally:
        made[0].crash()
    assert "Traceback" not in server.log, server.log


def test_the_document_is_sound(server):
    document = server.get("/openapi.json")
    OpenAPI.model_validate(document)
    schemas = document["components"]["schemas"]
    used = {each["$ref"] for each in parts(document) if "$ref" in each}
    assert used == {f"#/components/schemas/{name}" for name in schemas}
    inline = (each["schema"] for each in parts(document["paths"]) if "schema" in each)
    for schema in (*schemas.values(), *inline):
        Draft202012Validator.check_schema(schema)
    for schema in (each for each in parts(document) if "default" in each):
        whole = schema | {"components": document["components"]}
        Draft202012Validator(whole).validate(schema["default"])
    for (_, path), operation in Contract(document).operations.items():
        named = [each["name"] for each in operation.get("parameters", ()) if each["in"] == "path"]
        assert sorted(named) == sorted(re.findall(r"{(\w+)}", path))


def test_an_uncordon_says_why_a_node_stays_closed(server):
    def still_closed(node, action="uncordon"):
        return server.http.post(f"/v1/nodes/{node}/{action}").json()["still_closed"]

    assert (still_closed("odd", "cordon"), still_closed("odd")) == (None, None)
    assert still_closed("sick") == "it is not ready"
    assert still_closed("theirs") == "the cluster itself has cordoned it"
    assert still_closed("serviced") == "it is closed for its maintenance"


def read_everything(http):
    for run in http.get(APPLICATIONS).json()["applications"]:
        for tail in ("", "?brief=true", "/explain", "/logs"):
            http.get(f"{APPLICATIONS}/{run['id']}{tail}")
    http.get(f"{APPLICATIONS}?limit=1&since=0")
    for node in http.get("/v1/nodes").json()["nodes"]:
        http.get(f"/v1/nodes/{node['name']}")
    assert http.get("/v1/declines").json()["declines"]
    for name in (
        "queues",
        "reservations",
        "overview",
        "snapshot",
        "events",
        "usage",
        "usage?by=owner",
    ):
        http.get(f"/v1/{name}")
    for name in ("node-utilizations", "node-utilization"):
        http.get(f"/ws/v1/scheduler/{name}")
    for name in ("healthz", "readyz", "metrics"):
        http.get(f"/{name}")


def change_everything(http):
    preempting = app_document("new", priority=20, **on("pods", gpu=8, ports={"ui": 0}))
    fitting = app_document("fits", **on("misc", gpu=1, memory=1, ports={"ui": 0}))
    http.post("/v1/dry-run", json={"applications": [preempting, fitting]})
    for query in ("", "?brief=true"):
        http.post(APPLICATIONS + query, json=EVERY_KEY)
        http.post(APPLICATIONS + query, json=app_document("new", **on("nowhere", memory=1)))
        http.post(f"{APPLICATIONS}/new/scale{query}", json={"group": "w", "count": 2})
        http.delete(f"{APPLICATIONS}/new{query}")
        http.post(f"{APPLICATIONS}/new/retry{query}").raise_for_status()
        http.delete(f"{APPLICATIONS}/new{query}")
    http.post("/v1/nodes/sick/uncordon")
    http.post("/v1/sign-in", json=http.post("/v1/sign-in-codes").json())


def test_every_route_answers_as_the_document_says(server):
    contract = Contract(server.get("/openapi.json"))
    http, stranger = server.client(TOKEN), server.client(None)
    http.event_hooks = stranger.event_hooks = {"response": [contract.check]}
    eventually(lambda: server.get("/v1/declines")["declines"])
    read_everything(http)
    change_everything(http)
    http.post(APPLICATIONS, json=EVERY_KEY | {"priority": 1})
    for method, path in contract.operations:
        url = path.format(name="missing", action="drain")
        stranger.request(method, url)
        for body in ("{", "[]", " " * 50_001) if "teardown" not in path else ():
            http.request(method, f"{url}?limit=0&brief=x" if body == "[]" else url, content=body)
    http.post("/v1/teardown")
    assert {route for route, status in contract.seen if status < 300} == set(contract.operations)
    assert {status for _, status in contract.seen} >= {200, 201, 400, 401, 404, 409, 413, 422}
