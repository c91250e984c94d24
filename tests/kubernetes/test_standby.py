"""A backend that stands by, takes over and stops, driven by hand against the real API server."""

import gc
import threading
import time
import weakref
from collections import deque
from contextlib import suppress

import psutil
import pytest

from offerkit.backend import Bounds
from offerkit.model.commands import Accept, Reconcile
from offerkit.model.events import (
    Connected,
    Disconnected,
    ExecutorChanged,
    WorkloadSeen,
)
from offerkit.model.nodes import Offer
from offerkit.model.runs import ExecutorState
from offerkit_kubernetes.api import Api
from offerkit_kubernetes.backend import KubernetesBackend
from offerkit_kubernetes.fence import Fence
from offerkit_kubernetes.lease import Lease
from offerkit_kubernetes.settings import KubernetesSettings
from tests.kubernetes.access import cluster_of, rule, write_kubeconfig
from tests.kubernetes.devices import allocate, claim, claiming, publish_gpus, result
from tests.labs.kubernetes.lab import node, pod
from tests.support.probe import MemoryStore, Probe, make_launch
from tests.support.waiting import eventually
from tests.support.world import app

pytestmark = pytest.mark.kubernetes


class Standby:
    def __init__(self, kubeconfig):
        self.left = 0
        self.backend = KubernetesBackend(KubernetesSettings(kubeconfig=str(kubeconfig)))
        self.backend.stand_by(lambda: self.left)

    def warm(self):
        eventually(lambda: self.backend.why_cold() is None)
        return self

    def lead(self, store=None):
        self.left = 60
        return Probe(self.backend, MemoryStore() if store is None else store)


@pytest.fixture
def standby(kube):
    made = []

    def make(kubeconfig=kube.lab.shipped):
        made.append(Standby(kubeconfig))
        return made[-1]

    yield make
    for each in made:
        each.backend.stop()


def holder(kube):
    return kube.get("leases", "offerkit", namespace="kube-system")["spec"]["holderIdentity"]


def lease_of(kube, store, lease_left=lambda: 60):
    settings = KubernetesSettings(kubeconfig=str(kube.lab.shipped))
    api = Api(settings)
    api.put_behind(Fence(lease_left))
    return Lease(api, settings, store)


def renew_once(lease):
    """Gives its trouble, if it says anything."""
    states, done = [], threading.Event()
    lease.run(done, lambda trouble: states.append(trouble) or done.set())
    return states


def test_a_successor_takes_the_lease_at_once_after_any_number_of_crashes(kube):
    class Crashing(MemoryStore):
        def write(self, changes):
            store.write(changes)
            raise SystemExit

    store = MemoryStore()
    assert renew_once(lease_of(kube, store)) == [None]
    first = holder(kube)
    for _ in range(3):
        with suppress(SystemExit):
            renew_once(lease_of(kube, Crashing(store)))
        assert holder(kube) == first
    assert renew_once(lease_of(kube, store)) == [None]
    assert holder(kube) != first
    stranger = MemoryStore()
    for _ in range(2):
        assert renew_once(lease_of(kube, stranger)) == [
            f"waiting for the lease of {holder(kube)} to lapse"
        ]


def test_a_deposed_leader_neither_renews_the_lease_nor_complains(kube):
    store, left = MemoryStore(), [60]
    old = lease_of(kube, store, lambda: left[0])
    assert renew_once(old) == [None]
    left[0] = 0
    before = kube.get("leases", "offerkit", namespace="kube-system")
    assert renew_once(old) == []
    assert kube.get("leases", "offerkit", namespace="kube-system") == before
    assert renew_once(lease_of(kube, store)) == [None]
    assert renew_once(old) == []


def test_a_store_that_refuses_after_the_term_is_not_logged(kube, standby, caplog):
    class Fenced(MemoryStore):
        def write(self, changes):
            one.left = 0
            refused.set()
            raise OSError("the term is over")

    one, refused, events = standby().warm(), threading.Event(), []
    caplog.clear()
    one.left = 60
    one.backend.start(events.extend, Fenced(instance="i"))
    assert refused.wait(30)
    one.backend.stop()
    assert (events, caplog.messages) == ([], [])
    assert kube.get("leases", "offerkit", namespace="kube-system") is None


