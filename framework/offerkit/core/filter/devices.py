"""Listed devices. Whether enough of them are free is part of a node's room."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from offerkit.core.filter.base import Check, DynamicFilter, StaticFilter
from offerkit.core.state.asks import Ask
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
        for subject, passes in self.columns.device_checks(demand, emptied=True):
            yield Check(passes, subject)


class SharedClaims(DynamicFilter):
    """All users of a claim are on the node that has its devices."""

    reason = Reason("shared-claim", "away from the devices of claim {}", remote=True)
    unblocked_by = frozenset({Change.ALLOCATED, Change.RELEASED, Change.FREED})
    monotone = True

    def applies(self, ask: Ask) -> bool:
        claims = ask.demand.claims
        return bool(claims) and any(claim.shared for claim in claims)

    def checks(self, ask: Ask) -> Iterator[Check]:
        for name in (claim.name for claim in ask.demand.claims if claim.shared):
            if homes := [node for node in self.cluster.table.listing if node.has_claim(name)]:
                yield Check(self.columns.only(homes), name)

    def key(self, ask: Ask) -> Hashable:
        return None

    def traits(self, ask: Ask) -> Iterable[NDArray[np.integer]]:
        return (check.passes.astype(np.int64) for check in self.checks(ask))

    def lifted_by_eviction(self, ask: Ask) -> bool:
        return False
