"""A real `offerkit serve` process, and the real commands pointed at it."""

import json
import os
import re
import signal
import ssl
import subprocess
from pathlib import Path

import httpx
import yaml

from tests.support.commands import OFFERKIT, offerkit
from tests.support.waiting import eventually
from tests.support.world import app_document

TOKEN = "a-token-for-tests"
# For plain HTTP. By default, each client would read all of the system's certificates.
TRUST_NOBODY = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Server:
    def __init__(self, folder, *backend, env=None, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.state = self.folder / "state"
        self.config = self.write("settings.yaml", settings)
        self.arguments = ["serve", *backend, "--state", self.state, "--config", self.config]
        self.env = {"OFFERKIT_TOKEN": TOKEN} | (env or {})
        self.process = None
        self._port = 0

    def write(self, name, *documents):
        (self.folder / name).write_text(yaml.safe_dump_all(documents))
        return self.folder / name

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def link(self):
        return eventually((self.folder / "out").read_text).split()[1]

    def start(self, *flags, ready=True, verify=TRUST_NOBODY):
        """A restart keeps the port, as clients would expect."""
        command = [OFFERKIT, *self.arguments, "--listen", f"127.0.0.1:{self._port}", *flags]
        with (self.folder / "log").open("w") as log, (self.folder / "out").open("w") as out:
            env = os.environ | self.env
            self.process = subprocess.Popen(command, stdout=out, stderr=log, env=env)

        def address():
            assert self.process.poll() is None, self.log
            return re.search(r"listening on (https?://127.0.0.1:(\d+))", self.log)

        self.url, self._port = eventually(address).groups()
        self.env["OFFERKIT_SERVER"] = self.url
        self.http = self.client(TOKEN, verify)
        if ready:
            eventually(self.ready, 60)
        return self

    def client(self, token, verify=TRUST_NOBODY):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(
            base_url=self.url, headers=headers, trust_env=False, verify=verify, timeout=60
        )

    def ready(self):
        return self.http.get("/readyz").status_code == 200

    def stop(self, how=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            return self.process.wait(30)
        return None

    def crash(self):
        self.stop(signal.SIGKILL)

    def run(self, *arguments, status=0):
        return offerkit(*arguments, status=status, env=self.env)

    def begin(self, *arguments):
        """Starts a command, with a pipe for each of its streams."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [OFFERKIT, *map(str, arguments)]
        return subprocess.Popen(command, **pipes, text=True, env=os.environ | self.env)

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--json", status=status).stdout)

    def get(self, path, **query):
        return self.http.get(path, params=query).raise_for_status().json()

    def post(self, name, *groups, **fields):
        return self.http.post("/v1/applications", json=app_document(name, *groups, **fields))

    def submit(self, name, *groups, **fields):
        response = self.post(name, *groups, **fields)
        assert response.status_code == 201, response.text
        return response.json()

    def status(self, name):
        return self.get(f"/v1/applications/{name}")

    def states(self, name):
        return [executor["state"] for executor in self.status(name)["executors"]]

    def until(self, name, *states, timeout=30):
        """Waits for the executors to be in these states, and returns them."""
        seen = []

        def look():
            seen[:] = self.status(name)["executors"]
            return [executor["state"] for executor in seen] == list(states)

        try:
            eventually(look, timeout)
        except AssertionError:
            raise AssertionError(f"{name} never got to {states}: {seen}\n{self.log}") from None
        return seen

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return next(float(line.rsplit(" ", 1)[1]) for line in lines if line.startswith(name + " "))
