"""Listed devices. Whether enough of them are free is part of a node's room."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from offerkit.core.filter.base import Check, DynamicFilter, NodeFilter, StaticFilter
from offerkit.core.state.asks import Ask, Needs
from offerkit.core.state.capacity import Demand
from offerkit.core.state.dirty import Change
from offerkit.core.state.reasons import Reason
from offerkit.model.resources import GPU


class SharesGpus(StaticFilter):
    reason = Reason("gpu-not-shared", "with GPUs that cannot be shared", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        if demand.share and not demand.shape.rules.claimed_gpu:
            passes = self.attributes.field("whole_gpus").among([False])
            passes &= self.cluster.capabilities.gpu_shares
            for node, inventory in self.cluster.table.listing.items():
                if inventory.gpus:
                    passes[node.row] = inventory.shares_gpus
            yield Check(passes)


class Servable(StaticFilter):
    reason = Reason("claim-needed", "where only a claim can have {}", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        for name in demand.shape.rules.unservable:
            listing = self.cluster.table.listing.items()
            serving = self.columns.only(node for node, each in listing if name in each.served)
            yield Check(~serving, "GPUs" if name == GPU else name)


class HasDevices(StaticFilter):
    reason = Reason("no-devices", "without devices that suit {}", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        if demand.claims or (demand.device_needs and self.cluster.table.listing):
            selected = self.attributes.matching(demand.shape.rules.node_terms)
            for subject, passes in self.columns.device_checks(demand, selected, emptied=True):
                yield Check(passes, subject)


class SharedClaims(DynamicFilter):
    """All users of a claim are on the node that has its devices."""

    reason = Reason("shared-claim", "away from the devices of claim {}", remote=True)
    unblocked_by = frozenset({Change.RELEASED, Change.FREED})
    monotone = True
    rules = ("claims",)

    def applies(self, ask: Ask) -> bool:
        return bool(ask.demand.shared_claims)

    def checks(self, ask: Ask) -> Iterator[Check]:
        for name in ask.demand.shared_claims:
            if homes := [node for node in self.columns.rows if node.has_claim(name)]:
                yield Check(self.columns.only(homes), name)

    def key(self, ask: Ask) -> Hashable:
        return None

    def traits(self, ask: Ask) -> Iterable[NDArray[np.integer]]:
        return (check.passes.astype(np.int64) for check in self.checks(ask))

    def proves_never(self, ask: Ask, gang: Needs) -> bool:
        return not list(self.checks(ask))  # Nobody has the claims, so only the plan gives a node.

    def lifted_by_eviction(self, ask: Ask) -> bool:
        return False


class VacatedClaims(NodeFilter):
    """A victim's replacement would keep the claim that they share, and its devices, for ever."""

    reason = Reason("claim-vacated", "where claim {} is being freed for another ask")
    rules = ("claims", "joins")

    def applies(self, ask: Ask) -> bool:
        return bool(ask.demand.shared_claims or ask.demand.shape.rules.joins)

    def checks(self, ask: Ask) -> Iterator[Check]:
        for name in (*ask.demand.shape.rules.joins, *ask.demand.shared_claims):
            nominated = {n for each in self.cluster.holds.nominations.values() for n in each.nodes}
            yield Check(~self.columns.only(n for n in nominated if n.is_vacating(name, ask)), name)

    def lifted_by_eviction(self, ask: Ask) -> bool:
        return False
