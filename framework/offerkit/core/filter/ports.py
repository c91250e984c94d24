"""Fixed ports out of a node's range, and host ports."""

from collections.abc import Hashable, Iterator

import numpy as np

from offerkit.core.filter.base import ANY_NUMBER, Check, DynamicFilter, StaticFilter
from offerkit.core.state.asks import Ask
from offerkit.core.state.capacity import Demand
from offerkit.core.state.dirty import Change
from offerkit.core.state.reasons import Reason
from offerkit.core.state.table import Ports
from offerkit.model.ports import first_missing


def _checks(missing: Ports) -> Iterator[Check]:
    """One check for each port that is the first that some node lacks, however many are asked."""
    for port in np.unique(missing[missing > 0]).tolist():
        yield Check(missing != port, str(port))


class PortRange(StaticFilter):
    reason = Reason("port-range", "not offering port {}", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        if demand.fixed_ports:
            ranges = self.attributes.field("ports")
            missing = [first_missing(each, demand.fixed_ports) for each in ranges.numbers]
            yield from _checks(np.array(missing, np.uint16)[ranges.codes])


class FixedPorts(DynamicFilter):
    """A port of the node's range. It is part of the node's room, so it frees up as room does."""

    reason = Reason("port-taken", "with port {} taken")
    unblocked_by = frozenset()
    reaches_far = False

    def applies(self, ask: Ask) -> bool:
        return bool(ask.demand.fixed_ports)

    def checks(self, ask: Ask) -> Iterator[Check]:
        return _checks(self.columns.taken_ports(ask.demand.fixed_ports))

    def key(self, ask: Ask) -> None:
        return None

    def batch(self, ask: Ask) -> int:
        return ANY_NUMBER


class HostPorts(DynamicFilter):
    """A port that a process binds on its node, whatever range the node offers."""

    reason = FixedPorts.reason
    unblocked_by = frozenset({Change.NEIGHBOURS})

    def applies(self, ask: Ask) -> bool:
        return bool(ask.group.shape.rules.host_ports)

    def checks(self, ask: Ask) -> Iterator[Check]:
        for port in ask.group.shape.rules.host_ports:
            yield Check(~self.cluster.occupancy.with_port(port), str(port.port))

    def key(self, ask: Ask) -> Hashable:
        return ask.presence.identity.namespace