def furnish(kube, name):
    """Something of each sort that the core is told of, with names that end so."""
    publish_gpus(kube, f"n{name}", 2)
    kube.create("resourceclaims", claim(f"c{name}"))
    [user] = kube.create("pods", claiming(f"user{name}", [f"c{name}"], nodeName=f"n{name}"))
    allocate(kube, f"c{name}", f"n{name}", result(f"n{name}", "gpu-0"), users=[user])
    gang = {"offerkit/gang": f"g{name}", "offerkit/gang-min": "2"}
    kube.create(
        "pods",
        pod(f"waits{name}"),
        pod(f"other{name}", scheduler="other", nodeName=f"n{name}"),
        pod(f"done{name}", nodeName=f"n{name}", annotations=gang),
    )
    kube.set_phase(f"done{name}", "Succeeded")
    budget = {"selector": {"matchLabels": {"no": "pod"}}, "minAvailable": 1}
    kube.create("poddisruptionbudgets", {"metadata": {"name": f"b{name}"}, "spec": budget})
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    kube.create("persistentvolumeclaims", {"metadata": {"name": f"v{name}"}, "spec": spec})
    spec = {"template": {"spec": pod("")["spec"] | {"restartPolicy": "Never"}}}
    kube.create("jobs", {"metadata": {"name": f"j{name}"}, "spec": spec})
    eventually(lambda: any(each.startswith(f"j{name}-") for each in kube.placements()))


def last_words(events):
    """The last event of each sort about each thing."""
    words = {}
    for event in events:
        if isinstance(event, Offer):
            words[Offer, event.node] = (event.resources, event.counted, event.holdings)
        elif not isinstance(event, Connected):
            about = getattr(event, event.__struct_fields__[0])
            words[type(event), getattr(about, "id", getattr(about, "name", about))] = event
    return words


def test_a_takeover_lists_nothing_and_tells_what_a_restart_would(kube, relay, standby, monkeypatch):
    furnish(kube, "1")
    one, store = standby(relay.kubeconfig).warm(), MemoryStore()
    furnish(kube, "2")
    kube.delete("pods", "other1")
    kube.delete("pods", "waits1")
    kube.delete("poddisruptionbudgets", "b1")
    kube.create("nodes", node("gone"))
    kube.delete("nodes", "gone")
    mark = {"metadata": {"annotations": {"offerkit/allocation": "offerkit/0"}}}
    kube.patch("resourceclaims", "c1", mark)
    restarted = KubernetesBackend(KubernetesSettings(kubeconfig=str(kube.lab.shipped)))
    expected = Probe(restarted, store).events
    restarted.stop()
    assert relay.writes == []

    relay.reads.clear()
    monkeypatch.setattr("offerkit_kubernetes.watch._CATCH_UP_SECONDS", 30)
    probe = one.lead(store)
    eventually(lambda: last_words(probe.events) == last_words(expected))
    assert len({sort for sort, _ in last_words(expected)}) == 10
    assert probe.of(Connected) == [each for each in expected if isinstance(each, Connected)]
    assert [path for path in relay.reads if "limit=1000" in path] == []


@pytest.mark.parametrize("held", ["old watches", "all watches"])
def test_a_standby_that_lags_catches_up_before_it_says_anything(
    kube, relay, standby, held, monkeypatch
):
    lists = held == "all watches"
    monkeypatch.setattr("offerkit_kubernetes.watch._CATCH_UP_SECONDS", 1 if lists else 30)
    publish_gpus(kube, "n", 2)
    mark = {"annotations": {"offerkit/allocation": "offerkit/0"}}
    kube.create("resourceclaims", claim("c") | {"metadata": {"name": "c"} | mark})
    [early] = kube.create("pods", claiming("early", ["c"]))
    one = standby(relay.kubeconfig).warm()
    eventually(lambda: any(path.startswith("/api/v1/pods?watch") for path in relay.reads))
    relay.holds = lambda path: lists or "timeoutSeconds=60" in path
    relay.reads.clear()
    # What the last leader did last, and a pod whose claim is yet to be made.
    attempt = f"{early['metadata']['uid']}.0.0"
    allocate(kube, "c", "n", result("n", "gpu-0"), users=[early])
    metadata = {"name": "early", "annotations": {"offerkit/attempt-id": attempt}}
    kube.call("POST", "pods", "early/binding", {"metadata": metadata, "target": {"name": "n"}})
    [late] = kube.create("pods", claiming("late", ["missing"]))

    one.backend.send([Reconcile((attempt,))])
    probe = one.lead()
    eventually(lambda: len(probe.of(ExecutorChanged)) > 1)
    assert {news.state for news in probe.of(ExecutorChanged)} == {ExecutorState.STARTING}
    assert probe.of(Connected)[0].workloads == {each["metadata"]["uid"] for each in (early, late)}
    assert {seen.node for seen in probe.of(WorkloadSeen) if seen.attempt} == {"n"}
    offer = next(offer for offer in probe.of(Offer) if offer.node == "n")
    assert offer.counted == {attempt}
    assert [g.device[-5:] for holding in offer.holdings for g in holding.grants] == ["gpu-0"]
    assert not probe.of(Disconnected)
    assert ("/api/v1/pods?limit=1000" in relay.reads) == lists


