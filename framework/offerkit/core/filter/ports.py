"""Fixed ports out of a node's range, and host ports."""

from collections.abc import Iterator

import numpy as np

from offerkit.core.filter.base import Check, NodeFilter, StaticFilter
from offerkit.core.state.asks import Ask, Needs
from offerkit.core.state.capacity import Demand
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


class FixedPorts(NodeFilter):
    """A port of the node's range. It is part of the node's room, so it frees up as room does."""

    reason = Reason("port-taken", "with port {} taken")

    def applies(self, ask: Ask) -> bool:
        return bool(ask.demand.fixed_ports)

    def checks(self, ask: Ask) -> Iterator[Check]:
        return _checks(self.columns.taken_ports(ask.demand.fixed_ports))


class HostPorts(NodeFilter):
    """A port that a process binds on its node, whatever range the node offers."""

    reason = FixedPorts.reason
    rules = ("host_ports",)

    def applies(self, ask: Ask) -> bool:
        return bool(ask.group.shape.rules.host_ports)

    def checks(self, ask: Ask) -> Iterator[Check]:
        for port in ask.group.shape.rules.host_ports:
            yield Check(~self.cluster.occupancy.with_port(port), str(port.port))

    def batch(self, ask: Ask) -> int:
        return 1

    def proves_never(self, ask: Ask, gang: Needs) -> bool:
        return True
