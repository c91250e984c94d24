"""The kinds of object that make up the view."""

from functools import partial

from offerkit.model.applications import MAX_EXECUTORS
from offerkit.model.events import BudgetChanged
from offerkit.model.neighbours import Labels, Selector
from offerkit.model.pod_rules import read_term
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.nodes import closed_node, read_node
from offerkit_kubernetes.pods import read_pod
from offerkit_kubernetes.salvage import salvage_pod
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.view import View
from offerkit_kubernetes.volumes import Claim, read_claim, read_storage_class, read_volume
from offerkit_kubernetes.watch import Kind

PODS = "/api/v1/pods"


def _labels(raw: Raw) -> Labels:
    return tuple(sorted((raw["metadata"].get("labels") or {}).items()))


def _budget(raw: Raw) -> BudgetChanged:
    namespace, selector = raw["metadata"]["namespace"], raw["spec"].get("selector")
    covers = Selector(None if selector is None else read_term(selector), (namespace,))
    allowed = (raw.get("status") or {}).get("disruptionsAllowed", 0)
    return BudgetChanged(f"{namespace}/{raw['metadata']['name']}", covers, allowed)


def _strictest_budget(raw: Raw, cause: str) -> BudgetChanged:
    """It protects every pod of its namespace."""
    namespace = raw["metadata"]["namespace"]
    return BudgetChanged(f"{namespace}/{raw['metadata']['name']}", Selector((), (namespace,)), 0)


def _unusable_claim(raw: Raw, cause: str) -> Claim:
    return Claim("", None, "", None, False, f"cannot be read: {cause}")


def _absent(raw: Raw, cause: str) -> None:
    """Whatever needs the object waits, as if it did not exist."""


def _min_member(raw: Raw) -> int:
    """A custom resource is validated only as far as its definition says."""
    size = (raw.get("spec") or {}).get("minMember", 1)
    if not isinstance(size, int):
        raise ValueError("its minMember is not a whole number")
    return min(max(size, 1), MAX_EXECUTORS)


def kinds(view: View, settings: KubernetesSettings) -> list[Kind]:
    """Pods come last."""
    volumes = view.volumes
    return [
        Kind("/api/v1/nodes", partial(read_node, settings=settings), view.apply_nodes, closed_node),
        Kind("/api/v1/namespaces", _labels, view.apply_namespaces, _absent),
        Kind(
            "/api/v1/persistentvolumeclaims",
            read_claim,
            partial(volumes.apply, volumes.claims),
            _unusable_claim,
        ),
        Kind(
            "/api/v1/persistentvolumes",
            read_volume,
            partial(volumes.apply, volumes.volumes),
            _absent,
        ),
        Kind(
            "/apis/storage.k8s.io/v1/storageclasses",
            read_storage_class,
            partial(volumes.apply, volumes.classes),
            _absent,
        ),
        Kind(
            "/apis/policy/v1/poddisruptionbudgets", _budget, view.apply_budgets, _strictest_budget
        ),
        Kind(
            "/apis/scheduling.x-k8s.io/v1alpha1/podgroups",
            _min_member,
            view.apply_pod_groups,
            _absent,
            optional=True,
        ),
        Kind(
            PODS,
            partial(read_pod, settings=settings),
            view.apply_pods,
            partial(salvage_pod, settings=settings),
            by_uid=True,
        ),
    ]
