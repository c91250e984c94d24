"""The cluster as last seen, and the events that each change to it gives. The caller locks."""

from collections.abc import Callable, Collection, Iterator
from itertools import count
from typing import Any

from msgspec.structs import replace

from offerkit.model.events import (
    BudgetChanged,
    BudgetRemoved,
    Connected,
    Event,
    NodeChanged,
    NodeRemoved,
)
from offerkit.model.nodes import Node, Offer
from offerkit.model.ports import without_ports
from offerkit.model.resources import add_amounts
from offerkit_kubernetes.digests import merge
from offerkit_kubernetes.dra.inventory import Inventory
from offerkit_kubernetes.dra.ledger import Ledger
from offerkit_kubernetes.dra.needs import Needs
from offerkit_kubernetes.hindrances import Hindrances
from offerkit_kubernetes.pod_groups import GroupName
from offerkit_kubernetes.pods import Pod
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.storage import Limits
from offerkit_kubernetes.surroundings import Surroundings
from offerkit_kubernetes.telling import Teller
from offerkit_kubernetes.volumes import Volumes


class View:
    def __init__(self, settings: KubernetesSettings) -> None:
        self.nodes: dict[str, Node] = {}
        self.pods: dict[str, Pod] = {}
        self.by_attempt: dict[str, Pod] = {}
        self.members: dict[GroupName, dict[str, Pod]] = {}  # Each PodGroup's pods, by uid.
        self.demand_pods: dict[str, Pod] = {}
        self.around = Surroundings(settings, self.pods)
        self.namespaces = self.around.namespaces
        self.volumes = Volumes()
        self.hindrances = Hindrances(self.volumes)
        self.inventory = Inventory()
        self.claims = Ledger(self.pods, self.inventory.device)
        self._needs = Needs(self.inventory, self.claims)
        self.events: list[Event] = []
        self.teller = Teller(
            settings, self.around, self.hindrances, self._needs, self.nodes, self.pods, self.events
        )
        self.on_landed: Callable[[str], None] = lambda attempt: None
        self.expected: dict[str, str] = {}  # The namespace of each attempt on its way.
        self._bare: dict[str, Node] = {}  # The nodes without their devices.
        self._on_node: dict[str, dict[str, Pod]] = {}
        self._used: dict[str, dict[str, int]] = {}
        self._changed: dict[str, None] = {}
        self._attach_limits: dict[str, Limits] = {}  # A CSINode may come before its node.
        self._budgets: dict[str, BudgetChanged] = {}
        self._offers: dict[str, Offer] = {}  # The last of each node.
        self._numbers = count()

    def take_events(self) -> list[Event]:
        self._follow_devices()
        events, changed, self._changed = [*self.around.events, *self.events], self._changed, {}
        self.events.clear()
        self.around.events.clear()
        offers = [self._offer(self.nodes[name]) for name in changed if name in self.nodes]
        self._offers.update((offer.node, offer) for offer in offers)
        return [*self.volumes.events(), *events, *offers]

    def retell(self) -> list[Event]:
        """All that still holds of the events so far, for a core that has had none of them."""
        self.take_events()
        pods, live = self.teller.retell()
        return [
            *map(NodeChanged, self.nodes.values()),
            *self.volumes.retell(),
            *self._budgets.values(),
            *self.around.retell(),
            *pods,
            *self._offers.values(),
            Connected(self.teller.workloads()),
            *live,  # Here it answers what the core asks on connecting, within the same step.
        ]

    def idle(self) -> None:
        """In place of a leader's tick: drops the notes for writers about what is gone."""
        self.teller.tick()
        self.claims.ended = {uid for uid in self.claims.ended if uid in self.pods}
        self.around.stale_groups = set(filter(self.around.pod_group, self.around.stale_groups))

    def _follow_claims(self) -> None:
        nodes, keys = self.claims.take_changed()
        self._changed.update(dict.fromkeys(nodes))
        self._needs.standings.follow(keys)

    def _follow_devices(self) -> None:
        """Nodes come before the pods that rest on their devices, and one pod can free another."""
        self._follow_claims()
        standings = self._needs.standings
        self.teller.follow([*self.inventory.take_keys(), *standings.take_keys()])
        self.teller.move_line()
        while keys := standings.take_keys():
            self.teller.follow(keys)

    def restock(self) -> None:
        """Follows a change to the inventory, or a round of judging."""
        self._put_nodes(self.inventory.restock())

    def judge_all(self) -> None:
        """For a view that no other thread has."""
        matcher = self.inventory.matcher
        while matcher.due:
            turn = matcher.next_round()
            matcher.take(turn.selection, turn.judge())
        self.restock()

    def apply_resource_claims(self, claims: dict[str, Any], complete: bool) -> None:
        self._needs.standings.follow(self.claims.apply(claims, complete))

    def free(self, node: Node) -> dict[str, int]:
        used = self._used.get(node.name, {})
        return {name: total - used.get(name, 0) for name, total in node.resources.items()}

    def pods_on(self, node: str) -> Collection[Pod]:
        """Those that take room there."""
        return self._on_node.get(node, {}).values()

    def claims_on(self, node: str) -> Iterator[str]:
        return (name for pod in self.pods_on(node) for name in pod.presence.volumes)

    def _offer(self, node: Node) -> Offer:
        pods = self.pods_on(node.name)
        taken = [p.port for pod in pods for p in pod.presence.host_ports if p.protocol == "TCP"]
        counted = frozenset(pod.attempt for pod in pods if pod.attempt)
        ports = without_ports(node.ports, taken)
        name, holdings = f"o{next(self._numbers)}", self.claims.holdings(node.name)
        return Offer(name, node.name, self.free(node), ports, counted, holdings=holdings)

    def apply_nodes(self, nodes: dict[str, Node | None], complete: bool) -> None:
        limits = self._attach_limits
        nodes = {k: n and replace(n, attach_limits=limits.get(k, ())) for k, n in nodes.items()}
        earlier = merge(self._bare, nodes, complete)
        for name, old in earlier.items():
            self.inventory.follow_node(old, self._bare.get(name))
        self._put_nodes(list(earlier))

    def _put_nodes(self, names: list[str]) -> None:
        relisted = []
        for name in names:
            node = self.inventory.with_devices(name, self._bare.get(name))
            if node == (old := self.nodes.get(name)):
                continue
            if node:
                self.nodes[name], self._changed[name] = node, None
            else:
                del self.nodes[name]
                self._offers.pop(name, None)
            self.events.append(NodeChanged(node) if node else NodeRemoved(name))
            if (old.devices if old else ()) != (node.devices if node else ()):
                relisted.append(name)
        if relisted:
            self.claims.follow_devices(relisted)

    def apply_attach_limits(self, limits: dict[str, Limits | None], complete: bool) -> None:
        changes = merge(self._attach_limits, limits, complete)
        self.apply_nodes({name: self._bare.get(name) for name in changes}, False)

    def apply_budgets(self, budgets: dict[str, BudgetChanged | None], complete: bool) -> None:
        for name, budget in (
            dict.fromkeys(self._budgets) | budgets if complete else budgets
        ).items():
            self._budgets.update({name: budget}) if budget else self._budgets.pop(name, None)
            self.events.append(budget or BudgetRemoved(name))

    def apply_pods(self, pods: dict[str, Pod | None], complete: bool) -> None:
        changes = list((dict.fromkeys(self.pods) | pods if complete else pods).items())
        if complete:  # A list comes in name order, and the line is by age.
            changes.sort(key=lambda change: change[1].created if change[1] else "")
        earlier = {}
        for uid, pod in changes:
            earlier[uid] = old = self.pods.pop(uid, None)
            if old:
                self._count(old, -1)
            if pod and pod.instance and self._is_copy(pod, old):
                pod = pod.as_stranger()
            if pod:
                self.pods[uid] = pod
                self._count(pod, 1)
            if (old and old.amounts) != (pod and pod.amounts):
                self._changed.update((known.node, None) for known in (old, pod) if known)
        self._follow_claims()  # A pod's shape depends on who else uses its claims.
        for uid, old in earlier.items():
            self.teller.tell(uid, old, may_wait=not complete)

    def expect(self, attempt: str, namespace: str) -> None:
        """Notes where an attempt's pod will be. One that was there before it is a copy."""
        self.expected[attempt] = namespace
        if (early := self.by_attempt.get(attempt)) and early.instance:
            self._count(early, -1)
            self.pods[early.uid] = stranger = early.as_stranger()
            self._count(stranger, 1)
            self._changed[early.node] = None
            self.teller.tell(early.uid)

    def _is_copy(self, pod: Pod, old: Pod | None) -> bool:
        """A name is unique only in its namespace. Where that is not known, the first pod counts."""
        first = self.by_attempt.get(pod.attempt or "")
        namespace = first.namespace if first else self.expected.get(pod.attempt or "")
        return bool(old and old.copied) or namespace not in (None, pod.namespace)

    def _count(self, pod: Pod, sign: int) -> None:
        self.claims.count(pod, sign)
        if pod.attempt:
            self.by_attempt.pop(pod.attempt, None)
            if sign > 0:
                self.by_attempt[pod.attempt] = pod
                self.on_landed(pod.attempt)
        if pod.demand_of:
            self.demand_pods.setdefault(pod.uid, pod) if sign > 0 else self.demand_pods.pop(pod.uid)
        if pod.pod_group:
            self.around.stale_groups.add(pod.pod_group)
            members = self.members.setdefault(pod.pod_group, {})
            members.setdefault(pod.uid, pod) if sign > 0 else members.pop(pod.uid)
            if not members:
                del self.members[pod.pod_group]
        if pod.amounts:
            add_amounts(self._used.setdefault(pod.node, {}), pod.amounts, sign)
            self.volumes.use(pod.presence.volumes, pod.attempt or pod.uid, sign > 0)
            others = self._on_node.setdefault(pod.node, {})
            others.setdefault(pod.uid, pod) if sign > 0 else others.pop(pod.uid)
            if not others:
                del self._on_node[pod.node], self._used[pod.node]
