"""Agents, offers and updates that are too large or cannot be read, and a list that is refused."""

import json

import pytest

from offerkit.model.events import ExecutorChanged
from offerkit.model.nodes import Offer
from offerkit.model.resources import MAX_AMOUNT
from offerkit_mesos.settings import MesosSettings
from offerkit_mesos.translator import Translator
from tests.support.commands import offerkit
from tests.support.waiting import eventually


@pytest.mark.mesos
def test_an_agents_amounts_are_clamped(mesos, framework):
    resources = "cpus:2;mem:1e14;disk:0;gpus:5000;ram:1;ports:[0-4000000000]"
    server = framework(mesos(("n", resources, "rack:r1"))).start()
    server.submit("a", cpu=1, gpu=1, pods=2, ports={"ui": 0}, command="sleep 600")
    assert server.until("a", "running")[0]["ports"] == {"ui": 1}
    assert server.get("/v1/nodes/n")["resources"] == {
        "cpu": 2000,
        "memory": MAX_AMOUNT,
        "gpu": 1024_000,
    }
    files = server.json("snapshot", server.folder / "snapshot")
    offerkit("simulate", *(f"--{flag}={path}" for flag, path in files.items()))


@pytest.mark.mesos
def test_a_refused_list_of_agents_is_logged_once_and_so_is_its_return(mesos, framework, tmp_path):
    (tmp_path / "known").write_text('{"credentials": [{"principal": "a", "secret": "b"}]}')
    agent = ("n", "cpus:2;mem:1024", "rack:r1")
    lab = mesos(agent, authenticate_http_readwrite="true", credentials=tmp_path / "known")
    server = framework(lab, mesos={"agents_every": "50ms"}).start()
    server.submit("a", cpu=1, command="sleep 1")
    server.until("a", "finished")

    plan = json.loads((lab.folder / "nodes.json").read_text())
    del plan["master"]["MESOS_AUTHENTICATE_HTTP_READWRITE"]
    (lab.folder / "nodes.json").write_text(json.dumps(plan))
    lab.run("stop", "master")
    lab.run("start", "master")
    eventually(lambda: "can read the list of agents again" in server.log)
    assert server.log.count("cannot read the list of agents") == 1
    assert "answered GET_AGENTS with 401" in server.log


def offer(name, value):
    return {
        "id": {"value": name},
        "allocation_info": {"role": "*"},
        "resources": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": value}}],
        "agent_id": {"value": name},
        "hostname": name,
        "url": {"address": {"ip": "127.0.0.1", "port": 5051}},
    }


def test_an_unreadable_offer_goes_back_and_the_rest_are_taken(caplog):
    translator = Translator(MesosSettings(), "i")
    for _ in range(2):
        offers = [offer("odd", "NaN"), offer("fine", 1e308)]
        translator.on_event({"type": "OFFERS", "offers": {"offers": offers}})
    taken = {e.id: e.resources for e in translator.take_events() if isinstance(e, Offer)}
    assert taken == {"fine": {"cpu": MAX_AMOUNT}}
    body = {"offer_ids": [{"value": "odd"}], "filters": {"refuse_seconds": 60}}
    assert translator.calls == [("DECLINE", body)] * 2
    assert [message.split(":")[0] for message in caplog.messages] == [
        "cannot read the offers of 'odd'"
    ]


def test_an_unreadable_agent_or_update_leaves_the_others(caplog):
    def agent(name, **fields):
        info = {"id": {"value": name}, "hostname": name, **fields}
        return {"agent_info": info, "pid": "slave(1)@127.0.0.1:1", "active": True}

    translator = Translator(MesosSettings(), "i")
    odd = agent("odd", attributes=[{"name": "a", "type": "NEW"}])
    translator.agents.see_list({"agents": [odd, agent("fine")]}, ())
    for status in ({}, {"task_id": {"value": "t"}, "state": "TASK_RUNNING"}):
        translator.on_event({"type": "UPDATE", "update": {"status": status}})
    assert list(translator.agents.by_name) == ["fine"]
    assert [e.attempt for e in translator.take_events() if isinstance(e, ExecutorChanged)] == ["t"]
    assert len(caplog.messages) == 2
