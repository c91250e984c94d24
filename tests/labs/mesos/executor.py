"""Stand-in for mesos-executor: runs one command task over the v1 executor HTTP API."""

import base64
import http.client
import json
import os
import signal
import subprocess
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

IDS = {
    "framework_id": {"value": os.environ["MESOS_FRAMEWORK_ID"]},
    "executor_id": {"value": os.environ["MESOS_EXECUTOR_ID"]},
}
RECOVERY_SECONDS = 120  # how long a checkpointed task waits for its agent to come back


def post(kind, body):
    connection = http.client.HTTPConnection(os.environ["MESOS_AGENT_ENDPOINT"])
    call = json.dumps({**IDS, "type": kind, kind.lower(): body})
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    connection.request("POST", "/api/v1/executor", call, headers)
    return connection.getresponse()


class Executor:
    def __init__(self):
        self.lock = threading.RLock()
        self.unacknowledged = {}
        self.task = self.child = self.last_uuid = self.forced_end = None
        self.wants_killing_state = False

    def report(self, state, **extra):
        with self.lock:
            key = base64.b64encode(uuid.uuid4().bytes).decode()
            status = {
                "task_id": self.task["task_id"],
                "executor_id": IDS["executor_id"],
                "state": state,
                "source": "SOURCE_EXECUTOR",
                "uuid": key,
                "timestamp": time.time(),
                **extra,
            }
            self.unacknowledged[key] = {"status": status}
            if state in ("TASK_FINISHED", "TASK_FAILED", "TASK_KILLED"):
                self.last_uuid = key
            # If this fails, it goes out again with the next SUBSCRIBE.
            with suppress(OSError, http.client.HTTPException):
                # An agent that is recovering takes a SUBSCRIBE, but no update yet.
                while post("UPDATE", {"status": status}).status == 503:
                    time.sleep(0.2)

    def launch(self, task):
        self.task, command = task, task["command"]
        self.report("TASK_STARTING")
        variables = command.get("environment", {}).get("variables", [])
        env = {**os.environ, **{v["name"]: v.get("value", "") for v in variables}}
        if command.get("shell", True):
            program, argv = "/bin/sh", ["sh", "-c", command["value"]]
        else:
            program, argv = command["value"], command.get("arguments") or [command["value"]]
        try:
            with Path("stdout").open("ab") as out, Path("stderr").open("ab") as err:
                self.child = subprocess.Popen(
                    argv, executable=program, env=env, stdout=out, stderr=err, preexec_fn=os.setpgrp
                )
        except OSError as error:
            self.report("TASK_FAILED", message=f"Cannot start the command: {error}")
            return
        self.report("TASK_RUNNING")
        threading.Thread(target=self.wait, daemon=True).start()

    def wait(self):
        limit = self.task.get("max_completion_time")
        try:
            code = self.child.wait(limit and int(limit["nanoseconds"]) / 1e9)
        except subprocess.TimeoutExpired:
            self.forced_end = {
                "state": "TASK_FAILED",
                "reason": "REASON_MAX_COMPLETION_TIME_REACHED",
            }
            self.signal(signal.SIGKILL)
            code = self.child.wait()
        self.signal(signal.SIGKILL)  # whatever the command left behind
        how = (
            f"exited with status {code}"
            if code >= 0
            else f"terminated with signal {signal.strsignal(-code)}"
        )
        end = self.forced_end or {"state": "TASK_FAILED" if code else "TASK_FINISHED"}
        self.report(message=f"Command {how}", **end)

    def signal(self, number):
        try:
            if self.child and not self.last_uuid:
                os.killpg(self.child.pid, number)
        except ProcessLookupError:
            pass

    def kill(self, policy=None):
        with self.lock:
            if self.forced_end or self.last_uuid:
                return
            self.forced_end = {"state": "TASK_KILLED"}
            if self.wants_killing_state:
                self.report("TASK_KILLING")
        grace = (policy or self.task.get("kill_policy", {})).get(
            "grace_period", {"nanoseconds": 3e9}
        )
        self.signal(signal.SIGTERM)
        timer = threading.Timer(int(grace["nanoseconds"]) / 1e9, self.signal, [signal.SIGKILL])
        timer.daemon = True
        timer.start()

    def handle(self, kind, body):
        if kind == "SUBSCRIBED":
            self.wants_killing_state = {"type": "TASK_KILLING_STATE"} in body["framework_info"].get(
                "capabilities", []
            )
        elif kind == "LAUNCH":
            self.launch(body["task"])
        elif kind in ("KILL", "SHUTDOWN"):
            if not self.task:
                raise SystemExit
            self.kill(body.get("kill_policy"))
        elif kind == "ACKNOWLEDGED":
            with self.lock:
                self.unacknowledged.pop(body["uuid"], None)
            if body["uuid"] == self.last_uuid:
                raise SystemExit

    def run(self):
        patience = RECOVERY_SECONDS if os.environ.get("MESOS_CHECKPOINT") == "1" else 0
        last_contact = time.monotonic()
        while True:
            subscribed = False
            try:
                with self.lock:
                    stream = post(
                        "SUBSCRIBE", {"unacknowledged_updates": list(self.unacknowledged.values())}
                    )
                subscribed = stream.status == 200
                while subscribed and (size := stream.readline()):
                    event = json.loads(stream.read(int(size)))
                    self.handle(event["type"], event.get(event["type"].lower(), {}))
            except (OSError, http.client.HTTPException):
                pass
            if subscribed:
                last_contact = time.monotonic()
            if time.monotonic() - last_contact >= patience:
                return self.signal(signal.SIGKILL)
            time.sleep(0.2)


if __name__ == "__main__":
    Executor().run()
