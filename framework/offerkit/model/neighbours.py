"""Rules about what else runs nearby: affinity, anti-affinity, spread and host ports."""

from msgspec import Struct
from msgspec.structs import replace

from offerkit.model.selectors import Term

DEFAULT_NAMESPACE = "default"
ANY_ADDRESS = "0.0.0.0"

Labels = tuple[tuple[str, str], ...]


class Identity(Struct, frozen=True, cache_hash=True):
    """What a selector sees of an executor or of outside work."""

    namespace: str = DEFAULT_NAMESPACE
    labels: Labels = ()
    namespace_labels: Labels = ()


def _holds(term: Term | None, labels: Labels) -> bool:
    values = dict(labels)
    return term is not None and all(item.matches(values.get(item.key)) for item in term)


class Selector(Struct, frozen=True, cache_hash=True):
    """A term of `None` matches nothing, and an empty one everything."""

    labels: Term | None
    namespaces: tuple[str, ...] = ()
    namespace_labels: Term | None = None

    def seen_from(self, namespace: str) -> "Selector":
        """A selector that names no namespace means its owner's."""
        if self.namespaces or self.namespace_labels is not None:
            return self
        return replace(self, namespaces=(namespace,))

    def matches(self, identity: Identity) -> bool:
        return (
            identity.namespace in self.namespaces
            or _holds(self.namespace_labels, identity.namespace_labels)
        ) and _holds(self.labels, identity.labels)


class Nearby(Struct, frozen=True, cache_hash=True):
    """Those selected, on the nodes that share a value of the label `topology_key`."""

    selector: Selector
    topology_key: str

    def seen_from(self, namespace: str) -> "Nearby":
        return Nearby(self.selector.seen_from(namespace), self.topology_key)


class PodPreference(Struct, frozen=True, cache_hash=True):
    """Preferred pod affinity, or with a negative weight, anti-affinity."""

    weight: int
    nearby: Nearby

    def seen_from(self, namespace: str) -> "PodPreference":
        return PodPreference(self.weight, self.nearby.seen_from(namespace))


class Spread(Struct, frozen=True):
    nearby: Nearby
    max_skew: int
    min_domains: int = 1
    # Whether only the nodes that pass these rules form domains.
    honour_labels: bool = True
    honour_taints: bool = False


class HostPort(Struct, frozen=True):
    """A port that a process binds on its node, whatever range the node offers."""

    port: int
    protocol: str = "TCP"
    address: str = ANY_ADDRESS

    def clashes(self, other: "HostPort") -> bool:
        return (self.port, self.protocol) == (other.port, other.protocol) and (
            self.address == other.address or ANY_ADDRESS in (self.address, other.address)
        )


class Presence(Struct, frozen=True):
    """How something on a node bears on newcomers, apart from the room that it takes."""

    identity: Identity
    anti_affinity: tuple[Nearby, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    terminating: bool = False
    pod_preferences: tuple[PodPreference, ...] = ()
    volumes: tuple[str, ...] = ()  # The names that `VolumeChanged` uses.
