"""Who has which devices: by the claims' allocations, and by the launches on their way."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from offerkit.model.devices import Device, Grant, Holding
from offerkit_kubernetes.digests import merge
from offerkit_kubernetes.dra.claims import (
    CLASS_PREFIX,
    EXTENDED_RESOURCES,
    FINALIZER,
    ResourceClaim,
    taken_by,
)
from offerkit_kubernetes.news import ENDED
from offerkit_kubernetes.pods import Pod

_NOWHERE = ""  # In place of the node of a device that is not published.

Index = dict[str, dict[str, Any]]


class Expected(NamedTuple):
    """The claims of a launch on its way."""

    node: str
    uid: str  # Its pod's. Empty until that has been made.
    claims: dict[str, tuple[Grant, ...]]  # One that it only joins may have none.


def _key(name: str) -> Hashable:
    return "resource claim", name


def _file(index: Index, key: str, entry: str, value: object) -> None:
    """Takes the entry out if the value is `None`."""
    if value is not None:
        index.setdefault(key, {})[entry] = value
    elif key in index and index[key].pop(entry, None) is not None and not index[key]:
        del index[key]


def _names(pod: Pod) -> list[str | None]:
    names = [name for _, name, _ in pod.resource_claims]
    return [*names, pod.extended_claim.name] if pod.extended_claim else names


class Ledger:
    def __init__(
        self, pods: dict[str, Pod], device: Callable[[str], tuple[str, Device] | None]
    ) -> None:
        self.claims: dict[str, ResourceClaim] = {}
        self.expected: dict[str, Expected] = {}  # By attempt.
        self.carried: dict[str, str] = {}  # By uid, the attempt that a pod is becoming.
        self.unbound: dict[str, Pod] = {}  # Submitted pods that are yet to be bound, by attempt.
        self.ended: set[str] = set()  # Pods with an extended-resource claim, for the sweeper.
        self.on_change: Callable[[str], None] = lambda attempt: None  # Of a claim that it expects.
        self._pods = pods
        self._device = device
        self._nodes: dict[str, set[str]] = {}  # Those of each allocated claim's devices.
        self._on_node: Index = {}
        self._coming: Index = {}  # By node and attempt.
        self._awaited: Index = {}  # By claim and attempt.
        self._users: Index = {}
        self._by_age: dict[str, list[Pod]] = {}  # A cache, since each user asks after each change.
        self._extended: Index = {}  # By owner.
        self._users_before: dict[str, set[tuple[str, str | None]]] = {}
        self._stale_nodes: dict[str, None] = {}
        self._stale_claims: dict[str, None] = {}

    def apply(self, digests: dict[str, Any], complete: bool) -> list[Hashable]:
        earlier = merge(self.claims, digests, complete)
        for name, old in earlier.items():
            for claim, value in ((old, None), (self.claims.get(name), True)):
                if claim and claim.extended and claim.owner:
                    _file(self._extended, claim.owner, name, value)
            self._place(name)
        for attempt in [attempt for name in earlier for attempt in self._awaited.get(name, ())]:
            self.on_change(attempt)
        return [_key(name) for name in earlier]

    def _place(self, name: str) -> None:
        claim, before = self.claims.get(name), self._nodes.pop(name, set())
        found = (self._device(grant.device) for grant in (claim.results if claim else ()))
        if now := {each[0] if each else _NOWHERE for each in found}:
            self._nodes[name] = now
        for node in sorted(before | now):
            _file(self._on_node, node, name, node in now or None)
            self._stale_nodes[node] = None

    def follow_devices(self, nodes: Iterable[str]) -> None:
        names = {name: None for node in (*nodes, _NOWHERE) for name in self._on_node.get(node, ())}
        for name in names:
            before = self._nodes[name]
            self._place(name)
            if before | self._nodes[name] != {_NOWHERE}:
                self._stale_claims[name] = None

    def count(self, pod: Pod, sign: int) -> None:
        if pod.unbound_attempt:
            self.unbound.pop(pod.unbound_attempt, None)
            if sign > 0:
                self.unbound[pod.unbound_attempt] = pod
        if not (pod.resource_claims or pod.extended_claim):
            return
        if pod.extended_claim and pod.phase in ENDED:
            self.ended.add(pod.uid)
        if pod.phase in ENDED or (pod.presence.terminating and not pod.node):
            return
        for name in filter(None, _names(pod)):
            if name not in self._users_before:
                self._users_before[name] = self._who_uses(name)
            self._by_age.pop(name, None)
            _file(self._users, name, pod.uid, pod if sign > 0 else None)

    def _who_uses(self, name: str) -> set[tuple[str, str | None]]:
        return {(uid, pod.attempt) for uid, pod in self._users.get(name, {}).items()}

    def take_changed(self) -> tuple[list[str], list[Hashable]]:
        """The nodes whose offers are stale, and the keys of what has changed for pods."""
        if not (self._users_before or self._stale_nodes or self._stale_claims):
            return [], []
        for name, before in self._users_before.items():
            if before != self._who_uses(name):
                self._stale_claims[name] = None
                self._stale_nodes.update(dict.fromkeys(sorted(self._nodes.get(name, ()))))
        nodes, names = self._stale_nodes, self._stale_claims
        self._users_before, self._stale_nodes, self._stale_claims = {}, {}, {}
        return [node for node in nodes if node], [_key(name) for name in names]

    def expect(self, attempt: str, expected: Expected | None) -> None:
        """Notes what a launch takes, or with `None` that it has landed or been undone."""
        if old := self.expected.pop(attempt, None):
            self.carried.pop(old.uid, None)
            self._file_expected(attempt, old, None)
        if expected:
            self.expected[attempt] = expected
            if expected.uid:
                self.carried[expected.uid] = attempt
            self._file_expected(attempt, expected, expected)

    def _file_expected(self, attempt: str, expected: Expected, value: Expected | None) -> None:
        _file(self._coming, expected.node, attempt, value)
        self._stale_nodes[expected.node] = None
        for name in expected.claims:
            _file(self._awaited, name, attempt, value)

    def awaiting(self, name: str) -> list[Expected]:
        return list(self._awaited.get(name, {}).values())

    def extended_of(self, uid: str) -> list[str]:
        """The claims that have been made for a pod's extended resources."""
        return list(self._extended.get(uid, ()))

    def users(self, name: str) -> list[Pod]:
        """The live pods of ours that refer to a claim, oldest first."""
        if name in self._users and name not in self._by_age:
            pods = self._users[name].values()
            self._by_age[name] = sorted(pods, key=lambda pod: (pod.created, pod.name))
        return self._by_age.get(name, [])

    def _worth(self, grant: Grant) -> int:
        found = self._device(grant.device)
        return found[1].worth(grant.consumed) if found else 0

    def worth(self, name: str) -> int:
        """The thousandths of a GPU that a claim has."""
        claim = self.claims.get(name)
        return sum(map(self._worth, claim.results)) if claim else 0

    def _held(self, name: str, grants: Iterable[Grant]) -> tuple[Grant, ...]:
        shared = len(self._users.get(name, ())) > 1
        return tuple(replace(g, claim=name, gpu=self._worth(g), shared=shared) for g in grants)

    def _is_allocated(self, pod: Pod) -> bool:
        return all(name in self.claims and self.claims[name].allocated for name in _names(pod))

    def _user(self, uid: str) -> str:
        pod = self._pods.get(uid)
        attempt = pod and self._is_allocated(pod) and (pod.attempt or pod.unbound_attempt)
        return attempt or uid

    def _holding(self, name: str, node: str) -> Holding:
        claim = self.claims[name]
        here = (g for g in claim.results if (at := self._device(g.device)) and at[0] == node)
        coming = {each.uid for each in self.awaiting(name) if each.node == node}
        users = [self._user(uid) for uid in claim.reserved_for if uid not in coming]
        if not (claim.reserved_for and FINALIZER in claim.finalizers):
            users.append(claim.uid)  # No end of a pod will free it.
        return Holding(name, self._held(name, here), tuple(users))

    def holdings(self, node: str) -> tuple[Holding, ...]:
        if node not in self._on_node and node not in self._coming:
            return ()
        held = {name: self._holding(name, node) for name in self._on_node.get(node, ())}
        for attempt, expected in self._coming.get(node, {}).items():
            for name, grants in expected.claims.items():
                key = name
                if grants and name in held and taken_by(grants) != taken_by(held[name].grants):
                    key = f"{name} for {attempt}"  # Someone else was quicker, and it will yield.
                if grants or key in held:
                    holding = held.get(key) or Holding(key, self._held(name, grants))
                    held[key] = replace(holding, users=(*holding.users, attempt))
        return tuple(held.values())

    def grants_of(self, pod: Pod) -> tuple[tuple[Grant, ...], list[Hashable]]:
        """All that a bound pod has, or else nothing; and the keys that the answer rests on."""
        keys = [_key(name) for name in _names(pod) if name]
        if not (keys and self._is_allocated(pod)):
            return (), keys
        grants: list[Grant] = []
        local_names = {name: local for local, name, _ in reversed(pod.resource_claims) if name}
        for name, local in reversed(local_names.items()):
            payer = next((user.uid for user in self.users(name) if user.node), pod.uid)
            grants += (
                replace(g, claim=name if g.shared else local, gpu=g.gpu * (payer == pod.uid))
                for g in self._held(name, self.claims[name].results)
            )
        if extended := pod.extended_claim:
            for grant in self._held(extended.name, self.claims[extended.name].results):
                resource = extended.resources.get(grant.request, grant.request)
                claim = EXTENDED_RESOURCES if resource.startswith(CLASS_PREFIX) else ""
                grants.append(replace(grant, request=resource, claim=claim))
        return tuple(grants), keys
