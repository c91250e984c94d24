"""Stand-ins for pods of which only the total is known, as under a PodGroup's `minResources`."""

from collections.abc import Mapping

from msgspec.structs import replace

from offerkit.core.state.asks import Ask
from offerkit.core.state.capacity import Demand
from offerkit.model.applications import Group
from offerkit.model.resources import CPU, GPU, MILLI, PODS, is_bytes
from offerkit.model.selectors import OPERATORS_TAINTS, Toleration
from offerkit.model.shapes import Rules, make_shape

_FEWEST, _MOST = 64, 1024  # Slices of a total: enough to be near it, and few enough to plan.
# The later pods' rules are not known, so any node counts that is open to some work.
_ANY_NODE = Rules(tolerations=(Toleration(OPERATORS_TAINTS),))

_PREFIX = "slices of "


def can_hold(asks: Mapping[str, Ask], key: str) -> bool:
    """Whether stored room may be held for an ask again. Any but slices must exist.

    A total is stored only with its gang's pods, so a restored gang may have another.
    """
    return (key in asks or not key.startswith(_PREFIX)) and not asks[key].suspended


def _slice_of(name: str, total: int) -> int:
    unit = MILLI if name in (CPU, GPU) else 1 << 30 if is_bytes(name) else 1
    if name == GPU:
        return unit
    return max(min(unit, total // _FEWEST), -(-total // _MOST))


def slices(lead: Ask, gang: str, name: str, total: int) -> Ask:
    """The stand-in for one resource. Each of its executors is a slice of the total."""
    rules = replace(_ANY_NODE, topology=lead.topology, gpu_vendor=lead.group.shape.rules.gpu_vendor)
    size = _slice_of(name, total)
    shape = make_shape({name: size}, rules=rules)
    ask = Ask(lead.run, Group(f"{gang} {name}", shape, min=total // size), -1)
    ask.id = f"{_PREFIX}{lead.presence.identity.namespace}/{ask.group.name}"  # Whatever its run.
    ask.priority, ask.demand = lead.priority, Demand(shape)
    del ask.demand.amounts[PODS], ask.demand.columns[PODS]  # A slice is no pod.
    ask.recharge(lead.run.queue.gpu_equivalents)
    return ask
