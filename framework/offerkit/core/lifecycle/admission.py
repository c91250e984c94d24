"""Which queue an external workload joins, and what the settings make of its group."""

from fnmatch import fnmatchcase

from msgspec.structs import replace

from offerkit.core.state.queues import Queue, Queues
from offerkit.model.applications import Group
from offerkit.model.outside import TIER, Workload
from offerkit.model.settings import Settings
from offerkit.model.shapes import Topology


def named_queue(queues: Queues, workload: Workload) -> str:
    """The path of the queue that it names. Case counts only where it tells two queues apart."""
    name = workload.queue
    if name in queues.by_path:
        return name
    alike = [path for path in queues.by_path if path.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else name


def namespace_queue(queues: Queues, workload: Workload) -> str:
    """The queue of one that names none: the first to list its namespace, or else a pattern."""
    namespace = workload.identity.namespace
    claims = (
        (pattern != namespace, queue.number, queue.path)
        for queue in queues.numbered
        for pattern in queue.settings.namespaces
        if fnmatchcase(namespace, pattern)
    )
    return min(claims, default=(True, 0, workload.queue))[-1]


def refusal(queue: Queue, workload: Workload) -> str | None:
    """Why the queue does not admit its namespace or its priority."""
    settings, namespace = queue.settings, workload.identity.namespace
    if settings.pod_namespaces is not None and namespace not in settings.pod_namespaces:
        return f"queue {queue.path} takes no pods from the namespace {namespace}"
    if settings.max_priority is not None and workload.priority > settings.max_priority:
        return f"queue {queue.path} allows a priority of at most {settings.max_priority}"
    return None


def admitted_group(settings: Settings, queue: Queue, workload: Workload) -> Group:
    """Its group with labels in place of tiers, and blocked if it is held or refused."""
    group, rules = workload.group, workload.group.shape.rules
    blocked, topology = workload.held or refusal(queue, workload), rules.topology
    if topology:
        levels = settings.topology.levels
        if not levels and (topology.required or "").startswith(TIER):
            blocked = f"it must stay in one {topology.required}, and topology.levels names none"
        topology = _with_labels(topology, levels)
    if not blocked and topology == rules.topology:
        return group
    rules = replace(rules, blocked=blocked or rules.blocked, topology=topology)
    return replace(group, shape=replace(group.shape, rules=rules))


def _with_labels(topology: Topology, levels: tuple[str, ...]) -> Topology | None:
    def label(name: str | None) -> str | None:
        if name is None or not name.startswith(TIER):
            return name
        tier = max(int(name.removeprefix(TIER)), 1)
        return levels[-tier] if tier <= len(levels) else None  # Beyond them is the whole cluster.

    required, preferred = label(topology.required), label(topology.preferred)
    named = required or preferred
    return replace(topology, required=required, preferred=preferred) if named else None
