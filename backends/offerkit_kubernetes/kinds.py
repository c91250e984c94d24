"""The kinds of object that make up the view."""

from functools import partial

from offerkit.model.events import BudgetChanged
from offerkit.model.neighbours import Labels, Selector
from offerkit.model.pod_rules import read_term
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.nodes import read_node
from offerkit_kubernetes.pods import read_pod
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.view import View
from offerkit_kubernetes.volumes import read_claim, read_storage_class, read_volume
from offerkit_kubernetes.watch import Kind

PODS = "/api/v1/pods"


def _labels(raw: Raw) -> Labels:
    return tuple(sorted((raw["metadata"].get("labels") or {}).items()))


def _budget(raw: Raw) -> BudgetChanged:
    namespace, selector = raw["metadata"]["namespace"], raw["spec"].get("selector")
    covers = Selector(None if selector is None else read_term(selector), (namespace,))
    allowed = (raw.get("status") or {}).get("disruptionsAllowed", 0)
    return BudgetChanged(f"{namespace}/{raw['metadata']['name']}", covers, allowed)


def _min_member(raw: Raw) -> int:
    size = (raw.get("spec") or {}).get("minMember")
    return size if isinstance(size, int) and size > 0 else 1


def kinds(view: View, settings: KubernetesSettings) -> list[Kind]:
    """Pods come last."""
    volumes = view.volumes
    return [
        Kind("/api/v1/nodes", partial(read_node, settings=settings), view.apply_nodes),
        Kind("/api/v1/namespaces", _labels, view.apply_namespaces),
        Kind("/api/v1/persistentvolumeclaims", read_claim, partial(volumes.apply, volumes.claims)),
        Kind("/api/v1/persistentvolumes", read_volume, partial(volumes.apply, volumes.volumes)),
        Kind(
            "/apis/storage.k8s.io/v1/storageclasses",
            read_storage_class,
            partial(volumes.apply, volumes.classes),
        ),
        Kind("/apis/policy/v1/poddisruptionbudgets", _budget, view.apply_budgets),
        Kind(
            "/apis/scheduling.x-k8s.io/v1alpha1/podgroups",
            _min_member,
            view.apply_pod_groups,
            optional=True,
        ),
        Kind(PODS, partial(read_pod, settings=settings), view.apply_pods, by_uid=True),
    ]