def test_a_standby_says_what_it_cannot_read(kube, account, standby, tmp_path):
    account.allow(rule("namespaces"))
    one = standby(write_kubeconfig(tmp_path, cluster_of(kube), account.user))
    eventually(lambda: "cannot list resource" in one.backend.why_cold())
    account.allow(rule("*"))
    one.warm()


def entries(root):
    """How many there are in all the containers that the backend's own objects hold."""
    seen, left, total = set(), [root], 0
    while left:
        each = left.pop()
        is_container = isinstance(each, dict | set | list | tuple | deque)
        if id(each) not in seen and (is_container or "offerkit" in type(each).__module__):
            seen.add(id(each))
            total += len(each) if is_container else 0
            left += gc.get_referents(each)
    return total


def test_a_standby_keeps_nothing_of_what_has_come_and_gone(kube, standby):
    def come_and_go(name):
        furnish(kube, name)
        group = {"scheduling.x-k8s.io/pod-group": name}
        kube.create("pods", pod(name, gpu=1, labels=group, nodeName=f"n{name}"))
        mapping = {"containerName": "main", "resourceName": "nvidia.com/gpu", "requestName": "r"}
        extended = {"resourceClaimName": "c", "requestMappings": [mapping]}
        kube.set_phase(name, "Succeeded", extendedResourceClaimStatus=extended)
        eventually(lambda: view.claims.ended)
        kube.clear()

    def settled():
        sizes = set()
        for _ in range(5):
            with shared.changing():
                sizes.add(entries(view))
            time.sleep(0.05)
        return len(sizes) == 1 and sizes.pop()

    shared = standby().warm().backend._shared
    view = shared.view
    come_and_go("x1")
    eventually(lambda: not view.claims.ended)
    before = eventually(settled)
    come_and_go("x2")
    eventually(lambda: 0 < settled() <= before, 10)


def test_a_stop_finishes_the_launches_in_hand_and_keeps_the_lease(kube, standby, monkeypatch):
    monkeypatch.setattr("offerkit_kubernetes.backend._FINISH_LAUNCHES_WITHIN", 30)
    kube.create("nodes", node("n", cpu=64))
    probe = standby().warm().lead()
    application = probe.backend.prepare(app("a", cpu=1), Bounds())
    probe.send(Accept("n", (), tuple(make_launch(application, "n") for _ in range(20))))
    probe.backend.stop()
    assert list(kube.placements().values()) == ["n"] * 20
    assert holder(kube)


def test_nothing_of_a_backend_outlasts_its_stop(kube):
    def in_use():
        sockets = psutil.Process().net_connections()
        return set(threading.enumerate()), {each.laddr for each in sockets}

    kube.create("pods", pod("p"))
    store, (threads, sockets) = MemoryStore(), in_use()
    for stage in ("cold", "warm", "leading"):
        one = Standby(kube.lab.shipped)
        if stage != "cold":
            one.warm()
        if stage == "leading":
            one.lead(store)
        one.backend.stop()
        eventually(lambda: in_use()[0] <= threads and in_use()[1] <= sockets, 10)
        view = weakref.ref(one.backend._shared.view)
        del one
        gc.collect()
        assert view() is None
