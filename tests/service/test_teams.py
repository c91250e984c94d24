import pytest

from tests.support.waiting import eventually
from tests.support.world import app_document

pytestmark = pytest.mark.both_stores

CALLERS = ("nobody", "other", "owner", "admin")
QUEUES = [{"name": "red", "max_priority": 5, "queues": [{"name": "x"}]}, {"name": "blue"}]
OPEN, READ = (200, 200, 200, 200), (401, 200, 200, 200)
OWN, ADMIN = (401, 403, 200, 200), (401, 403, 403, 200)
# The status that each of CALLERS gets.
ROUTES = {
    ("GET", "/healthz"): OPEN,
    ("GET", "/readyz"): OPEN,
    ("GET", "/metrics"): OPEN,
    ("GET", "/v1/applications"): READ,
    ("GET", "/v1/applications/{name}"): READ,
    ("GET", "/v1/nodes"): READ,
    ("GET", "/v1/nodes/{name}"): READ,
    ("GET", "/v1/overview"): READ,
    ("GET", "/v1/applications/{name}/explain"): READ,
    ("POST", "/v1/dry-run"): (401, 403, 200, 200),
    ("GET", "/v1/snapshot"): ADMIN,
    ("POST", "/v1/sign-in-codes"): READ,
    ("POST", "/v1/sign-in"): (401, 401, 401, 401),  # No token makes up for a wrong code.
    ("GET", "/v1/queues"): READ,
    ("GET", "/v1/reservations"): READ,
    ("GET", "/v1/declines"): READ,
    ("GET", "/v1/usage"): READ,
    ("GET", "/v1/events"): READ,
    ("GET", "/ws/v1/scheduler/node-utilizations"): READ,
    ("GET", "/ws/v1/scheduler/node-utilization"): READ,
    ("GET", "/v1/applications/{name}/logs"): OWN,
    ("POST", "/v1/applications"): (401, 403, 200, 409),
    ("POST", "/v1/applications/{name}/scale"): OWN,
    ("POST", "/v1/applications/{name}/retry"): (401, 403, 409, 409),  # It has not ended.
    ("DELETE", "/v1/applications/{name}"): OWN,
    ("POST", "/v1/nodes/{name}/{action}"): ADMIN,
    ("POST", "/v1/teardown"): (401, 403, 403, 422),  # The fake has nothing to tear down.
}
JOB = app_document("job", queue="red.x", cpu=1, env={"KEY": "hunter2"})
BODIES = {
    "/v1/applications": JOB,
    "/v1/applications/{name}/scale": {"group": "w", "count": 2},
    "/v1/dry-run": {"applications": [JOB | {"name": "next"}]},
    "/v1/sign-in": {"code": "guess"},
}


@pytest.fixture
def teams(fake, tmp_path):
    users = [
        {"name": "other", "queues": ["blue"]},
        {"name": "owner", "queues": ["red"]},
        {"name": "operator", "admin": True},
    ]
    for user in users:
        user["token_file"] = str(tmp_path / user["name"])
        (tmp_path / user["name"]).write_text(f"the-token-of-{user['name']}\n")
    server = fake(server={"users": users, "allowed_mounts": ["/data"]}, queues=QUEUES).start()
    tokens = (None, "the-token-of-other", "the-token-of-owner", "the-token-of-operator")
    server.as_ = dict(zip(CALLERS, map(server.client, tokens), strict=True))
    assert server.as_["owner"].post("/v1/applications", json=JOB).json()["owner"] == "owner"
    server.until("job", "running")
    return server


def test_every_route_as_every_kind_of_caller(teams):
    paths = teams.get("/openapi.json")["paths"]
    assert {(method.upper(), path) for path in paths for method in paths[path]} == set(ROUTES)
    for (method, path), expected in ROUTES.items():
        url = path.format(name="gpu-1" if "nodes" in path else "job", action="cordon")
        body = BODIES.get(path) if method == "POST" else None
        got = tuple(teams.as_[who].request(method, url, json=body).status_code for who in CALLERS)
        assert got == expected, (method, path)


def test_only_the_owner_and_admins_read_env(teams):
    shown = [who for who in CALLERS if "hunter2" in teams.as_[who].get("/v1/applications/job").text]
    assert shown == ["owner", "admin"]
    assert "hunter2" not in teams.log
    assert "the-token-of" not in teams.log


def test_mounts_and_priorities_have_limits(teams):
    def post(**fields):
        document = app_document("a", queue="red.x", cpu=1, **fields)
        return teams.as_["owner"].post("/v1/applications", json=document)

    for host in ("/etc", "/data/../etc", "/data/x/../..", "/database", "//etc"):
        refusal = post(mounts=[{"host": host, "path": "/x"}]).json()
        assert refusal["field"] == "executors[0].mounts[0].host", host
    assert post(priority=6).json()["field"] == "priority"
    assert post(priority=5, mounts=[{"host": "/data/x", "path": "/x"}]).status_code == 201


def test_a_token_is_replaced_without_a_restart(teams, tmp_path):
    (tmp_path / "owner").write_text("the-new-token-of-the-owner")
    eventually(lambda: teams.as_["owner"].get("/v1/nodes").status_code == 401)
    assert teams.client("the-new-token-of-the-owner").get("/v1/nodes").status_code == 200
