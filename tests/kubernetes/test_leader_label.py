import threading
from contextlib import contextmanager

import pytest

from offerkit.model.errors import InputError
from offerkit_kubernetes import leader_label
from offerkit_kubernetes.api import Api
from offerkit_kubernetes.leader_label import LeaderLabel
from offerkit_kubernetes.settings import KubernetesSettings
from tests.kubernetes.access import api_for, cluster_of
from tests.labs.kubernetes.lab import pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

LEADER = {"offerkit/leader": "true"}


@pytest.fixture(autouse=True)
def pods(kube, monkeypatch):
    """This server's, its last leader's, and the leader's of another installation."""
    monkeypatch.setenv("OFFERKIT_SERVER_POD", "default/own")
    for name, installation, more in (("own", "a", {}), ("old", "a", LEADER), ("far", "b", LEADER)):
        labels = {"app.kubernetes.io/name": installation} | more
        kube.create("pods", pod(name, scheduler="none", labels=labels))


def labelled(kube):
    return set(kube.placements(labelSelector="offerkit/leader"))


def shipped_api(kube):
    return Api(KubernetesSettings(kubeconfig=str(kube.lab.shipped)))


@contextmanager
def keeping(api):
    stopping = threading.Event()
    thread = threading.Thread(target=LeaderLabel(api).keep, args=(stopping,))
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def test_a_server_takes_the_label_from_its_own_installation_alone(kube, scheduler):
    scheduler(kube).start()
    eventually(lambda: labelled(kube) == {"own", "far"})


def test_a_late_write_of_the_last_leader_is_undone(kube, monkeypatch):
    monkeypatch.setattr(leader_label, "_LOOK_AGAIN", 0.05)
    with keeping(shipped_api(kube)):
        eventually(lambda: labelled(kube) == {"own", "far"})
        kube.patch("pods", "old", {"metadata": {"labels": LEADER}})
        kube.patch("pods", "own", {"metadata": {"labels": {"offerkit/leader": None}}})
        eventually(lambda: labelled(kube) == {"own", "far"})


def test_a_replica_set_ends_the_leader_last(kube, monkeypatch):
    labels = {"app.kubernetes.io/name": "a", "set": "many"}
    template = pod("", scheduler="none", labels=labels)
    spec = {"replicas": 12, "selector": {"matchLabels": labels}, "template": template}
    kube.create("replicasets", {"metadata": {"name": "many"}, "spec": spec})

    def members(count):
        names = list(kube.placements(labelSelector="set=many"))
        return len(names) == count and names

    own = eventually(lambda: members(12))[0]
    monkeypatch.setenv("OFFERKIT_SERVER_POD", f"default/{own}")
    with keeping(shipped_api(kube)):
        eventually(lambda: labelled(kube) == {own, "far"})
    kube.patch("replicasets", "many", {"spec": {"replicas": 1}})
    assert eventually(lambda: members(1)) == [own]


def test_nothing_is_written_once_the_lease_has_lapsed(kube, caplog):
    api, answers = shipped_api(kube), iter([True])
    api.may_write = lambda: next(answers, False)
    with keeping(api):
        eventually(lambda: "the lease has lapsed" in caplog.text)
    assert labelled(kube) == {"old", "far"}


def test_a_refusal_is_logged_and_tried_again(kube, account, tmp_path, caplog):
    rule = {"apiGroups": [""], "resources": ["pods"]}
    account.allow(rule | {"verbs": ["list"]})
    with keeping(api_for(tmp_path, cluster_of(kube), account.user)):
        eventually(lambda: 'cannot patch resource "pods"' in caplog.text)
        account.allow(rule | {"verbs": ["list", "patch"]})
        eventually(lambda: labelled(kube) == {"own", "far"})


def test_a_variable_that_names_no_pod_is_refused(kube, monkeypatch):
    monkeypatch.setenv("OFFERKIT_SERVER_POD", "default/$(POD_NAME)")
    with pytest.raises(InputError, match=r"OFFERKIT_SERVER_POD: .* NAMESPACE/NAME"):
        LeaderLabel(shipped_api(kube))
