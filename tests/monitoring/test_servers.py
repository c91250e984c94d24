"""A real server's metrics, beside the commands, the shipped rules and the dashboard's queries."""

import json
import re
from collections import Counter
from contextlib import closing
from string import Template

import pytest
import yaml

import offerkit
from tests.labs.prometheus import prometheus, promtool
from tests.support.commands import CONFIG, ROOT
from tests.support.installation import Installation
from tests.support.scrapes import samples
from tests.support.server import TOKEN, Server
from tests.support.waiting import eventually

ALERTS = CONFIG / "monitoring/alerts.yaml"
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((CONFIG / "monitoring/grafana.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
VARIABLES = [each["query"] for each in DASHBOARD["templating"]["list"] if each["type"] == "query"]

FAKE = ("--backend", "fake", "--cluster", CONFIG / "cluster.yaml")
VISION = {"name": "vision", "guaranteed": {"gpu": 4}, "max": {"gpu": 12}}
SETTINGS = {
    "queues": [{"name": "default"}, {"name": "lab", "weight": 3, "queues": [VISION]}],
    "preemption": {"delay": 0},
}


def make_busy(server):
    server.submit("borrower", count=16, cpu=1, gpu=1)
    server.until("borrower", *["running"] * 16)
    server.submit("owed", queue="lab.vision", cpu=1.5, memory="2Gi", gpu=2)
    server.until("owed", "running")
    eventually(lambda: server.metric("offerkit_pending_executors") == 2)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("metrics"), *FAKE, **SETTINGS)
    try:
        make_busy(server.start())
        yield server
    finally:
        server.crash()


def test_the_metrics_agree_with_the_commands(server):
    text = server.http.get("/metrics").text
    with offerkit.Client(server.url, TOKEN) as client:
        queues, events = client.queues()["queues"], client.events()["events"]
    for key in ("share", "fair_share"):
        assert samples(text, f"offerkit_queue_{key}_ratio") == {q["name"]: q[key] for q in queues}
    pending = {queue["name"]: queue["pending_executors"] for queue in queues}
    assert samples(text, "offerkit_queue_pending_executors") == pending
    for key in ("used", "guaranteed", "max"):
        assert samples(text, f"offerkit_queue_{key}") == {
            (queue["name"], name): queue[key][name] / per_unit
            for queue in queues
            for name, per_unit in (("cpu", 1000), ("gpu", 1000), ("memory", 1))
            if name in queue[key]
        }
    told = Counter(e["cause"] for e in events if e["cause"] for _ in range(e["executors"]))
    assert Counter(samples(text, "offerkit_preemptions_total")) == told == Counter(guarantee=2)


def test_a_wait_grows_while_the_core_takes_no_step(server):
    def look():
        text = server.http.get("/metrics").text
        waits = samples(text, "offerkit_queue_oldest_wait_seconds")
        return samples(text, "offerkit_cycle_seconds_count"), waits["default"]

    def grows():
        (steps, first), (later_steps, second) = look(), look()
        return steps == later_steps and second > first

    eventually(grows)


def test_promtool_accepts_the_metrics(server):
    promtool("check", "metrics", given=server.http.get("/metrics").text)


def test_the_rules_and_the_panels_name_only_metrics_that_exist(server):
    texts = "\n".join([*(rule["expr"] for rule in RULES), *QUERIES, *VARIABLES])
    served = set(re.findall(r"(?m)^offerkit_\w+", server.http.get("/metrics").text))
    assert set(re.findall(r"offerkit_\w+", texts)) - served == set()


def test_the_manual_lists_each_alert_with_its_delay_and_severity():
    page = (ROOT / "docs/monitoring.md").read_text()
    rows = re.findall(r"(?m)^\| `(Offerkit\w+)` \|.*\| ?(\w*) \| (\w+) \|$", page)
    assert set(rows) == {(r["alert"], r.get("for", ""), r["labels"]["severity"]) for r in RULES}


@pytest.mark.soak
@pytest.mark.postgres
def test_a_real_prometheus_answers_every_panel_and_sees_the_standby_go(postgres, servers, tmp_path):
    chosen = {"job": "offerkit", "namespace": "", "queue": ".*", "resource": "gpu"}

    def filled(text):
        return Template(text).substitute(chosen, __rate_interval="5m")

    def values(query):
        return [each["value"][1] for each in call("query", query=filled(query))["result"]]

    def alerts():
        return {each["labels"]["alertname"] for each in call("alerts")["alerts"]}

    with closing(Installation(servers, postgres)) as installation:
        leader, standby = installation.pair(*FAKE, lease=30, **SETTINGS)
        with prometheus(tmp_path, ALERTS, [leader.url, standby.url]) as call:
            eventually(lambda: values("up") == ["1", "1"])
            make_busy(leader)
            for query in QUERIES:
                eventually(lambda query=query: set(values(query)) - {"NaN"})
            assert [values(query) for query in QUERIES[:6]] == [[n] for n in "110000"]
            for query in VARIABLES:
                series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", filled(query)).groups()
                found = call("series", **{"match[]": series})
                assert any(re.fullmatch(chosen[label], each.get(label, "")) for each in found)
            eventually(lambda: alerts() == set())
            assert {r["health"] for g in call("rules")["groups"] for r in g["rules"]} == {"ok"}
            standby.crash()
            eventually(lambda: alerts() == {"OfferkitNoWarmStandby"})
            leader.crash()
            eventually(lambda: alerts() == {"OfferkitNoLeader"})
