"""The soak's Mesos: its faults, and its records from the master's event stream and the tasks."""

import json
import shlex
import shutil
import threading
import time
from contextlib import suppress

import httpx

from tests.labs.mesos.lab import running
from tests.soak.faults import Fault, insist
from tests.soak.ledger import ENDED, FORGOTTEN, LIVE, SUCCEEDED, Attempt, Ledger
from tests.soak.work import CALM, CALM_CPUS, CPUS, GPUS, RACKS

_STATES = {
    **dict.fromkeys(("TASK_STAGING", "TASK_STARTING", "TASK_RUNNING", "TASK_KILLING"), LIVE),
    **dict.fromkeys(("TASK_UNREACHABLE", "TASK_UNKNOWN"), FORGOTTEN),
    "TASK_FINISHED": SUCCEEDED,
}


def _records(chunks):
    """Splits RecordIO: a length, a newline, and so many bytes of JSON."""
    buffer = b""
    for chunk in chunks:
        buffer += chunk
        while True:
            size, newline, rest = buffer.partition(b"\n")
            if not newline or len(rest) < int(size):
                break
            yield json.loads(rest[: int(size)])
            buffer = rest[int(size) :]


def _label(attempt):
    return f"{attempt.name}.{attempt.index}.{attempt.number}"


