"""The image, built without a Docker engine, and run as the manifests' pod on the lab's kubelet."""

import json
import shutil
import subprocess

import pytest

from tests.kubernetes.support import bound
from tests.labs.common import INSTALLED
from tests.labs.kubernetes.fixtures import need_programs
from tests.labs.kubernetes.lab import REAL_NODE, Kube, Lab, missing_for_kubelet, node, pod
from tests.support.commands import ROOT

pytestmark = [pytest.mark.image, pytest.mark.timeout(1500)]

IMAGE = "localhost/offerkit:test"
TRUST = "/etc/ssl/certs/ca-certificates.crt"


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


@pytest.fixture
def kube(tmp_path):
    need_programs()
    missing = [tool for tool in ("buildah", "debootstrap") if not shutil.which(tool)]
    if lacks := missing_for_kubelet() or ", ".join(missing):
        pytest.skip(f"this needs {lacks}")
    lab = Lab("--kubelet")
    try:
        (lab.folder / "images").mkdir()
        build(lab.folder / "images/offerkit.tar", tmp_path)
        yield Kube(lab.up())
    finally:
        lab.remove()


def pod_of_the_deployment(lab):
    """The lab has no Deployment controller, pod network or storage, so those parts are swapped."""
    deployment = json.loads(lab.kubectl("get", "deployment/offerkit", "-nofferkit", "-ojson"))
    spec = deployment["spec"]["template"]["spec"] | {"hostNetwork": True, "nodeName": REAL_NODE}
    spec["volumes"][0] = {"name": "state", "emptyDir": {}}
    [main] = spec["containers"]
    main |= {"image": IMAGE, "imagePullPolicy": "Never"}
    main["args"].append("--listen=127.0.0.1:9080")
    for name, value in (("HOST", "127.0.0.1"), ("PORT", str(lab.port))):
        main["env"].append({"name": f"KUBERNETES_SERVICE_{name}", "value": value})
    return {"metadata": {"name": "offerkit"}, "spec": spec}


def test_the_image_runs_as_the_manifests_pod_and_schedules(kube):
    lab = kube.lab
    lab.apply_manifests()
    lab.kubectl("label", "namespace", "offerkit", "pod-security.kubernetes.io/enforce-")
    kube.create("nodes", node("gpus", cpu=64, gpu=8, memory="512Gi"))
    kube.create("pods", pod_of_the_deployment(lab), namespace="offerkit")
    lab.kubectl("wait", "pod/offerkit", "-nofferkit", "--for=condition=Ready", "--timeout=120s")

    def inside(*command):
        return lab.kubectl("exec", "offerkit", "-nofferkit", "--", *command)

    kube.create("pods", pod("theirs", gpu=1))
    assert bound(kube, "theirs") == "gpus"
    assert inside("id", "-u") == "10001\n"
    assert "pretrain submitted" in inside("offerkit", "submit", "/usr/share/offerkit/workload.yaml")
    assert "never, because" in inside("offerkit", "explain", "needs-h100")
    assert inside("python", "-c", "import offerkit_mesos.backend, offerkit_fake") == ""
    assert inside("python", "-c", "from cel_expr_python import cel") == ""
