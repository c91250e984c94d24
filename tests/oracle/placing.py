"""Checks a given placement against capacity, queues' limits and kube-scheduler's rules.

It searches for nothing but an order. The solver's answers and the core's both come through here.
"""

from collections import Counter

from tests.oracle.scenario import ONE, by_app, inside, levels, use


def selects(group, node):
    return all(node.domain(key) == value for key, value in group.selector.items())


def suits(group, node):
    """Whether the node may take the group, whatever runs."""
    keys = [term.key for term in (group.near, group.spread) if term]
    return (
        not node.closed
        and selects(group, node)
        and (not group.models or node.model in group.models)
        and all(node.domain(key) is not None for key in keys)
        and all(port in node.ports for port in group.ports if port)
    )


def together(key, node, other):
    return node.domain(key) is not None and node.domain(key) == other.domain(key)


def clash(group, node, other, other_node):
    """Whether anti-affinity, in either direction, or a host port forbids the two places at once."""
    terms = [term for term in group.apart if term.tag in other.tags]
    terms += [term for term in other.apart if term.tag in group.tags]
    return any(together(term.key, node, other_node) for term in terms) or (
        node is other_node and not set(group.host_ports).isdisjoint(other.host_ports)
    )


def ports_of(executor):
    return executor.ports or executor.group.ports


def overload(node, executors):
    """What these lack on the node, if anything."""
    for name in {name for each in executors for name in each.group.resources}:
        if use(executors, name) > node.resources.get(name, 0):
            return name
    ports = [port for each in executors for port in ports_of(each)]
    fixed = list(filter(None, ports))
    if len(ports) > len(node.ports) or len(set(fixed) & set(node.ports)) < len(fixed):
        return "ports"
    sharing = [each for each in executors if each.group.share]
    whole = use(executors, "gpu") - use(sharing, "gpu")
    loads = Counter()
    for each in sharing:
        if each.device is not None:
            loads[each.device] += each.group.share
    unused = (node.resources.get("gpu", 0) - whole) // ONE - len(loads)
    shares = [each.group.share for each in sharing if each.device is None]
    return None if unused >= 0 and _packs(shares, [*loads.values(), *[0] * unused]) else "devices"


def _packs(shares, loads):
    return not shares or any(
        _packs(shares[1:], [*loads[:at], load + shares[0], *loads[at + 1 :]])
        for at, load in enumerate(loads)
        if load + shares[0] <= ONE and load not in loads[:at]
    )


def passed_limits(queues, present, new):
    """Yields each limit that the newcomers pass, as its level and what it limits."""
    for level in sorted({level for each in new for level in levels(each.app.queue)}):
        queue, old, added = queues[level], inside(level, present), inside(level, new)
        for name, most in queue.max.items():
            if use(added, name) and use(old + added, name) > most:
                yield level, name
        for model, most in queue.max_per_gpu_model.items():
            before, more = ([e for e in part if e.node.model == model] for part in (old, added))
            if use(more, "gpu") and use(before + more, "gpu") > most:
                yield level, "gpu"
        apps, most = len(by_app(old + added)), queue.max_applications
        if most is not None and apps > max(most, len(by_app(old))):
            yield level, "applications"


def _is_near(executor, present):
    tag, key = executor.group.near
    wanted = [e for e in present if tag in e.group.tags and e.node.domain(key) is not None]
    if not wanted:
        return tag in executor.group.tags  # The first of a series has nobody to be near.
    return any(together(key, executor.node, each.node) for each in wanted)


def spread_over(group, nodes):
    """The nodes that make up the domains of the group's spread."""
    return [n for n in nodes if selects(group, n) and n.domain(group.spread.key) is not None]


def _is_spread(executor, present, nodes):
    group, (tag, key) = executor.group, executor.group.spread
    counted = spread_over(group, nodes)
    counts = dict.fromkeys((node.domain(key) for node in counted), 0)
    for each in present:
        if tag in each.group.tags and each.node in counted:
            counts[each.node.domain(key)] += 1
    here = counts[executor.node.domain(key)] + (tag in group.tags)
    return here - min(counts.values()) <= group.skew


def order_of(nodes, present, new):
    """An order in which each newcomer passes affinity and spread, or None."""
    dead_ends = set()

    def extend(placed, left):
        if not left:
            return placed
        state = frozenset(Counter((each.group, each.node) for each in left).items())
        if state in dead_ends:
            return None
        before = [*present, *placed]
        for each in left:
            if (not each.group.near or _is_near(each, before)) and (
                not each.group.spread or _is_spread(each, before, nodes)
            ):
                rest = [other for other in left if other is not each]
                if order := extend([*placed, each], rest):
                    return order
        dead_ends.add(state)
        return None

    return extend([], list(new))


def fault(scenario, present, new):
    """Why the newcomers cannot join those present, or None if they can."""
    everyone = [*present, *new]
    for each in new:
        group, node = each.group, each.node
        here = [other for other in everyone if other.node is node]
        if not suits(group, node):
            return f"{each} is on a node that does not suit it"
        if lacking := overload(node, here):
            return f"{node.name} is out of {lacking}"
        if group.max_per_node and sum(e.group is group for e in here) > group.max_per_node:
            return f"{each} passes max_per_node"
        own = (other.node for other in everyone if other.app is each.app)
        if each.app.within and not all(together(each.app.within, node, at) for at in own):
            return f"{each} is not in one {each.app.within} with the rest"
        for other in everyone:
            if other is not each and clash(group, node, other.group, other.node):
                return f"{each} clashes with {other}"
    for level, what in passed_limits(scenario.queues, present, new):
        return f"{level} passes its limit on {what}"
    if order_of(scenario.nodes, present, new) is None:
        return f"no order of {new} passes affinity and spread"
    return None


def makes_minimum(gang, members):
    counts = Counter(each.group for each in members)
    return len(members) >= gang.minimum and all(counts[g] >= g.min for g in gang.groups)
