"""The soak on each real backend. The checks read the cluster's records, not offerkit's."""

import os
import threading
import time
from collections import Counter
from contextlib import suppress

import httpx
import pytest
import tenacity

from offerkit.model.resources import parse_quantity
from tests.labs.kubernetes.fixtures import move_phases, need_programs, runs
from tests.labs.kubernetes.lab import REAL_NODE, Kube, Lab, missing_for_kubelet, node
from tests.soak.stream import Soak
from tests.support.waiting import eventually

pytestmark = [pytest.mark.soak, pytest.mark.timeout(1800)]

SEED = int(os.environ.get("SOAK_SEED", "1"))
# Now and then the lab's own processes do not come back from SIGKILL at the first try.
THRICE = tenacity.Retrying(stop=tenacity.stop_after_attempt(3), reraise=True)
SETTINGS = {
    "server": {"check_invariants_every": "200ms"},
    "failures": {"confirm_timeout": "5s", "max_backoff": "5s", "set_aside_for": "10s"},
}


class MesosCluster:
    agents = ("a", "b", "c")

    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder
        self.faults = {"master": self.crash_master, "agent": self.crash_agent}

    def crash_master(self, dice):
        self.lab.run("stop", "master")
        self.lab.run("start", "master")

    def crash_agent(self, dice):
        self.lab.run("stop", name := dice.choice(self.agents))
        time.sleep(dice.choice([0, 0, 0, 1, 10]))  # The master gives up on it after 8 s.
        for attempt in THRICE:
            with attempt:
                self.lab.run("stop", name)
                self.lab.run("start", name)

    def process(self, seconds):
        """Each executor also holds a lock of its own while it runs."""
        me = "$OFFERKIT_APP.$OFFERKIT_INDEX"
        lock = f"exec 9>{self.folder}/{me}; flock -n 9 || touch {self.folder}/twice"
        command = f"{lock}; sleep {seconds}; echo {me} >> {self.folder}/finishes"
        return {"command": command, "grace_period": 1}

    def check(self):
        assert not (self.folder / "twice").exists()
        with suppress(httpx.HTTPStatusError):  # The master is recovering.
            tasks = self.lab.call("GET_TASKS").get("tasks", ())
            live = [
                t for t in tasks if t["state"] in ("TASK_STAGING", "TASK_STARTING", "TASK_RUNNING")
            ]
            assert len({task["name"] for task in live}) == len(live), live
            used = Counter()
            for task in live:
                for resource in task["resources"]:
                    used[task["agent_id"]["value"], resource["name"]] += resource["scalar"]["value"]
            assert all(amount <= {"cpus": 2, "gpus": 1}[name] for (_, name), amount in used.items())

    def finishes(self):
        lines = (line.split(".") for line in (self.folder / "finishes").read_text().split())
        return Counter((name, int(index)) for name, index in lines)

    def leftovers(self):
        assert len(self.lab.frameworks()) == 1
        return self.lab.call("GET_TASKS").get("tasks") or self.lab.metric("outstanding_offers")


def test_mesos(mesos, servers, tmp_path):
    lab = mesos(*((name, "cpus:2;gpus:1", "a:b") for name in MesosCluster.agents))
    server = servers("--backend", "mesos", "--master", lab.address, **SETTINGS).start()
    Soak(server, MesosCluster(lab, tmp_path), SEED).run()


class KubernetesCluster:
    """The real kubelet, where it can run, and three nodes with a stand-in."""

    nodes = ("a", "b", "c")

    def __init__(self, lab):
        self.lab, self.kube = lab, Kube(lab)
        self.kube.create("nodes", *(node(name, cpu=2, gpu=1) for name in self.nodes))
        self.faults = {"apiserver": self.crash_api_server, "node": self.lose_node}
        if lab.flags:
            self.faults["kubelet"] = lambda dice: lab.restart("node")
        self.started, self.succeeded = {}, {}
        self.moving = threading.Lock()
        self.limits = {"cpu": 2, "nvidia.com/gpu": 1}

    def crash_api_server(self, dice):
        def answers():
            with suppress(httpx.TransportError):
                return self.kube.http.get("/readyz").is_success
            return False

        for attempt in THRICE:
            with attempt:
                self.lab.restart("apiserver")
                eventually(answers, 30)

    def lose_node(self, dice):
        """Nothing runs on it meanwhile, and then its pods go, as the pod collector would do."""
        name = dice.choice(self.nodes)
        with self.moving:
            self.kube.delete("nodes", name)
            time.sleep(1)
            self.kube.delete("pods", fieldSelector=f"spec.nodeName={name},status.phase!=Succeeded")
        self.kube.create("nodes", node(name, cpu=2, gpu=1))

    def process(self, seconds):
        return runs(f"sleep {seconds}; exit 0")

    def check(self):
        with self.moving:
            self._check()

    def _check(self):
        response = self.kube.http.get("/api/v1/namespaces/default/pods")
        pods = response.json()["items"] if response.is_success else []
        live, used = [], Counter()
        for pod in pods:
            labels, name = pod["metadata"]["labels"], pod["spec"]["nodeName"]
            executor = (labels["offerkit/run"].split("-")[0], int(labels["offerkit/index"]))
            if pod["status"]["phase"] == "Succeeded":
                self.succeeded[pod["metadata"]["uid"]] = executor
            elif pod["status"]["phase"] != "Failed":
                live.append(executor)
                for key, text in pod["spec"]["containers"][0]["resources"]["requests"].items():
                    used[name, key] += parse_quantity(text)
        assert len(set(live)) == len(live), live
        real = {"cpu": os.cpu_count(), "nvidia.com/gpu": 0}
        assert all(
            n <= (real if at == REAL_NODE else self.limits)[k] for (at, k), n in used.items()
        ), used
        with suppress(AssertionError):  # The pod or the API server has gone meanwhile.
            stood_in_for = [pod for pod in pods if pod["spec"]["nodeName"] != REAL_NODE]
            move_phases(self.kube, stood_in_for, self.started)

    def finishes(self):
        return Counter(self.succeeded.values())

    def leftovers(self):
        return self.kube.list("pods")


def test_kubernetes(servers):
    need_programs()
    lab = Lab() if missing_for_kubelet() else Lab("--kubelet")
    try:
        cluster = KubernetesCluster(lab.up())
        kept = {"keep_finished_pods": "15s", "keep_failed_pods": "15s"}
        flags = ("--backend", "kubernetes", "--kubeconfig", lab.shipped)
        Soak(servers(*flags, kubernetes=kept, **SETTINGS).start(), cluster, SEED).run()
    finally:
        lab.remove()
