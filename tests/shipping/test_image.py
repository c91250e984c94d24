"""The image, built without a Docker engine, and run under the chart on the lab's kubelet."""

import json
import shutil
import subprocess

import pytest

from tests.kubernetes.support import bound
from tests.labs.common import INSTALLED
from tests.labs.kubernetes.fixtures import need_programs
from tests.labs.kubernetes.lab import IMAGE as BUSYBOX
from tests.labs.kubernetes.lab import REAL_NODE, Kube, Lab, missing_for_kubelet, node, pod
from tests.labs.postgres.lab import PASSWORD
from tests.shipping.helm import apply, template
from tests.shipping.loopback import servers_on_loopback
from tests.support.commands import ROOT
from tests.support.waiting import eventually

pytestmark = [pytest.mark.image, pytest.mark.timeout(1500)]

IMAGE = "localhost/offerkit:test"
TRUST = "/etc/ssl/certs/ca-certificates.crt"
ON_THE_REAL_NODE = {"kubernetes.io/hostname": REAL_NODE}
SCRAPE = """import os, urllib.request
print(urllib.request.urlopen(os.environ["OFFERKIT_SERVER"] + "/metrics").read().decode())"""
RUN = ("offerkit", "run", f"--image={BUSYBOX}", "--cpu=100m", "--memory=32Mi")


def build(archive, scratch):
    def buildah(*arguments):
        storage = ("--root", scratch / "store", "--runroot", scratch / "run")
        return subprocess.check_output(["buildah", *storage, *arguments], text=True).strip()

    base = INSTALLED / "debian"
    if not (base / "usr/bin/python3").exists():
        packages = "--include=python3,python3-venv,ca-certificates"
        subprocess.run(["debootstrap", "--variant=minbase", packages, "bookworm", base], check=True)
    container = buildah("from", "scratch")
    buildah("add", container, base, "/")
    buildah("config", "--env", "PATH=/usr/sbin:/usr/bin:/bin", container)
    buildah("commit", "--rm", container, "localhost/base")
    options = ("--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/base")
    buildah("bud", *options, f"-v{TRUST}:{TRUST}:ro", "-fdocker/Dockerfile", f"-t{IMAGE}", ROOT)
    buildah("push", IMAGE, f"docker-archive:{archive}:{IMAGE}")
    print(buildah("images"))


