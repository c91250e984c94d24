"""Launches a second on the lab's Mesos master, beside a bare pymesos loop.

The clock runs from asking for tasks until the master counts them all. The agents are paused, as
really starting a task takes a hundred times as long as launching it. The master's time
grows with a task's size, so a second loop gives its tasks what offerkit's have.
"""

import getpass
import os
import signal
import tempfile
import time
from contextlib import contextmanager
from functools import partial

from pymesos import MesosSchedulerDriver, Scheduler

from benchmarks.figures import spread
from tests.labs.mesos.fixtures import Mesos
from tests.support.server import Server
from tests.support.waiting import eventually

AGENTS, EACH, PAIRS = 5, 1000, 5
TASKS = AGENTS * EACH


class BareLoop(Scheduler):
    """Fills each offer with tasks. It keeps no books, and stores nothing."""

    wanted = 0

    def resourceOffers(self, driver, offers):  # noqa: N802
        for offer in offers:
            tasks = [self._task(offer) for _ in range(min(EACH, self.wanted))]
            driver.launchTasks(offer["id"], tasks, {"refuse_seconds": 3600})

    def _task(self, offer):
        self.wanted -= 1
        return {
            "name": "t",
            "task_id": {"value": f"t{self.wanted}"},
            "agent_id": offer["agent_id"],
            "command": {"value": "sleep 600"},
            "resources": [
                {"name": name, "type": "SCALAR", "scalar": {"value": value}}
                for name, value in (("cpus", 1), ("mem", 32))
            ],
        }


class LabellingLoop(BareLoop):
    def _task(self, offer):
        task, index = super()._task(offer), str(self.wanted)
        labels = {"instance": "i" * 12, "run": "a-0123456789", "group": "main", "index": index}
        variables = {"APP": "a", "GROUP": "main", "INDEX": index, "COUNT": str(TASKS)}
        task["kill_policy"] = {"grace_period": {"nanoseconds": 30 * 10**9}}
        task["labels"] = {
            "labels": [
                {"key": f"offerkit/{key}", "value": value}
                for key, value in (labels | {"attempt": "0"}).items()
            ]
        }
        task["command"]["environment"] = {
            "variables": [
                {"name": f"OFFERKIT_{name}", "value": value}
                for name, value in (variables | {"ATTEMPT": "0"}).items()
            ]
        }
        return task


@contextmanager
def bare(kind, lab):
    loop = kind()
    driver = MesosSchedulerDriver(loop, {"name": "bare", "user": getpass.getuser()}, lab.address)

    def launch():
        loop.wanted = TASKS
        driver.reviveOffers()

    driver.start()
    try:
        eventually(lab.frameworks)
        yield launch
    finally:
        driver.stop(failover=True)
        driver.join()


@contextmanager
def offerkit(lab):
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder, "--backend", "mesos", "--master", lab.address)
        try:
            server.start()
            yield lambda: server.submit("a", count=TASKS, cpu=1, memory="32Mi", command="sleep 600")
        finally:
            server.stop()


def rate(framework):
    lab = Mesos()
    agents = [(f"a{n}", f"cpus:{EACH};mem:{32 * EACH}", "") for n in range(AGENTS)]
    try:
        lab.up(*agents, agent_ping_timeout="5mins")
        pids = [lab.pid(name) for name, _, _ in agents]
        with framework(lab) as launch:
            time.sleep(2)
            for pid in pids:
                os.kill(pid, signal.SIGSTOP)
            start = time.perf_counter()
            launch()
            eventually(lambda: lab.metric("tasks_staging") == TASKS, 120)
            seconds = time.perf_counter() - start
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
        return TASKS / seconds
    finally:
        lab.remove()


def main():
    peers = {"the bare loop": BareLoop, "one with offerkit's labels and variables": LabellingLoop}
    frameworks = [offerkit, *(partial(bare, kind) for kind in peers.values())]
    own, *others = zip(*(list(map(rate, frameworks)) for _ in range(PAIRS)), strict=True)
    print(f"{spread(own, ',.0f')} launches a second")
    for name, peer in zip(peers, others, strict=True):
        ratios = [ours / theirs for ours, theirs in zip(own, peer, strict=True)]
        print(f"  against {name}, {spread(peer, ',.0f')}: {spread(ratios)} times")


if __name__ == "__main__":
    main()
