"""The soak's Kubernetes: its faults, its outside pods, and a stand-in for most nodes' kubelets."""

import shutil
import threading
import time
from contextlib import suppress

import httpx
import psutil

from offerkit.model.resources import parse_quantity
from tests.kubernetes import devices
from tests.labs.kubernetes.fixtures import GPU, runs
from tests.labs.kubernetes.lab import REAL_NODE, Kube, node
from tests.soak.etcd import History
from tests.soak.faults import Fault, insist
from tests.soak.ledger import Ledger
from tests.soak.pod_records import GPU_GIB, PodRecords
from tests.soak.work import CALM, CALM_CPUS, CPUS, GPUS, RACKS
from tests.support.waiting import eventually

LISTING = ("a", "c")  # These publish a GPU that can be shared. The others have a device plugin.
KEPT = 15  # Seconds for which a pod stays after its end.


def _node(name):
    return node(name, CPUS, 0 if name in LISTING else GPUS, labels={"rack": RACKS[name]})


def _is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class KubernetesCluster:
    more_work = ("share", "share", "outside", "outside")
    must_see = ("shares beside another on one GPU",)
    settings = {"kubernetes": {"keep_finished_pods": KEPT, "keep_failed_pods": KEPT}}

    def __init__(self, diary, lab):
        self.diary, self.lab, self.kube = diary, lab, Kube(lab)
        self.flags = ("--backend", "kubernetes", "--kubeconfig", lab.shipped)
        self.kube.http.timeout = 15
        self._furnish()
        capacities = {
            each["metadata"]["name"]: {
                key: parse_quantity(each["status"]["allocatable"].get(key, "0"))
                for key in ("cpu", GPU)
            }
            for each in self.kube.list("nodes")
        }
        self.ledger = Ledger(diary, capacities)
        self.faults = [
            Fault("API server killed", "cluster", self._crash_api_server),
            Fault("node deleted", "cluster", self._lose_node, 3),
        ]
        if REAL_NODE in capacities:
            self.faults.append(Fault("kubelet rebooted", "cluster", self._reboot))
        self.rounds = (self._follow, self._stand_in)
        self._history, self._records = History(lab), PodRecords(diary, self.ledger)
        self._dead, self._since, self._stopping = None, {}, False
        self._moving = threading.Lock()

    def _furnish(self):
        create, quarter = self.kube.create, {"memory": f"{GPU_GIB // 4}Gi"}
        create("nodes", node(CALM, CALM_CPUS), *map(_node, RACKS))
        create("deviceclasses", devices.gpu_class())
        create("resourceslices", *(devices.gpu_slice(n, GPUS, shareable=True) for n in LISTING))
        create(
            "resourceclaimtemplates", devices.template("quarter", devices.request(capacity=quarter))
        )

    def process(self, seconds):
        return runs(f"sleep {seconds}; exit 0")

    def _create(self, kind, body):
        if not self.kube.get(kind, body["metadata"]["name"]):
            self.kube.call("POST", kind, "", body)

    def create_outside(self, work):
        spec = {"hostNetwork": True, "restartPolicy": "Never", "terminationGracePeriodSeconds": 1}
        pod = devices.claiming(work.name, (), ["quarter"] if work.gpu else (), cpu=work.cpu, **spec)
        pod["spec"]["containers"][0]["command"] = ["sleep", str(work.seconds)]
        eventually(self._answers, 300)
        insist(self.diary, self._create, "pods", pod, tries=12)

    def _answers(self):
        with suppress(httpx.TransportError):
            if self.kube.http.get("/readyz").is_success:
                return True
        time.sleep(0.2)
        return False

    def mend(self):
        for path in (self.lab.folder / "run").glob("*.pid"):
            if not _is_alive(int(path.read_text().split()[0])):
                self.diary.hiccup(f"{path.stem} has died")
                insist(self.diary, self.lab.restart, path.stem)
                time.sleep(2)

    def _crash_api_server(self, dice):
        def restart():
            self.lab.restart("apiserver")
            eventually(self._answers, 45)

        insist(self.diary, restart)

    def _reboot(self, dice):
        insist(self.diary, self.lab.restart, "node")

    def _lose_node(self, dice):
        """Nothing runs on it meanwhile, and then its pods go, as the pod collector would do."""
        with self._moving:
            self._dead = name = dice.choice(sorted(RACKS))
        insist(self.diary, self.kube.delete, "nodes", name)
        time.sleep(1)
        unfinished = f"spec.nodeName={name},status.phase!=Succeeded"
        insist(self.diary, lambda: self.kube.delete("pods", fieldSelector=unfinished))
        insist(self.diary, self._create, "nodes", _node(name))
        self._dead = None

    def _follow(self):
        for write in self._history.writes():
            self._records.take(*write)
            if self._stopping:
                return

    def stop_watching(self):
        self._stopping = True

    def _stand_in(self):
        """Moves each pod on once it has been long enough as it is."""
        now, before, self._since = time.monotonic(), self._since, {}
        for pod in list(self._records.pods.values()):
            metadata = pod["metadata"]
            stage = (metadata["uid"], pod["status"]["phase"], "deletionTimestamp" in metadata)
            # The next round tries again, if the pod has changed or the API server is away.
            with self._moving, suppress(AssertionError, httpx.TransportError):
                if pod["spec"].get("nodeName") not in (None, self._dead):
                    self._since[stage] = before.get(stage, time.monotonic())
                    self._move(pod, *stage[1:], now - self._since[stage])

    def _move(self, pod, phase, leaving, age):
        name, version = pod["metadata"]["name"], pod["metadata"]["resourceVersion"]
        work = self.ledger.works[name.split("-")[0]]
        if phase in ("Succeeded", "Failed") and work.kind == "outside" and age > KEPT:
            self.kube.delete("pods", name)
        elif pod["spec"]["nodeName"] == REAL_NODE:
            return
        elif leaving:
            if age > 0.3:
                self.kube.delete("pods", name)
        elif phase == "Pending" or (phase == "Running" and age > work.seconds):
            main = pod["spec"]["containers"][0]["name"]
            ended = {"name": main, "state": {"terminated": {"exitCode": 0}}}
            status = {"phase": "Running"}
            if phase == "Running":
                status = {"phase": "Succeeded", "containerStatuses": [ended]}
            patch = {"metadata": {"resourceVersion": version}, "status": status}
            self.kube.patch("pods", f"{name}/status", patch)

    def leftovers(self):
        time.sleep(0.5)
        listed = [*self.kube.list("pods"), *self.kube.list("resourceclaims")]
        return [each["metadata"]["name"] for each in listed]

    def check_the_end(self):
        """The history was followed to its end."""
        eventually(lambda: self._records.pods.keys() <= set(self.leftovers()))

    def keep_logs(self):
        for path in (self.lab.folder / "run").glob("*.log"):
            shutil.copy(path, self.diary.folder)