class MesosCluster:
    more_work, must_see, settings = (), (), {}

    def __init__(self, diary, start_lab):
        agents = [(name, f"cpus:{CPUS};gpus:{GPUS}", f"rack:{r}") for name, r in RACKS.items()]
        agents.append((CALM, f"cpus:{CALM_CPUS}", "kind:calm"))
        # An agent that restarts reads all the sandboxes that it has kept.
        self.lab = start_lab(*agents, agent_flags={name: {"gc_delay": "1mins"} for name in RACKS})
        self.diary, self.flags = diary, ("--backend", "mesos", "--master", self.lab.address)
        self._traces = diary.folder / "tasks"
        for kind in ("locks", "twice", "done"):
            (self._traces / kind).mkdir(parents=True)
        capacities = {name: {"cpus": CPUS, "gpus": GPUS} for name in RACKS}
        self.ledger = Ledger(diary, capacities | {CALM: {"cpus": CALM_CPUS}}, self._ran_to_its_end)
        self.faults = [
            Fault("master killed", "cluster", self._crash_master, 2),
            Fault("agent killed", "cluster", self._crash_agent, 3),
        ]
        self.rounds = (self._follow, self._check_locks)
        self._subscribed, self._stopping, self._agents = threading.Event(), False, {}
        self._words = {}  # The master's last on each attempt.

    def process(self, seconds):
        """Each task holds its executor's lock, and notes its end, whatever the master knows."""
        at, me = shlex.quote(str(self._traces)), "$OFFERKIT_APP.$OFFERKIT_INDEX"
        lock = f"exec 9>{at}/locks/{me}; flock -n 9 || : >{at}/twice/{me}"
        command = f"{lock}; sleep {seconds} && : >{at}/done/{me}.$OFFERKIT_ATTEMPT"
        return {"command": command, "grace_period": 1}

    def _ran_to_its_end(self, attempt):
        return (self._traces / "done" / _label(attempt)).exists()

    def _check_locks(self):
        for path in (self._traces / "twice").iterdir():
            self.diary.problem(f"two processes of {path.name.replace('.', '/')} ran at once")

    def _restart(self, name):
        self.lab.run("stop", name)
        self.lab.run("start", name)

    def mend(self):
        for name in ("master", *RACKS, CALM):
            if not running(self.lab.folder.resolve(), name):
                self.diary.hiccup(f"{name} has died")
                insist(self.diary, self._restart, name)

    def _crash_master(self, dice):
        def restart():
            self.lab.run("stop", "master")
            self._subscribed.clear()
            self.lab.run("start", "master")
            assert self._subscribed.wait(30)

        insist(self.diary, restart)

    def _crash_agent(self, dice):
        self.lab.run("stop", name := dice.choice(sorted(RACKS)))
        time.sleep(dice.choice([0, 0, 0, 0, 1, 1, 10]))  # The master gives up on it after 8 s.
        insist(self.diary, self._restart, name)

    def _follow(self):
        options = {"json": {"type": "SUBSCRIBE"}, "headers": {"Accept": "application/json"}}
        with (
            suppress(httpx.TransportError),
            self.lab.http.stream("POST", "/api/v1", **options) as response,
        ):
            for event in _records(response.iter_bytes()) if response.is_success else ():
                if self._stopping:
                    return
                self._take(event["type"], event.get(event["type"].lower()))

    def stop_watching(self):
        """The stream ends at its next heartbeat."""
        self._stopping = True

    def _take(self, kind, body):
        if kind == "SUBSCRIBED":
            self._take_state(body["get_state"])
            self._subscribed.set()
        elif kind == "AGENT_ADDED":
            self._take_agent(body["agent"])
        elif kind == "TASK_ADDED":
            self._take_task(body["task"])
        elif kind == "TASK_UPDATED":
            key = body["status"]["task_id"]["value"]
            if body["state"] in ("TASK_KILLING", "TASK_KILLED") and key in self.ledger.live:
                self.diary.count("stops of live attempts")
            if attempt := self.ledger.attempts.get(key):
                self._words[_label(attempt)] = (body["state"], body["status"].get("reason"))
                self.ledger.record(key, attempt, _STATES.get(body["state"], ENDED))

    def _take_agent(self, agent):
        self._agents[agent["agent_info"]["id"]["value"]] = agent["agent_info"]["hostname"]

    def _take_state(self, state):
        """A master that has restarted knows only the tasks of the agents that are back."""
        for agent in state["get_agents"].get("agents", ()):
            self._take_agent(agent)
        listed = state["get_tasks"]
        tasks = [*listed.get("completed_tasks", ()), *listed.get("tasks", ())]
        for key in self.ledger.live.keys() - {task["task_id"]["value"] for task in tasks}:
            self.ledger.record(key, self.ledger.live[key], FORGOTTEN)
        for task in sorted(tasks, key=lambda task: _STATES.get(task["state"]) == LIVE):
            self._take_task(task)

    def _take_task(self, task):
        name, _, index = task["name"].split("/")
        labels = {label["key"]: label["value"] for label in task["labels"]["labels"]}
        amounts = {each["name"]: each["scalar"]["value"] for each in task["resources"]}
        node = self._agents[task["agent_id"]["value"]]
        attempt = Attempt(name, int(index), int(labels["offerkit/attempt"]), node, amounts)
        known = self.ledger.attempts.get(key := task["task_id"]["value"])
        if known and known.state in (SUCCEEDED, ENDED) and task["state"] == "TASK_STAGING":
            self.diary.problem(f"{known} is launched again under the same id")
        self.ledger.record(key, attempt, _STATES.get(task["state"], ENDED))

    def leftovers(self):
        tasks = [task["task_id"]["value"] for task in self.lab.call("GET_TASKS").get("tasks", ())]
        return tasks + ["an offer"] * int(self.lab.metric("outstanding_offers"))

    def check_the_end(self):
        if (frameworks := len(self.lab.frameworks())) != 1:
            self.diary.problem(f"the master has {frameworks} frameworks")
        if "TASK_ERROR" in self.lab.log():
            self.diary.problem("the master's log has a TASK_ERROR")
        states = {_label(a): a.state for a in self.ledger.attempts.values()}
        for path in (self._traces / "done").iterdir():
            if states.get(path.name) != SUCCEEDED:
                self.diary.count("ends of processes that the master did not give as a success")
                self.diary.say(f"{path.name} ran to its end, but is {self._words.get(path.name)}")

    def keep_logs(self):
        for path in self.lab.folder.glob("*.log"):
            shutil.copy(path, self.diary.folder)
