"""The kinds of object that make up the view."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any

from offerkit.model.events import BudgetChanged
from offerkit.model.neighbours import Labels, Selector
from offerkit.model.pod_rules import read_term
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.dra.kinds import device_kinds
from offerkit_kubernetes.gangs import marks_of
from offerkit_kubernetes.keys import ALLOW_PREEMPTION, GROUP_APIS
from offerkit_kubernetes.nodes import closed_node, read_node
from offerkit_kubernetes.owners import read_owner
from offerkit_kubernetes.pod_groups import read_pod_group, unreadable_pod_group
from offerkit_kubernetes.pods import read_pod
from offerkit_kubernetes.salvage import salvage_pod
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.storage import (
    Claim,
    read_attach_limits,
    read_claim,
    read_storage_class,
    read_volume,
)
from offerkit_kubernetes.surroundings import PriorityClass, owner_kind
from offerkit_kubernetes.view import View
from offerkit_kubernetes.watch import Kind, as_absent

NODES, PODS = "/api/v1/nodes", "/api/v1/pods"

Apply = Callable[[dict[str, Any], bool], None]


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
    return Claim(f"cannot be read: {cause}")


def _priority_class(raw: Raw) -> PriorityClass:
    return PriorityClass(raw["value"], marks_of(raw["metadata"]).find(ALLOW_PREEMPTION))


def _retelling(view: View, apply: Callable[..., list[Hashable]], *first: str) -> Apply:
    """Has the core told anew of the pods that a change bears on."""
    return lambda digests, complete: view.teller.follow(apply(*first, digests, complete))


def _referred_to(view: View, settings: KubernetesSettings) -> Iterator[Kind]:
    """The kinds that pods refer to, and that a cluster need not have or show."""
    around = view.around
    path, apply = (
        "/apis/scheduling.k8s.io/v1/priorityclasses",
        _retelling(view, around.apply_classes),
    )
    yield Kind(path, _priority_class, apply, as_absent, optional=True)
    for api in GROUP_APIS:
        for version in api.versions:
            yield Kind(
                f"/apis/{api.group}/{version}/podgroups",
                partial(read_pod_group, api=api),
                _retelling(view, around.apply_pod_groups, api.group, version),
                unreadable_pod_group,
                optional=True,
            )
    for kind, path in {owner_kind(path): path for path in settings.owner_kinds}.items():
        read, apply = (
            partial(read_owner, settings=settings),
            _retelling(view, around.apply_owners, kind),
        )
        yield Kind(f"/apis/{path}", read, apply, as_absent, by_uid=True, optional=True)


def kinds(view: View, settings: KubernetesSettings) -> list[Kind]:
    """Pods come last."""
    volumes = view.volumes
    return [
        Kind(NODES, partial(read_node, settings=settings), view.apply_nodes, closed_node),
        Kind(
            "/api/v1/namespaces", _labels, _retelling(view, view.around.apply_namespaces), as_absent
        ),
        Kind(
            "/api/v1/persistentvolumeclaims",
            read_claim,
            _retelling(view, view.hindrances.apply_claims),
            _unusable_claim,
        ),
        Kind("/api/v1/persistentvolumes", read_volume, volumes.apply_volumes, as_absent),
        Kind(
            "/apis/storage.k8s.io/v1/storageclasses",
            read_storage_class,
            volumes.apply_classes,
            as_absent,
        ),
        Kind(
            "/apis/storage.k8s.io/v1/csinodes",
            read_attach_limits,
            view.apply_attach_limits,
            as_absent,
            optional=True,
        ),
        Kind(
            "/apis/policy/v1/poddisruptionbudgets", _budget, view.apply_budgets, _strictest_budget
        ),
        *_referred_to(view, settings),
        *device_kinds(view),
        Kind(
            PODS,
            partial(read_pod, settings=settings),
            view.apply_pods,
            partial(salvage_pod, settings=settings),
            by_uid=True,
        ),
    ]
