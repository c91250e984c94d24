"""The lab as an object, and a plain client of its API server that shares no code with offerkit."""

import os
import shutil
import ssl
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import yaml

from tests.labs.common import INSTALLED, free_ports
from tests.support.commands import ROOT
from tests.support.waiting import eventually

SCRIPT = Path(__file__).parent / "k8s-lab"
PROGRAMS = INSTALLED / "kubernetes" / "env"
MANIFESTS = ROOT / "docker/kubernetes"
REAL_NODE = "127.0.0.1"
IMAGE = "localhost/busybox:lab"
DRA_KINDS = ("deviceclasses", "resourceslices", "resourceclaims", "resourceclaimtemplates")
GROUPS = {
    **dict.fromkeys(DRA_KINDS, "apis/resource.k8s.io/v1"),
    "devicetaintrules": "apis/resource.k8s.io/v1alpha3",
    **dict.fromkeys(("jobs", "cronjobs"), "apis/batch/v1"),
    **dict.fromkeys(("deployments", "replicasets", "statefulsets", "daemonsets"), "apis/apps/v1"),
    "csinodes": "apis/storage.k8s.io/v1",
    "leases": "apis/coordination.k8s.io/v1",
    "storageclasses": "apis/storage.k8s.io/v1",
    "priorityclasses": "apis/scheduling.k8s.io/v1",
    "poddisruptionbudgets": "apis/policy/v1",
    "runtimeclasses": "apis/node.k8s.io/v1",
    "podgroups": "apis/scheduling.x-k8s.io/v1alpha1",
    "customresourcedefinitions": "apis/apiextensions.k8s.io/v1",
    **dict.fromkeys(("clusterroles", "clusterrolebindings"), "apis/rbac.authorization.k8s.io/v1"),
}
CLUSTER_WIDE = {
    *("nodes", "namespaces", "persistentvolumes", "storageclasses", "priorityclasses"),
    *("runtimeclasses", "customresourcedefinitions", "clusterrolebindings", "csinodes"),
    *("clusterroles", "deviceclasses", "resourceslices", "devicetaintrules"),
}
WORKLOADS = ("cronjobs", "jobs", "deployments", "replicasets", "statefulsets", "daemonsets")
NOT_READY = "node.kubernetes.io/not-ready"


def missing_for_kubelet():
    tools = [t for t in ("containerd", "runc", "busybox", "socat", "ip") if not shutil.which(t)]
    if os.geteuid():
        return "root"
    if ":memory:" not in Path("/proc/self/cgroup").read_text():
        return "cgroup v1"
    return ", ".join(tools)


