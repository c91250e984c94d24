import json
import subprocess
import sys
import uuid
from importlib.util import find_spec
from pathlib import Path
from shutil import rmtree

import httpx
import pytest

from tests.labs.common import INSTALLED, free_ports, unavailable
from tests.support.server import TRUST_NOBODY
from tests.support.waiting import eventually

SCRIPT = Path(__file__).parent / "lab.py"
PROGRAMS = INSTALLED / "mesos"


class Mesos:
    """One cluster of the lab, and the master's own records."""

    def __init__(self):
        self.name = uuid.uuid4().hex[:8]
        self.folder = PROGRAMS / "clusters" / self.name
        self.port = free_ports(1)
        self.address = f"127.0.0.1:{self.port}"
        self.http = httpx.Client(
            base_url=f"http://{self.address}", trust_env=False, verify=TRUST_NOBODY, timeout=30
        )

    def run(self, verb, *arguments):
        command = [sys.executable, SCRIPT, verb, PROGRAMS, "--cluster", self.name, *arguments]
        return subprocess.check_output(command, text=True)

    def up(self, *agents, agent_flags=None, **master_flags):
        arguments = [word for agent in agents for word in ("--agent", *agent)]
        arguments += [f"--master-flag={key}={value}" for key, value in master_flags.items()]
        for name, flags in (agent_flags or {}).items():
            arguments += [f"--agent-flag={name}.{key}={value}" for key, value in flags.items()]
        try:
            self.run("up", "--port", str(self.port), *arguments)
        except subprocess.CalledProcessError:  # On a busy machine, a master can crash as it starts.
            self.remove()
            self.run("up", "--port", str(self.port), *arguments)
        # An agent calls itself registered as soon as it knows who the master is.
        eventually(lambda: self.metric("slaves_active") >= len(agents))
        return self

    def remove(self):
        self.run("down")
        rmtree(self.folder, ignore_errors=True)

    def pid(self, node):
        return json.loads(self.run("status"))[node]["pid"]

    def call(self, kind, **body):
        response = self.http.post(
            "/api/v1", json={"type": kind} | ({kind.lower(): body} if body else {})
        )
        return response.raise_for_status().json()[kind.lower()] if response.content else {}

    def tasks(self, state="TASK_RUNNING"):
        return [task for task in self.call("GET_TASKS").get("tasks", ()) if task["state"] == state]

    def frameworks(self):
        return self.call("GET_FRAMEWORKS").get("frameworks", [])

    def metric(self, name):
        return self.http.get("/metrics/snapshot").json()[f"master/{name}"]

    def log(self):
        return (self.folder / "master.log").read_text(errors="replace")


@pytest.fixture
def mesos():
    """Starts clusters. No test may cause a TASK_ERROR."""
    if not (PROGRAMS / "bin/mesos-executor").exists() or find_spec("pymesos") is None:
        unavailable("the Mesos lab is not installed: `make labs` needs x86_64 Linux, gcc and g++")
    labs = []

    def start(*agents, **master_flags):
        labs.append(Mesos())
        return labs[-1].up(*agents, **master_flags)

    yield start
    logs = [lab.log() for lab in labs]
    for lab in labs:
        lab.remove()
    assert not any("TASK_ERROR" in log for log in logs)
