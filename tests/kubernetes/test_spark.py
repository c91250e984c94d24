"""The real spark-submit against the lab. Its pods are bound, and never run."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from tests.labs.common import INSTALLED
from tests.labs.kubernetes.lab import node
from tests.support.commands import CONFIG
from tests.support.waiting import eventually

pytestmark = pytest.mark.spark

SPARK = INSTALLED / "spark" / "bin"
EXAMPLE = ("--properties-file", CONFIG / "spark.conf")
GPU_JOB = {"spark.ui.enabled": "false"}
CLIENT = {"spark.driver.host": "127.0.0.1", "spark.scheduler.minRegisteredResourcesRatio": 0}


@contextmanager
def spark_submit(kube, tmp_path, conf, *arguments):
    master = f"k8s://https://127.0.0.1:{kube.lab.port}"
    flags = [word for item in conf.items() for word in ("--conf", "{}={}".format(*item))]
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    env |= {"KUBECONFIG": str(kube.lab.kubeconfig), "SPARK_LOCAL_IP": "127.0.0.1"}
    env["PATH"] = f"{SPARK}:{env['PATH']}"
    command = [SPARK / "spark-submit", "--master", master, *EXAMPLE, *flags, *arguments]
    with (tmp_path / "spark.log").open("w") as log:
        process = subprocess.Popen(
            command, env=env, cwd=tmp_path, stdin=subprocess.PIPE, stdout=log, stderr=log
        )
    try:
        yield process
    finally:
        process.terminate()
        process.wait()
        print((tmp_path / "spark.log").read_text()[-3000:])


@pytest.fixture
def application(kube, server):
    """Waits for the one application to have executors in these states."""
    kube.create(
        "nodes", node("cpu", cpu=8), node("gpu-a", cpu=8, gpu=2), node("gpu-b", cpu=8, gpu=2)
    )

    def wait(*states):
        [run] = eventually(lambda: server.get("/v1/applications")["applications"], 120)
        assert run["name"].startswith("spark-")
        return server.until(run["name"], *states, timeout=120)

    return wait


def test_executors_of_client_mode_are_bound_to_gpu_nodes_as_one_application(
    kube, application, tmp_path
):
    (tmp_path / "job.py").write_text(
        "import pyspark, time\npyspark.SparkContext()\ntime.sleep(300)\n"
    )
    with spark_submit(kube, tmp_path, GPU_JOB | CLIENT, "job.py"):
        executors = application("starting", "starting", "starting")
        assert [(e["group"], len(e["gpus"])) for e in executors] == [("executor", 1)] * 3
        eventually(
            lambda: sorted(map(str, kube.placements().values())) == ["gpu-a", "gpu-a", "gpu-b"]
        )


def test_the_driver_of_cluster_mode_is_bound(kube, application, tmp_path):
    with spark_submit(kube, tmp_path, GPU_JOB, "--deploy-mode", "cluster", "local:///job.py"):
        [driver] = application("starting")
        # The room held for its two declared executors leaves gpu-a with the least.
        assert (driver["group"], driver["node"]) == ("driver", "gpu-a")
        eventually(lambda: list(kube.placements().values()) == ["gpu-a"])


def test_executors_that_spark_adds_and_removes_are_followed(kube, application, tmp_path):
    (tmp_path / "job.py").write_text(
        "import pathlib, pyspark, time\n"
        "context = pyspark.SparkContext()._jsc.sc()\n"
        "none = pyspark.SparkContext._jvm.PythonUtils.toScalaMap({})\n"
        "while True:\n"
        "    context.requestTotalExecutors(int(pathlib.Path('wanted').read_text() or 1), 0, none)\n"
        "    time.sleep(0.5)\n"
    )
    (tmp_path / "wanted").write_text("1")
    conf = {"spark.executor.instances": 1, "spark.dynamicAllocation.executorIdleTimeout": "1s"}
    with spark_submit(kube, tmp_path, GPU_JOB | CLIENT | conf, "job.py"):
        application("starting")
        (tmp_path / "wanted").write_text("5")
        application(*["starting"] * 4, "pending")
        (tmp_path / "wanted").write_text("4")

        def deleted():
            pods = kube.list("pods")
            return len(pods) < 5 or [p for p in pods if "deletionTimestamp" in p["metadata"]]

        eventually(deleted, 120)
        for pod in kube.list("pods"):
            if "deletionTimestamp" in pod["metadata"]:  # No kubelet is there to finish it.
                kube.delete("pods", pod["metadata"]["name"])
        eventually(lambda: [bool(at) for at in kube.placements().values()] == [True] * 4, 60)