@pytest.fixture(scope="module")
def cluster(postgres, tmp_path_factory):
    need_programs()
    missing = [tool for tool in ("buildah", "debootstrap") if not shutil.which(tool)]
    if lacks := missing_for_kubelet() or ", ".join(missing):
        pytest.skip(f"this needs {lacks}")
    lab = Lab("--kubelet", "--scheduler")
    try:
        (lab.folder / "images").mkdir()
        build(lab.folder / "images/offerkit.tar", tmp_path_factory.mktemp("image"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("K8S_LAB_FORWARD", str(postgres.port))
            cluster = Kube(lab.up())
        with servers_on_loopback(cluster):
            yield cluster
    finally:
        lab.remove()


class Release:
    def __init__(self, cluster, name, namespace):
        self.cluster, self.name, self.namespace = cluster, name, namespace
        cluster.create("namespaces", {"metadata": {"name": namespace}})

    def kubectl(self, *arguments):
        return self.cluster.lab.kubectl(f"--namespace={self.namespace}", *arguments)

    def apply(self, **values):
        repository, _, tag = IMAGE.partition(":")
        values |= {"image": {"repository": repository, "tag": tag}}
        values |= {"nodeSelector": ON_THE_REAL_NODE, "resources": {"requests": {"cpu": "100m"}}}
        apply(self.cluster.lab, template(self.name, self.namespace, **values))
        self.await_rollout()

    def await_rollout(self):
        self.kubectl("rollout", "status", f"deployment/{self.name}", "--timeout=300s")

    def selected(self, suffix=""):
        """The names of the pods that a Service selects."""
        service = self.cluster.get("services", self.name + suffix, namespace=self.namespace)
        selector = ",".join(map("=".join, service["spec"]["selector"].items()))
        return set(self.cluster.placements(namespace=self.namespace, labelSelector=selector))

    def inside(self, *command, pod=None):
        return self.kubectl("exec", pod or f"service/{self.name}", "--", *command)

    def status(self, application):
        return json.loads(self.inside("offerkit", "status", application, "--json"))

    def metrics(self, pod):
        return self.inside("python", "-c", SCRAPE, pod=pod).splitlines()

    def labelled_since(self, version):
        """The pods that have gained the leader's label, in order."""
        query = {"watch": 1, "resourceVersion": version, "timeoutSeconds": 2}
        path = f"/api/v1/namespaces/{self.namespace}/pods"
        lines = self.cluster.http.get(
            path, params=query | {"labelSelector": "offerkit/leader"}
        ).text
        events = map(json.loads, lines.splitlines())
        return [each["object"]["metadata"]["name"] for each in events if each["type"] == "ADDED"]

    def restarts(self):
        pods = self.cluster.list("pods", namespace=self.namespace)
        return sum(each["status"]["containerStatuses"][0]["restartCount"] for each in pods)


def local_volume(folder):
    """The lab has no provisioner."""
    folder.mkdir()
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [REAL_NODE]}
    spec = {
        "capacity": {"storage": "5Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": str(folder)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    }
    return {"metadata": {"name": "state"}, "spec": spec}


def test_one_replica_schedules_reloads_and_keeps_its_state(cluster):
    release = Release(cluster, "offerkit", "single")
    cluster.create("persistentvolumes", local_volume(cluster.lab.folder / "state"))
    release.apply()
    assert release.inside("id", "-u") == "10001\n"
    imports = "import offerkit_mesos.backend, offerkit_fake, psycopg, cel_expr_python.cel"
    assert release.inside("python", "-c", imports) == ""
    assert "hello" in release.inside(*RUN, "--", "echo", "hello")

    cluster.create("nodes", node("gpus", cpu=64, gpu=8, memory="512Gi"))
    cluster.create("pods", pod("theirs", gpu=1))
    assert bound(cluster, "theirs") == "gpus"
    submitted = release.inside("offerkit", "submit", "/usr/share/offerkit/workload.yaml")
    assert "pretrain submitted" in submitted
    assert "never, because" in release.inside("offerkit", "explain", "needs-h100")

    [first] = release.selected()
    release.apply(settings={"queues": [{"name": "default"}, {"name": "added"}]})
    eventually(lambda: "added" in release.inside("offerkit", "queues"), 180)
    assert (release.selected(), release.restarts()) == ({first}, 0)

    run = release.status("needs-h100")["id"]
    release.kubectl("delete", "pod", first)
    release.await_rollout()
    assert release.status("needs-h100")["id"] == run
    release.kubectl("delete", f"deployment/{release.name}", "--cascade=foreground")
    cluster.clear()


def test_two_replicas_hand_over_the_lead_and_the_service(cluster, postgres):
    release, user = Release(cluster, "offerkit-two", "pair"), postgres.new_database()
    keys = cluster.lab.folder / "run"
    release.kubectl(
        "create", "secret", "tls", "tls", f"--cert={keys}/tls.crt", f"--key={keys}/tls.key"
    )
    for secret, entry in (("db", f"password={PASSWORD}"), ("users", "team=the-team's-token")):
        release.kubectl("create", "secret", "generic", secret, f"--from-literal={entry}")
    team = {"name": "team", "token_file": "/etc/secrets/users/team", "queues": ["default"]}
    values = {
        "database": {
            "url": f"postgresql://{user}@127.0.0.1:{postgres.port}/{user}",
            "passwordSecret": {"name": "db"},
        },
        "tlsSecret": "tls",
        "secrets": ["users"],
        "settings": {
            "kubernetes": {"scheduler_name": "second", "lease_namespace": "pair"},
            "server": {"users": [team]},
        },
    }

    def leader(besides=None):
        """The one pod that the Service selects, which must be the one that says that it leads."""
        [name] = eventually(lambda: len(now := release.selected()) == 1 and now - {besides}, 60)
        every = release.selected("-metrics")
        assert len(every) == 2
        eventually(lambda: "offerkit_leader 1.0" in release.metrics(name))
        assert "offerkit_leader 0.0" in release.metrics(*every - {name})
        return name

    def running():
        return cluster.list(
            "pods", labelSelector="offerkit/run", fieldSelector="status.phase=Running"
        )

    def long_job():
        [only] = running()
        return only["metadata"]["uid"], release.status("long")["state"]

    release.apply(**values)
    first = leader()
    [standby] = release.selected("-metrics") - {first}
    release.inside(
        "env",
        "OFFERKIT_TOKEN=the-team's-token",
        *RUN,
        "--name=long",
        "--detach",
        "--",
        "sleep",
        "3000",
    )
    eventually(running, 60)  # An application is `running` before its container is.
    before = long_job()
    assert before[1] == "running"

    release.kubectl("delete", "pod", first)
    release.await_rollout()
    assert leader(besides=first) == standby
    assert long_job() == before

    old = release.selected("-metrics")
    values["settings"]["server"]["log_format"] = "json"
    since = cluster.call("GET", "pods", namespace="pair")["metadata"]["resourceVersion"]
    release.apply(**values)
    eventually(lambda: old.isdisjoint(release.selected("-metrics")), 60)
    last = leader()
    assert release.labelled_since(since) == [last]
    assert long_job() == before
    assert "after" in release.inside(*RUN, "--", "echo", "after")
    assert release.restarts() == 0
