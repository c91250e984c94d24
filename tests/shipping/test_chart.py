"""What the chart renders and refuses, and that the plain manifests are its output."""

import subprocess
from importlib.metadata import version

import pytest
import yaml

from offerkit.files.settings import read_settings
from tests.labs.kubernetes.lab import MANIFESTS
from tests.shipping.helm import CHART, DATABASE, HELM, TOKEN, helm, need_helm, objects, template
from tests.support.commands import CONFIG, ROOT


def pod_template(**values):
    return objects(template(**values))["Deployment", "offerkit"]["spec"]["template"]


@pytest.mark.parametrize("database", [{}, DATABASE], ids=["volume", "database"])
def test_helm_finds_no_fault(database):
    done = helm("lint", "--strict", database=database)
    assert done.returncode == 0, done.stdout


def test_the_plain_manifests_are_current(tmp_path):
    need_helm()
    subprocess.run([ROOT / "docker/render-manifests", HELM, tmp_path], check=True)
    for name in ("access.yaml", "server.yaml"):
        assert (MANIFESTS / name).read_text() == (tmp_path / name).read_text(), "make manifests"
    default = yaml.safe_load((CHART / "values.yaml").read_text())["settings"]
    assert yaml.safe_load((MANIFESTS / "settings.yaml").read_text()) == default
    assert pod_template()["spec"]["containers"][0]["image"] == f"offerkit:{version('offerkit')}"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicas": 2}, "more than one replica needs a database"),
        ({"replica": 2}, "'replica' not allowed"),
        ({"database": {"passwordSecret": {"nme": "x"}}}, "'nme' not allowed"),
        ({"token": {}}, "either token.secret.name or token.value"),
        ({"token": {"value": TOKEN, "secret": {"name": "x"}}}, "either token.secret.name or"),
        ({"token": {"value": "hunter2"}}, "at least 16"),
        ({"database": {"url": "postgresql://me:hunter2@db/x"}}, "may not hold a password"),
        ({"database": {"url": "postgresql://db/x?password=hunter2"}}, "may not hold a password"),
        ({"database": {"url": "host=db password=hunter2"}}, "is not a URL"),
        ({"database": DATABASE | {"urlSecret": {"name": "x"}}}, "not both"),
        ({"database": {"passwordSecret": {"name": "x"}}}, "needs database.url"),
        ({"monitoring": {"rules": "alerts.yaml"}}, "--set-file"),
        ({"tlsSecret": "x", "monitoring": {"podMonitor": True}}, "needs monitoring.tlsConfig"),
    ],
)
def test_bad_values_are_refused_without_showing_a_secret(values, message):
    done = helm("template", "offerkit", **values)
    assert done.returncode == 1
    assert message in done.stderr
    assert "hunter2" not in done.stderr


def test_the_settings_reach_the_server_as_they_were_given(tmp_path):
    given = yaml.safe_load((CONFIG / "settings.yaml").read_text())
    given["server"] = {"max_executors": 20_000_000, "cluster_id": "{{ no }}: 'template'"}
    rendered = objects(template(settings=given, tlsSecret="certificate"))
    (tmp_path / "s.yaml").write_text(rendered["ConfigMap", "offerkit"]["data"]["settings.yaml"])
    settings = read_settings(tmp_path / "s.yaml")
    assert settings.core == read_settings(CONFIG / "settings.yaml").core
    assert settings.server.max_executors == 20_000_000
    assert settings.server.cluster_id == "{{ no }}: 'template'"
    assert settings.server.tls_certificate == "/etc/tls/tls.crt"


def test_pods_are_replaced_only_for_what_a_server_cannot_reload():
    assert template() == template()
    before = pod_template()
    assert pod_template(settings={"queues": [{"name": "a"}], "server": {"users": []}}) == before
    assert pod_template(settings={"kubernetes": {"scheduler_name": "other"}}) != before
    assert pod_template(settings={"server": {"log_level": "debug"}}) != before
    assert pod_template(settings={"server": {"lease_seconds": 20}}) != before
    assert pod_template(token={"value": TOKEN.upper()}) != before


def test_an_ipv6_address_is_put_in_brackets():
    [main] = pod_template(ipv6=True, database=DATABASE, tlsSecret="c")["spec"]["containers"]
    assert {"--listen=[::]:9080", "--advertise=https://[$(POD_IP)]:9080"} <= set(main["args"])


def test_two_releases_share_no_object():
    long = "x" * 52
    releases = [("offerkit", "offerkit"), ("offerkit", "other"), ("a", "b-c"), ("a-b", "c")]
    releases += [(f"{long}1", "c"), (f"{long}2", "c")]
    names = [
        (kind, name, each["metadata"].get("namespace"))
        for release in releases
        for (kind, name), each in objects(template(*release, database=DATABASE)).items()
    ]
    assert len(set(names)) == len(names)


def test_pods_take_annotations_and_an_image_by_digest():
    pod = pod_template(podAnnotations={"a/b": "c: d"}, image={"tag": "1@sha256:ab"})
    assert pod["metadata"]["annotations"]["a/b"] == "c: d"
    assert pod["spec"]["containers"][0]["image"] == "offerkit:1@sha256:ab"


def test_the_operator_gets_every_pod_and_the_shipped_rules():
    rules = (CONFIG / "monitoring/alerts.yaml").read_text()
    monitoring = {"podMonitor": True, "rules": rules, "labels": {"release": "prometheus"}}
    rendered = objects(template(database=DATABASE, monitoring=monitoring))
    every_pod = rendered["Deployment", "offerkit"]["spec"]["selector"]
    assert rendered["PodMonitor", "offerkit"]["spec"]["selector"] == every_pod
    assert rendered["Service", "offerkit-metrics"]["spec"]["selector"] == every_pod["matchLabels"]
    assert rendered["PrometheusRule", "offerkit"]["spec"] == yaml.safe_load(rules)
    assert rendered["PrometheusRule", "offerkit"]["metadata"]["labels"] == monitoring["labels"]
