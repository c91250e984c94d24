"""A node's total is what can be offered, whatever the master's list says."""

import json

import pytest

pytestmark = pytest.mark.mesos


def cpus(server):
    return {node["name"]: node["resources"]["cpu"] for node in server.get("/v1/nodes")["nodes"]}


def test_offers_show_the_reservations_that_the_list_hides(mesos, framework):
    acls = {"view_roles": [{"principals": {"type": "ANY"}, "roles": {"type": "NONE"}}]}
    lab = mesos(("a", "cpus:1;cpus(prod):7", "a:b"), acls=json.dumps(acls))
    [agent] = lab.call("GET_AGENTS")["agents"]
    assert [e["scalar"]["value"] for e in agent["total_resources"] if e["name"] == "cpus"] == [1]
    server = framework(lab, mesos={"roles": ["prod"], "agents_every": "50ms"}).start()
    server.submit("a", cpu=4, command="sleep 0.3")
    server.until("a", "finished")
    assert cpus(server) == {"a": 8000}


def test_a_refined_reservation_is_used(mesos, framework):
    lab = mesos(("a", "cpus:1;cpus(eng):4", "a:b"))
    stack = [{"type": "STATIC", "role": "eng"}, {"type": "DYNAMIC", "role": "eng/ml"}]
    refined = {"name": "cpus", "type": "SCALAR", "scalar": {"value": 3}, "reservations": stack}
    [agent] = lab.call("GET_AGENTS")["agents"]
    lab.call("RESERVE_RESOURCES", agent_id=agent["agent_info"]["id"], resources=[refined])
    server = framework(lab, mesos={"roles": ["eng/ml"]}).start()
    server.submit("a", cpu=5, command="sleep 600")
    server.until("a", "running")
    [task] = lab.tasks()
    used = [entry for entry in task["resources"] if entry.get("reservations") == stack]
    assert [entry["scalar"]["value"] for entry in used] == [3]


def test_another_regions_agent_is_no_node(mesos, framework):
    def domain(region):
        return json.dumps({"fault_domain": {"region": {"name": region}, "zone": {"name": "z"}}})

    agents = [(name, "cpus:2", "a:b") for name in ("near", "far", "plain")]
    flags = {"near": {"domain": domain("here")}, "far": {"domain": domain("there")}}
    lab = mesos(*agents, agent_flags=flags, domain=domain("here"))
    assert len(lab.call("GET_AGENTS")["agents"]) == 3
    assert cpus(framework(lab).start()) == {"near": 2000, "plain": 2000}