class Lab:
    def __init__(self, *flags):
        # A short path, since Unix sockets live under it.
        self.folder = Path(tempfile.mkdtemp(prefix="k8s-"))
        (self.folder / "env").symlink_to(PROGRAMS)
        self.kubeconfig = self.folder / "kubeconfig"
        self.shipped = self.folder / "shipped.kubeconfig"  # With the manifests' service account.
        self.flags = flags
        self.port = free_ports(4)

    def up(self, *flags):
        command = [SCRIPT, "up", self.folder, "--port", str(self.port), *self.flags, *flags]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise OSError(done.stderr)
        if not self.shipped.exists():
            self.kubectl("apply", "-f", MANIFESTS / "access.yaml")
            self.write_kubeconfig(self.shipped, "offerkit", "offerkit")
        return self

    @property
    def gates(self):
        """The feature gates that it was started with, as their flag takes them."""
        return (self.folder / "run/gates").read_text().strip()

    def kubectl(self, *arguments):
        options = ("--kubeconfig", self.kubeconfig, "--cache-dir", self.folder / "cache")
        command = [PROGRAMS / "bin/kubectl", *options, *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def apply_manifests(self):
        """As the manual has it, from a copy, so that no token lands in the checkout."""
        copy = shutil.copytree(MANIFESTS, self.folder / "manifests", dirs_exist_ok=True)
        (copy / "token").write_text("a-token-for-tests\n")
        return self.kubectl("apply", "-k", copy, "--validate=strict", "--warnings-as-errors")

    def write_kubeconfig(self, path, namespace, account):
        token = self.kubectl("create", "token", account, "-n", namespace, "--duration=6h")
        config = yaml.safe_load(self.kubeconfig.read_text())
        config["users"][0]["user"]["token"] = token.strip()
        path.write_text(yaml.safe_dump(config))

    def allow_scheduler_name(self, name):
        """What the manual has an operator do for another name."""
        patch = f'[{{"op": "add", "path": "/rules/1/resourceNames/-", "value": "{name}"}}]'
        self.kubectl("patch", "role/offerkit-lease", "-nkube-system", "--type=json", "-p", patch)

    def down(self):
        subprocess.run([SCRIPT, "down", self.folder], check=True)

    def restart(self, name):
        subprocess.run([SCRIPT, "restart", self.folder, name], check=True)

    def remove(self):
        self.down()
        shutil.rmtree(self.folder)

    def scheduler(self):
        return subprocess.Popen([SCRIPT, "scheduler", self.folder], stderr=subprocess.DEVNULL)


def container(cpu=None, name="main", **fields):
    requests = ({"cpu": str(cpu)} if cpu else {}) | fields.pop("requests", {})
    resources = {"requests": requests, "limits": fields.pop("limits", {})}
    return {"name": name, "image": IMAGE, "resources": resources, **fields}


def pod(name, cpu=1, gpu=0, scheduler="offerkit", labels=None, annotations=None, **spec):
    main = container(cpu, limits={"nvidia.com/gpu": str(gpu)} if gpu else {})
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {
        "metadata": metadata,
        "spec": {"schedulerName": scheduler, "containers": [main], **spec},
    }


def node(name, cpu=4, gpu=0, pods=110, memory="64Gi", labels=None, **spec):
    capacity = {"cpu": str(cpu), "memory": memory, "pods": str(pods), "nvidia.com/gpu": str(gpu)}
    metadata = {"name": name, "labels": {"kubernetes.io/hostname": name} | (labels or {})}
    status = {"capacity": capacity, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"metadata": metadata, "spec": spec, "status": status}


def taint_keys(node):
    return [taint["key"] for taint in node["spec"].get("taints", ())]


class Kube:
    def __init__(self, lab):
        self.lab = lab
        name, value = (lab.folder / "run/admin.header").read_text().strip().split(": ")
        self._connect = partial(
            httpx.Client,
            base_url=f"https://127.0.0.1:{lab.port}",
            headers={name: value},
            verify=ssl.create_default_context(cafile=lab.folder / "run/tls.crt"),
            trust_env=False,
            timeout=120,
        )
        self._own = threading.local()

    @property
    def http(self):
        """One for each thread: under load, a shared pool closes connections that are in use."""
        if not hasattr(self._own, "http"):
            self._own.http = self._connect()
        return self._own.http

    def call(
        self, method, kind, name="", body=None, namespace="default", missing_ok=False, **query
    ):
        scope = "" if kind in CLUSTER_WIDE or not namespace else f"/namespaces/{namespace}"
        path = f"/{GROUPS.get(kind, 'api/v1')}{scope}/{kind}/{name}".rstrip("/")
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        response = self.http.request(method, path, json=body, params=query, headers=headers)
        if missing_ok and response.status_code == 404:
            return None
        assert response.is_success, response.text
        return response.json()

    def create(self, kind, *bodies, namespace="default"):
        with ThreadPoolExecutor(8 if len(bodies) > 20 else 1) as pool:
            made = list(pool.map(lambda body: self.call("POST", kind, "", body, namespace), bodies))
        if kind == "nodes":
            self._await_nodes(made)
        return made

    def _await_nodes(self, nodes):
        """Admission taints each new node, until the node controller has seen that it is ready."""
        for made in nodes:
            conditions = made["status"].get("conditions", ())
            ready = ("Ready", "True") in ((c["type"], c["status"]) for c in conditions)
            if ready and NOT_READY in taint_keys(made):
                name = made["metadata"]["name"]
                eventually(lambda name=name: NOT_READY not in taint_keys(self.get("nodes", name)))

    def get(self, kind, name, **options):
        return self.call("GET", kind, name, missing_ok=True, **options)

    def list(self, kind, **options):
        return self.call("GET", kind, **options)["items"]

    def patch(self, kind, name, body, **options):
        return self.call("PATCH", kind, name, body, **options)

    def delete(self, kind, name="", **options):
        return self.call("DELETE", kind, name, missing_ok=True, gracePeriodSeconds=0, **options)

    def set_phase(self, name, phase, **status):
        self.patch("pods", f"{name}/status", {"status": {"phase": phase, **status}})

    def placements(self, **options):
        pods = self.list("pods", **options)
        return {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in pods}

    def node_of(self, name):
        return self.get("pods", name)["spec"].get("nodeName")

    def condition(self, name):
        listed = self.get("pods", name)["status"].get("conditions", ())
        return next(
            (c for c in listed if c["type"] == "PodScheduled" and c["status"] == "False"), None
        )

    def events(self, reason):
        return self.list("events", fieldSelector=f"reason={reason}")

    def _purge(self, kind, **options):
        """Deletes all of a kind, whatever their finalizers."""
        self.delete(kind, **options)
        for item in self.list(kind, **options):
            free = {"metadata": {"finalizers": None}}
            self.patch(kind, item["metadata"]["name"], free, missing_ok=True, **options)

    def clear(self):
        def namespaces(kind):
            return {each["metadata"]["namespace"] for each in self.list(kind, namespace="")}

        for kind in WORKLOADS:
            for namespace in namespaces(kind):
                self.delete(kind, namespace=namespace, propagationPolicy="Background")
        # A controller may yet make a pod, and the Job controller has a finalizer to remove.
        eventually(lambda: not [self.delete("pods", namespace=each) for each in namespaces("pods")])
        for kind in ("persistentvolumeclaims", "persistentvolumes"):
            self._purge(kind)
        for kind in ("resourceclaimtemplates", "resourceclaims"):
            for namespace in namespaces(kind):
                self._purge(kind, namespace=namespace)
        for kind in (
            "events",
            "resourcequotas",
            "limitranges",
            "storageclasses",
            "csinodes",
            "poddisruptionbudgets",
            "deviceclasses",
            "resourceslices",
            "devicetaintrules",
        ):
            self.delete(kind)
        self.delete("leases", "offerkit", namespace="kube-system")
        self.delete("nodes", fieldSelector=f"metadata.name!={REAL_NODE}")
