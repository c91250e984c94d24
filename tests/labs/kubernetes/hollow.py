"""Kubelets without containers, for the lab's nodes that are only API objects."""

import threading
from contextlib import contextmanager
from datetime import UTC, datetime

from tests.labs.kubernetes.lab import REAL_NODE

LEASES = "kube-node-lease"


@contextmanager
def hollow_kubelets(kube, heartbeats=False):
    """Bound pods become ready, and deleted ones go. It yields the set of nodes that are dead."""
    stop, dead = threading.Event(), set()

    def run():
        while not stop.wait(0.1):
            for pod in kube.list("pods", namespace=""):
                if pod["spec"].get("nodeName") not in (None, REAL_NODE, *dead):
                    _sync(kube, pod)
            for node in kube.list("nodes") if heartbeats else ():
                if node["metadata"]["name"] not in dead:
                    _beat(kube, node["metadata"]["name"])

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield dead
    finally:
        stop.set()
        thread.join()


def _sync(kube, pod):
    metadata, phase = pod["metadata"], pod["status"]["phase"]
    path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
    leaving = "deletionTimestamp" in metadata
    if phase == "Pending" or (leaving and phase == "Running"):
        conditions = [{"type": "Ready", "status": str(not leaving)}]
        status = {"phase": "Failed" if leaving else "Running", "conditions": conditions}
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
        headers = {"Content-Type": "application/strategic-merge-patch+json"}
        kube.http.patch(f"{path}/status", json=patch, headers=headers)
    elif leaving:
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
        kube.http.request("DELETE", path, json=options)


def _beat(kube, name):
    spec = {"renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
    if not kube.patch("leases", name, {"spec": spec}, namespace=LEASES, missing_ok=True):
        kube.create("leases", {"metadata": {"name": name}, "spec": spec}, namespace=LEASES)
