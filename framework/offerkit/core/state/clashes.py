"""Which executors keep each other off a node or out of a domain, by ports or anti-affinity."""

from collections.abc import Iterable

from offerkit.core.state.asks import Ask

SAME_NODE = ""  # In place of a label.


def has_rules(ask: Ask) -> bool:
    """Whether it has a rule that another's executor could break."""
    return bool(ask.presence.anti_affinity or ask.presence.host_ports or ask.demand.fixed_ports)


def kept_apart_by(ask: Ask, other: Ask, given_ports: Iterable[int] = ()) -> set[str]:
    """The labels whose value the two must not share. `other` may have been given more ports."""
    keys = {
        term.topology_key
        for one, selected in ((ask, other), (other, ask))
        for term in one.presence.anti_affinity
        if term.seen_from(one.presence.identity.namespace).selector.matches(
            selected.presence.identity
        )
    }
    if (own := _ports(ask)) and not own.isdisjoint([*_ports(other), *given_ports]):
        keys.add(SAME_NODE)
    return keys


def _ports(ask: Ask) -> set[int]:
    return {*ask.demand.fixed_ports, *(each.port for each in ask.presence.host_ports)}
