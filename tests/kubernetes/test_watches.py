"""Watches of the real API server while nothing happens, and while permissions come and go."""

import threading
from types import SimpleNamespace

import pytest

from offerkit_kubernetes import watch
from offerkit_kubernetes.kinds import kinds
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.view import View
from tests.kubernetes.access import admin_token, api_for, cluster_of, rule, write_kubeconfig
from tests.kubernetes.support import bound
from tests.labs.kubernetes.lab import node, pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubernetes

CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
BUILT_IN = "system-node-critical"


@pytest.fixture
def follow(kube, tmp_path):
    stopping, threads = threading.Event(), []

    def start(user):
        seen = SimpleNamespace(lists=[], states=[], watches=0)
        api = api_for(tmp_path, cluster_of(kube), user)
        stream = api.stream

        def counted(*arguments, **query):
            seen.watches += 1
            return stream(*arguments, **query)

        def apply(digests, complete):
            if complete:
                seen.lists.append(digests)

        api.stream = counted
        kind = watch.Kind(CLASSES, bool, apply, None, optional=True)
        threads.append(
            threading.Thread(target=watch.Watch(api, kind, stopping, seen.states.append).run)
        )
        threads[-1].start()
        return seen

    yield start
    stopping.set()
    for thread in threads:
        thread.join()


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(watch, "_WATCH_SECONDS", 1)
    monkeypatch.setattr("offerkit_kubernetes.absence._LONGEST_PAUSE", 0.1)


def test_an_idle_kind_stays_fresh(kube, follow, monkeypatch):
    """Both limits are cut alike, to where the server has no bookmark to send in between."""
    monkeypatch.setattr(watch, "_WATCH_SECONDS", watch._WATCH_SECONDS // 20)
    monkeypatch.setattr(watch, "_SILENCE", watch._SILENCE / 20)
    seen = follow({"token": admin_token(kube)})
    eventually(lambda: seen.watches > 1)
    assert seen.states == [None]


def test_a_forbidden_kind_is_absent_until_it_is_granted(account, follow, quickly, caplog):
    account.allow(rule("namespaces"), rule("priorityclasses", verbs=["list"]))
    seen = follow(account.user)
    eventually(lambda: seen.watches > 6)
    assert seen.lists[-1] == {}
    [warning] = caplog.messages
    assert CLASSES in warning
    assert "cannot watch" in warning

    account.allow(rule("namespaces", "priorityclasses"))
    eventually(lambda: BUILT_IN in seen.lists[-1])
    account.allow(rule("namespaces"))
    eventually(lambda: not seen.lists[-1])
    assert not any(seen.states[seen.states.index(None) :])


def test_a_server_that_forbids_everything_wipes_nothing(account, follow, quickly):
    """So does an API server that has yet to read its roles."""
    account.allow(rule("namespaces", "priorityclasses"))
    seen = follow(account.user)
    eventually(lambda: seen.lists)
    account.allow()
    eventually(lambda: seen.states[-1] and "forbidden" in seen.states[-1])
    account.allow(rule("namespaces", "priorityclasses"))
    eventually(lambda: seen.states[-1] is None)
    assert all(BUILT_IN in listed for listed in seen.lists)


def test_pods_are_bound_with_a_role_that_has_no_optional_kind(kube, account, scheduler, tmp_path):
    every = kinds(View(KubernetesSettings()), KubernetesSettings())
    needed = [kind.path.rpartition("/")[2] for kind in every if not kind.optional]
    account.allow(rule(*needed, "pods/binding", "leases", verbs=["*"]))
    kube.create("nodes", node("n"))
    kube.create("pods", pod("p"))
    server = scheduler(kube, write_kubeconfig(tmp_path, cluster_of(kube), account.user)).start()
    assert bound(kube, "p") == "n"
    warnings = [server.log.count(f"going on without {k.path} ") for k in every if k.optional]
    assert set(warnings) == {1}
