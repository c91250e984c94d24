"""What the lab cannot run: container images, and a master that hides its agents."""

import subprocess
import sys

import pytest

from offerkit import InputError
from offerkit.backend import Bounds
from offerkit.model.events import NodeChanged
from offerkit_mesos.masters import Masters
from offerkit_mesos.settings import MesosSettings
from offerkit_mesos.tasks import make_task, prepare
from offerkit_mesos.translator import Translator
from tests.support.probe import make_launch
from tests.support.world import app

DATA = {
    "cpu": 1,
    "image": "x:1",
    "command": ["run", "-v"],
    "shm": "1Gi",
    "mounts": [{"host": "/a", "path": "/b", "read_only": True}],
}
VOLUME = {"host_path": "/a", "container_path": "/b", "mode": "RO"}


def task(**fields):
    return make_task(make_launch(app("a", **fields), "n"), "agent", [], MesosSettings(), "i")


def test_an_image_for_the_mesos_containerizer():
    made = task(**DATA, mesos={"container": {"hostname": "h", "volumes": [{"mode": "RW"}]}})
    assert made["container"] == {
        "type": "MESOS",
        "hostname": "h",
        "mesos": {"image": {"type": "DOCKER", "docker": {"name": "x:1"}}},
        "linux_info": {"ipc_mode": "PRIVATE", "shm_size": 1024},
        "volumes": [VOLUME, {"mode": "RW"}],
    }
    assert (made["command"]["value"], made["command"]["arguments"]) == ("run", ("run", "-v"))


def test_an_image_for_docker():
    made = task(**DATA, mesos={"containerizer": "docker"})
    docker = {"image": "x:1", "parameters": [{"key": "shm-size", "value": "1024m"}]}
    assert made["container"] == {"type": "DOCKER", "docker": docker, "volumes": [VOLUME]}
    assert (made["command"]["value"], made["command"]["arguments"]) == ("run", ("-v",))


def test_a_working_dir_with_an_image(tmp_path):
    docker = {"cpu": 1, "image": "x:1", "mesos": {"containerizer": "docker"}}
    made = task(**docker, working_dir="/a b")
    assert made["container"]["docker"]["parameters"] == [{"key": "workdir", "value": "/a b"}]
    assert "value" not in made["command"]
    with pytest.raises(InputError, match="needs a command"):
        prepare(app("a", cpu=1, image="x:1", working_dir="/a").groups[0], MesosSettings(), Bounds())
    command = task(**docker, working_dir=str(tmp_path), command="pwd")["command"]
    # As Docker joins an entry point and its arguments.
    printed = subprocess.check_output([command["value"], *command["arguments"]], text=True)
    assert (command["shell"], printed) == (False, f"{tmp_path}\n")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"gpu": 1, "mesos": {"containerizer": "docker"}}, "only the Mesos containerizer"),
        ({"mesos": {"contaner": {}}}, "did you mean 'container'"),
        ({"mesos": {"container": {"volumes": "x"}}}, "not laid out"),
    ],
)
def test_what_mesos_cannot_run_is_refused(fields, message):
    with pytest.raises(InputError, match=message):
        prepare(app("a", **DATA, **fields).groups[0], MesosSettings(), Bounds())


def test_without_the_agent_list_a_total_is_the_most_seen():
    translator = Translator(MesosSettings(), "i")

    def offer(name, cpus):
        resources = [{"name": "cpus", "type": "SCALAR", "scalar": {"value": cpus}}]
        agent = {
            "agent_id": {"value": "S1"},
            "hostname": "a",
            "url": {"address": {"ip": "10.0.0.1", "port": 5051}},
        }
        raw = {
            "id": {"value": name},
            "allocation_info": {"role": "*"},
            "resources": resources,
            **agent,
        }
        translator.on_event({"type": "OFFERS", "offers": {"offers": [raw]}})
        return [
            e.node.resources["cpu"] for e in translator.take_events() if isinstance(e, NodeChanged)
        ]

    assert (offer("o1", 2), offer("o2", 1.5)) == ([2000], [3500])
    translator.void_offers()
    assert offer("o3", 1) == []


@pytest.mark.parametrize("text", ["https://m:5050", "m:99999", "zk://a:2181", "user:hunter2@m:1"])
def test_a_bad_master_is_refused_without_its_password(text):
    with pytest.raises(InputError, match="is not HOST:PORT") as error:
        Masters(text)
    assert "hunter2" not in str(error.value)


def test_without_the_extra_the_install_command_is_printed():
    code = "import sys; sys.modules['pymesos'] = None; from offerkit.cli.main import main; main()"
    command = [sys.executable, "-c", code, "serve", "--backend", "mesos", "--master", "127.0.0.1:1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert 'pip install ./backends/http-parser ".[mesos]"' in done.stderr
