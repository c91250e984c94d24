"""Objects that this API server would refuse, as one of another version might not."""

from types import SimpleNamespace

import pytest

from offerkit.model.events import BudgetChanged, WorkloadSeen
from offerkit.model.neighbours import Identity
from offerkit_kubernetes.kinds import kinds
from offerkit_kubernetes.pod_groups import GroupName
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.view import View
from offerkit_kubernetes.watch import list_all
from tests.kubernetes.peers import owned
from tests.labs.kubernetes.lab import container, node, pod

BROKEN = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{}]}}


@pytest.fixture
def view():
    return View(KubernetesSettings())


@pytest.fixture
def listing(view):
    unreadable = set()

    def apply(plural, *items):
        [kind] = [k for k in kinds(view, KubernetesSettings()) if k.path.endswith(f"/{plural}")]
        page = {"items": items, "metadata": {"resourceVersion": "1"}}
        api = SimpleNamespace(call=lambda *arguments, **query: page)
        kind.apply(list_all(api, kind, unreadable)[0], True)

    return apply


def named(name, raw):
    return raw | {"metadata": {"name": name, "uid": name, "namespace": "default"}}


def test_an_unreadable_pod_waits_or_takes_its_room(view, listing, caplog):
    pods = {
        "waits": pod("", affinity=BROKEN),
        "theirs": pod("", 2, scheduler="other", nodeName="n", affinity=BROKEN),
        "status": pod("", 3, nodeName="n") | {"status": {"containerStatuses": [{}]}},
        "unknown": pod("", scheduler="other", nodeName="n", containers=[container("lots")]),
        "fine": pod(""),
    }
    for _ in range(2):
        listing("pods", *(named(name, raw) for name, raw in pods.items()))
    rules = {name: view.pods[name].workload.group.shape.rules for name in ("waits", "fine")}
    assert rules["waits"].blocked == "it cannot be read: it lacks 'topologyKey'"
    assert rules["fine"].blocked is None
    assert view.pods["theirs"].amounts == {"cpu": 2000, "pods": 1}
    assert view.pods["status"].amounts == {"cpu": 3000, "pods": 1}
    assert view.pods["unknown"].amounts == {"pods": 1}
    assert len(caplog.messages) == 4
    assert "cannot read default/waits in /api/v1/pods: it lacks 'topologyKey'" in caplog.messages


def test_an_unreadable_node_stays_and_takes_nothing(view, listing):
    listing("nodes", node("a", taints=[{}]), node("b"))
    assert (view.nodes["a"].schedulable, view.nodes["a"].resources) == (False, {"pods": 0})
    assert view.nodes["b"].schedulable


def test_an_unreadable_budget_protects_its_whole_namespace(view, listing):
    listing("poddisruptionbudgets", named("b", {"spec": {"selector": {"matchExpressions": [{}]}}}))
    [budget] = [event for event in view.take_events() if isinstance(event, BudgetChanged)]
    assert budget.allowed == 0
    assert [budget.selector.matches(Identity(name)) for name in ("default", "x")] == [True, False]


def test_what_needs_an_unreadable_claim_volume_or_class_waits(view, listing):
    done = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    bound = named("bound", {"spec": {"volumeName": "v"}})
    bound["metadata"] |= done
    new = named("new", {"spec": {"storageClassName": "c"}})
    listing("persistentvolumeclaims", named("odd", {}), bound, new)
    listing("persistentvolumes", {"metadata": {"name": "v"}})
    listing("storageclasses", {"metadata": {"name": "c"}})
    causes = [view.volumes.describe(f"default/{name}").blocked for name in ("odd", "bound", "new")]
    assert causes == ["cannot be read: it lacks 'spec'", "has no volume", "is not bound yet"]


def test_a_pod_group_without_a_readable_size_gives_none(view, listing):
    sizes = {"text": "3", "huge": 2**63 - 1, "fine": 3}
    listing(
        "scheduling.x-k8s.io/v1alpha1/podgroups",
        *(named(key, {"spec": {"minMember": n}}) for key, n in sizes.items()),
    )
    groups = (view.around.pod_group(GroupName("scheduling.x-k8s.io", "default", n)) for n in sizes)
    assert [group.spec.minimum for _, group in groups] == [None, 100_000, 3]


def test_a_pod_keeps_its_gang_and_queue_between_its_jobs_deletion_and_its_own(view, listing):
    job = named("job", {"spec": {}})
    job["metadata"]["labels"] = {"kai.scheduler/queue": "team"}
    job["metadata"]["annotations"] = {"kai.scheduler/batch-min-member": "2"}
    member = owned(named("p", pod("")), job | {"apiVersion": "batch/v1", "kind": "Job"})
    listing("batch/v1/jobs", job)
    listing("pods", member)
    listing("batch/v1/jobs")
    listing("pods", member)
    [seen] = [event.workload for event in view.take_events() if isinstance(event, WorkloadSeen)]
    assert (seen.queue, seen.gang_min) == ("team", 2)
