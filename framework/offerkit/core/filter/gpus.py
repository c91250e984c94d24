"""The kind of GPU."""

from collections.abc import Iterator

from offerkit.core.filter.base import Check, StaticFilter
from offerkit.core.filter.size import Size
from offerkit.core.state.capacity import Demand
from offerkit.core.state.reasons import Reason
from offerkit.model.gpu_models import dashed
from offerkit.model.resources import GPU


class HasGpus(StaticFilter):
    """Rules out nodes without GPUs first, so that they are not said to have another kind."""

    reason = Size.reason

    def checks(self, demand: Demand) -> Iterator[Check]:
        if GPU in demand.amounts:
            yield Check(self.columns.has_enough(self.columns.total, GPU, 1), GPU)


class GpuVendor(StaticFilter):
    reason = Reason("gpu-vendor", "with GPUs of another vendor", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        if GPU in demand.amounts and not demand.shape.rules.claimed_gpu:
            yield Check(self.attributes.field("gpu_vendor").among([demand.shape.rules.gpu_vendor]))


class GpuModel(StaticFilter):
    reason = Reason("gpu-model", "with another GPU model", lasting=True)

    def checks(self, demand: Demand) -> Iterator[Check]:
        if GPU in demand.amounts and (models := demand.shape.rules.gpu_models):
            wanted, column = set(map(dashed, models)), self.attributes.field("gpu_names")
            yield Check(column.where(lambda names: not wanted.isdisjoint(names or [""])))
