"""The cluster as last seen, and the events that each change to it gives. The caller locks."""

from collections.abc import Callable
from itertools import count

from msgspec.structs import replace

from offerkit.model.events import (
    BudgetChanged,
    BudgetRemoved,
    Event,
    ExecutorChanged,
    MemberRemoved,
    NodeChanged,
    NodeRemoved,
    OccupantChanged,
    OccupantRemoved,
    WorkloadSeen,
    WorkloadWithdrawn,
)
from offerkit.model.neighbours import Identity, Labels
from offerkit.model.nodes import Node, Offer
from offerkit.model.ports import without_ports
from offerkit.model.resources import add_amounts
from offerkit.model.runs import ON_NODE, ExecutorState
from offerkit_kubernetes.pods import Pod
from offerkit_kubernetes.volumes import Volumes


def _told(pod: Pod | None) -> tuple[object, object]:
    """What the core has been told of a pod: as an occupant, and as a workload."""
    if pod is None:
        return None, None
    return pod.amounts and (pod.node, pod.presence), pod.workload and (pod.workload, pod.attempt)


class View:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.pods: dict[str, Pod] = {}
        self.by_attempt: dict[str, Pod] = {}
        self.namespaces: dict[str, Labels] = {}
        self.pod_groups: dict[str, int] = {}  # Each one's `minMember`.
        self.volumes = Volumes()
        self.events: list[Event] = []
        self.on_landed: Callable[[str], None] = lambda attempt: None
        self.expected: dict[str, str] = {}  # The namespace of each attempt on its way.
        self._on_node: dict[str, dict[str, Pod]] = {}
        self._used: dict[str, dict[str, int]] = {}
        self._changed: dict[str, None] = {}
        self._budgets: set[str] = set()
        self._numbers = count()

    def take_events(self) -> list[Event]:
        events, changed = self.events, self._changed
        self.events, self._changed = [], {}
        offers = [self._offer(self.nodes[name]) for name in changed if name in self.nodes]
        return [*self.volumes.events(), *events, *offers]

    def free(self, node: Node) -> dict[str, int]:
        used = self._used.get(node.name, {})
        return {name: total - used.get(name, 0) for name, total in node.resources.items()}

    def _offer(self, node: Node) -> Offer:
        pods = self._on_node.get(node.name, {}).values()
        taken = [p.port for pod in pods for p in pod.presence.host_ports if p.protocol == "TCP"]
        counted = frozenset(pod.attempt for pod in pods if pod.attempt)
        ports = without_ports(node.ports, taken)
        return Offer(f"o{next(self._numbers)}", node.name, self.free(node), ports, counted)

    def apply_nodes(self, nodes: dict[str, Node | None], complete: bool) -> None:
        for name, node in (dict.fromkeys(self.nodes) | nodes if complete else nodes).items():
            if node is None:
                if self.nodes.pop(name, None):
                    self.events.append(NodeRemoved(name))
            elif node != self.nodes.get(name):
                self.nodes[name] = node
                self.events.append(NodeChanged(node))
                self._changed[name] = None

    def apply_namespaces(self, namespaces: dict[str, Labels | None], complete: bool) -> None:
        changed = {
            name for name, labels in namespaces.items() if labels != self.namespaces.get(name)
        }
        known = ({} if complete else self.namespaces) | namespaces
        self.namespaces = {name: labels for name, labels in known.items() if labels is not None}
        for pod in self.pods.values() if changed else ():
            if pod.namespace in changed:
                self._tell(None, pod)

    def apply_pod_groups(self, groups: dict[str, int | None], complete: bool) -> None:
        known = ({} if complete else self.pod_groups) | groups
        old, self.pod_groups = (
            self.pod_groups,
            {key: size for key, size in known.items() if size is not None},
        )
        changed = {key for key, _ in old.items() ^ self.pod_groups.items()}
        for pod in self.pods.values() if changed else ():
            if pod.workload and f"{pod.namespace}/{pod.workload.gang}" in changed:
                self._tell(None, pod)

    def apply_budgets(self, budgets: dict[str, BudgetChanged | None], complete: bool) -> None:
        for name, budget in (
            dict.fromkeys(self._budgets) | budgets if complete else budgets
        ).items():
            self._budgets.add(name) if budget else self._budgets.discard(name)
            self.events.append(budget or BudgetRemoved(name))

    def apply_pods(self, pods: dict[str, Pod | None], complete: bool) -> None:
        changes = list((dict.fromkeys(self.pods) | pods if complete else pods).items())
        # A list comes in name order, and the line is by age.
        changes.sort(key=lambda change: change[1].created if change[1] else "")
        for uid, pod in changes:
            old = self.pods.pop(uid, None)
            if old:
                self._count(old, -1)
            if pod and pod.instance and self._is_copy(pod, old):
                pod = pod.as_stranger()
            if pod:
                self.pods[uid] = pod
                self._count(pod, 1)
            if (old and old.amounts) != (pod and pod.amounts):
                self._changed.update((known.node, None) for known in (old, pod) if known)
            if old:
                self._retract(old, pod)
            if pod:
                self._tell(old, pod)

    def expect(self, attempt: str, namespace: str) -> None:
        """Notes where an attempt's pod will be. One that was there before it is a copy."""
        self.expected[attempt] = namespace
        if (early := self.by_attempt.get(attempt)) and early.instance:
            self._count(early, -1)
            self.pods[early.uid] = stranger = early.as_stranger()
            self._count(stranger, 1)
            self._changed[early.node] = None
            if early.amounts:
                self.events.append(OccupantRemoved(attempt))
            self._tell(None, stranger)

    def _is_copy(self, pod: Pod, old: Pod | None) -> bool:
        """A name is unique only in its namespace. Where that is not known, the first pod counts."""
        first = self.by_attempt.get(pod.attempt or "")
        namespace = first.namespace if first else self.expected.get(pod.attempt or "")
        return bool(old and old.copied) or namespace not in (None, pod.namespace)

    def _count(self, pod: Pod, sign: int) -> None:
        if pod.attempt:
            self.by_attempt.pop(pod.attempt, None)
            if sign > 0:
                self.by_attempt[pod.attempt] = pod
                self.on_landed(pod.attempt)
        if pod.amounts:
            add_amounts(self._used.setdefault(pod.node, {}), pod.amounts, sign)
            self.volumes.use(pod.claims, pod.attempt or pod.uid, sign > 0)
            others = self._on_node.setdefault(pod.node, {})
            others.setdefault(pod.uid, pod) if sign > 0 else others.pop(pod.uid)
            if not others:
                del self._on_node[pod.node], self._used[pod.node]

    def _retract(self, old: Pod, new: Pod | None) -> None:
        if old.amounts and not (new and new.amounts and new.attempt == old.attempt):
            self.events.append(OccupantRemoved(old.attempt or old.uid))
        if old.finished_member and not (new and new.finished_member):
            self.events.append(MemberRemoved(old.uid))
        if old.workload and not (new and new.workload):
            self.events.append(WorkloadWithdrawn(old.uid))
        if new is None and old.news and old.news.state in ON_NODE and old.if_deleted:
            state, reason = old.if_deleted
            self.events.append(
                ExecutorChanged(old.news.attempt, state, None, reason, old.news.backend_id)
            )
        elif new and old.instance and old.news and new.attempt != old.attempt:
            reason = "its pod's labels were changed"
            self.events.append(ExecutorChanged(old.news.attempt, ExecutorState.LOST, None, reason))

    def _tell(self, old: Pod | None, pod: Pod) -> None:
        (was_occupant, was_workload), (occupant, workload) = _told(old), _told(pod)
        identity = self._with_namespace(pod.presence.identity)
        if occupant and occupant != was_occupant:
            presence = replace(pod.presence, identity=identity)
            self.events.append(OccupantChanged(pod.attempt or pod.uid, pod.node, presence))
        if pod.workload and workload != was_workload:
            size = pod.workload.gang_min or self.pod_groups.get(
                f"{pod.namespace}/{pod.workload.gang}"
            )
            seen = replace(pod.workload, identity=identity, gang_min=size)
            self.events.append(WorkloadSeen(seen, pod.attempt, pod.node))
        if pod.news and pod.news != (old and old.news):
            if pod.instance is None and pod.workload is None:
                # It may have ended while no server ran.
                self.events.append(WorkloadWithdrawn(pod.uid))
            self.events.append(pod.news)
        if pod.finished_member and pod.finished_member != (old and old.finished_member):
            self.events.append(pod.finished_member)

    def _with_namespace(self, identity: Identity) -> Identity:
        return replace(identity, namespace_labels=self.namespaces.get(identity.namespace, ()))
