"""Whom tasks run as. The lab has no Docker, so there only the translation is tested."""

import pytest
from msgspec.structs import replace

from offerkit import InputError
from offerkit.backend import Bounds
from offerkit.files.validation import validate
from offerkit.model.commands import Accept
from offerkit.model.errors import ForbiddenError
from offerkit.model.events import ExecutorChanged
from offerkit_mesos.settings import MesosSettings
from offerkit_mesos.tasks import make_task, prepare
from offerkit_mesos.translator import Translator
from tests.mesos.test_odd_agents import offer
from tests.support.probe import make_launch
from tests.support.world import app

DOCKER = {"cpu": 1, "image": "x:1", "mesos": {"containerizer": "docker"}}
TEAM = Bounds(admin=False, user="team")
SETTINGS = MesosSettings(user="ops", docker_users={"team": "1001:50", "ops": "1002:50"})


@pytest.mark.mesos
def test_a_restart_changes_the_user_though_the_master_keeps_the_frameworks(mesos, framework):
    lab = mesos(("a", "cpus:4", "a:b"))
    server = framework(lab, mesos={"user": "root"}).start()
    server.stop()
    server.write("settings.yaml", {"mesos": {"user": "nobody"}})
    server.start().submit("a", cpu=1, command="sleep 600")
    server.until("a", "running")
    assert lab.frameworks()[0]["framework_info"]["user"] == "root"
    assert [task.get("user") for task in lab.tasks()] == ["nobody"]


def launch(bounds, settings=SETTINGS, **fields):
    made = make_launch(app("a", **fields), "n")
    return replace(made, group=prepare(made.group, settings, bounds), user=bounds.user)


@pytest.mark.parametrize(("bounds", "ids"), [(TEAM, "1001:50"), (Bounds(), "1002:50")])
def test_docker_is_given_the_users_ids(bounds, ids):
    task = make_task(launch(bounds, **DOCKER), "agent", [], SETTINGS, "i")
    assert task["container"]["docker"]["parameters"] == [
        {"key": "user", "value": ids},
        {"key": "security-opt", "value": "no-new-privileges"},
    ]


def test_docker_is_refused_for_a_user_without_ids():
    with pytest.raises(InputError, match=r"as 'team' until the setting mesos\.docker_users"):
        launch(TEAM, MesosSettings(), **DOCKER)
    with pytest.raises(InputError, match="is not UID:GID"):
        validate(MesosSettings, {"docker_users": {"team": "team"}})


def test_a_stored_docker_task_whose_user_has_lost_its_ids_fails_alone():
    translator = Translator(MesosSettings(), "i")
    translator.on_event({"type": "OFFERS", "offers": {"offers": [offer("n", 4)]}})
    bad, good = launch(TEAM, **DOCKER), launch(TEAM, cpu=1, command="true")
    translator.on_command(Accept("n", ("n",), (bad, good)))
    [news] = [event for event in translator.take_events() if isinstance(event, ExecutorChanged)]
    assert (news.attempt, news.state) == (bad.attempt.id, "failed")
    [(_, body)] = translator.calls
    [task] = body["operations"][0]["launch"]["task_infos"]
    assert (task["task_id"]["value"], task["command"]["user"]) == (good.attempt.id, "team")


@pytest.mark.parametrize(
    ("name", "containerizer"),
    [("LD_PRELOAD", "mesos"), ("MESOS_USER", "mesos"), ("PATH", "docker")],
)
def test_only_an_admin_sets_what_a_root_executor_would_read(name, containerizer):
    fields = {"command": "true", "cpu": 1, "env": {name: "x"}}
    image = {"image": "x:1", "mesos": {"containerizer": containerizer}}
    with pytest.raises(ForbiddenError, match=name):
        launch(TEAM, **fields, **image)
    assert launch(Bounds(), **fields, **image).environment()[name] == "x"
    assert launch(TEAM, **fields).environment()[name] == "x"


def test_an_image_is_never_an_option_of_docker():
    with pytest.raises(InputError, match="cannot begin with '-'"):
        launch(TEAM, **DOCKER | {"image": "--rm"})
