"""A server on the fake with two users, and their calls about applications."""

from tests.support.commands import CONFIG
from tests.support.server import Server
from tests.support.waiting import eventually
from tests.support.world import app_document

QUEUES = [
    {"name": "default"},
    {"name": "red", "queues": [{"name": "x"}, {"name": "y"}]},
    {"name": "reddish"},
]
QUICK = {"cpu": 1, "runs_for": 0, "retries": 0}
BROKEN = QUICK | {"fake": {"exit_code": 3}}


class Member:
    """Paths are relative to `/v1/applications`."""

    def __init__(self, server, name):
        self.http = server.client(f"the-token-of-{name}")

    def call(self, method, path="", body=None, **query):
        url = f"/v1/applications/{path}".removesuffix("/")
        return self.http.request(method, url, json=body, params=query)

    def get(self, path="", **query):
        return self.call("GET", path, **query).raise_for_status().json()

    def post(self, name, *groups, **fields):
        return self.call("POST", body=app_document(name, *groups, **fields))

    def submit(self, name, *groups, **fields):
        """Returns the run's id."""
        response = self.post(name, *groups, **fields)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def until(self, run, **counts):
        """Waits for these counts of executors, and returns the status."""
        eventually(lambda: self.get(run, brief=True)["counts"] == counts)
        return self.get(run)

    def kill(self, run):
        """Waits until all of it has stopped."""
        self.call("DELETE", run).raise_for_status()
        eventually(lambda: not self.get(run, brief=True)["counts"].keys() & {"starting", "running"})


class Team(Server):
    def __init__(self, folder, database=None):
        super().__init__(folder, "--backend", "fake", "--cluster", CONFIG / "cluster.yaml")
        self.arguments += ["--database", database] if database else []
        for name in ("ann", "bob"):
            (self.folder / name).write_text(f"the-token-of-{name}")
        self.configure()

    def configure(self, queues=("default", "red", "reddish"), **server):
        users = [
            {"name": name, "token_file": str(self.folder / name), "queues": list(queues)}
            for name in ("ann", "bob")
        ]
        server = {"users": users, "allowed_mounts": ["/data"]} | server
        self.write("settings.yaml", {"queues": QUEUES, "server": server})

    def reconfigure(self, **changes):
        reloads = self.log.count("reloaded the settings")
        self.configure(**changes)
        eventually(lambda: self.log.count("reloaded the settings") > reloads)

    def start(self):
        super().start()
        self.ann, self.bob = Member(self, "ann"), Member(self, "bob")
        return self
