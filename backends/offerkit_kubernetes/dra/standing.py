"""How each claim stands for the pods that wait with it.

A claim changes with each user that comes or goes, and most such changes mean nothing to the rest.
"""

from collections.abc import Container, Hashable, Iterable
from typing import NamedTuple, cast

from offerkit_kubernetes.dra.claims import ResourceClaim
from offerkit_kubernetes.dra.ledger import Ledger
from offerkit_kubernetes.pods import Pod

MOST_CONSUMERS = 256

Burden = tuple[str, str]  # A claim, and a gang that shares it.


class Standing(NamedTuple):
    claim: ResourceClaim | None  # With its consumers only if it is full.
    shared: bool
    in_use: bool  # A bound pod is charged for it.
    worth: int


class Standings:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._known: dict[str, Standing] = {}
        self._bearers: dict[Burden, Pod] = {}  # The pod that is charged while its gang waits.
        self._borne: dict[str, set[Burden]] = {}
        self._keys: list[Hashable] = []

    def of(self, name: str) -> Standing:
        """Whoever reads it rests on `("standing", name)`."""
        return self._known.get(name) or self._read(name)

    def _read(self, name: str) -> Standing:
        claim, users = self._ledger.claims.get(name), self._ledger.users(name)
        if claim:
            consumers = claim.reserved_for if len(claim.reserved_for) >= MOST_CONSUMERS else ()
            claim = claim._replace(version="", finalizers=(), mark="", reserved_for=consumers)
        in_use = any(user.node for user in users)
        standing = Standing(claim, len(users) > 1, in_use, self._ledger.worth(name))
        if users:
            self._known[name] = standing
        return standing

    def follow(self, keys: Iterable[Hashable]) -> None:
        """Takes the ledger's keys."""
        for key in keys:
            self._keys.append(key)
            name = cast(tuple[str, str], key)[1]
            if (old := self._known.pop(name, None)) and old != self._read(name):
                self._keys.append(("standing", name))

    def falls_to(self, burden: Burden, pod: Pod) -> bool:
        """Whether no older pod bears it. Whoever asks rests on `burden`."""
        bearer = self._bearers.get(burden, pod)
        return (pod.created, pod.name) <= (bearer.created, bearer.name)

    def bear(self, pod: Pod, burdens: set[Burden]) -> None:
        """Sets all that a pod bears."""
        self.relieve(pod.uid, keep=burdens)
        for burden in burdens:
            if (bearer := self._bearers.get(burden, pod)).uid != pod.uid:
                self._borne[bearer.uid].discard(burden)
                self._keys.append(burden)
            self._bearers[burden] = pod
            self._borne.setdefault(pod.uid, set()).add(burden)

    def relieve(self, uid: str, keep: Container[Burden] = ()) -> None:
        for burden in self._borne.pop(uid, ()):
            if burden not in keep:
                del self._bearers[burden]
                self._keys.append(burden)

    def take_keys(self) -> list[Hashable]:
        keys, self._keys = self._keys, []
        return keys
