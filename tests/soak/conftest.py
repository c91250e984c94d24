import re
import shutil
import time

import pytest

from tests.labs.common import INSTALLED
from tests.labs.kubernetes.fixtures import need_programs
from tests.labs.kubernetes.lab import Lab, missing_for_kubelet
from tests.soak.diary import Diary
from tests.soak.on_kubernetes import KubernetesCluster
from tests.soak.on_mesos import MesosCluster


@pytest.fixture
def diary(request):
    """Its folder outlasts the run. Of one that has passed, only the progress is kept."""
    name = re.sub(r"\W+", "-", request.node.name.removeprefix("test_")).strip("-")
    folder = INSTALLED / "soak" / f"{name}-{time.strftime('%m%d-%H%M%S')}"
    folder.mkdir(parents=True)
    yield (diary := Diary(folder))
    for path in folder.iterdir() if diary.passed else ():
        if path.name != "progress":
            shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.fixture
def database(diary, own_postgres):
    yield own_postgres
    shutil.copy(own_postgres.folder / "log", diary.folder / "postgres.log")


@pytest.fixture
def on_mesos(diary, mesos):
    cluster = MesosCluster(diary, mesos)
    yield cluster
    cluster.keep_logs()


@pytest.fixture
def on_kubernetes(diary):
    need_programs()
    lab = Lab("--json", *(() if missing_for_kubelet() else ("--kubelet",)))
    try:
        cluster = KubernetesCluster(diary, lab.up())
        yield cluster
        cluster.keep_logs()
    finally:
        lab.remove()
