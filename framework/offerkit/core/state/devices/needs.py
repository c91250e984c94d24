"""The part of a shape that listed devices may have to meet."""

from msgspec import Struct

from offerkit.model.devices import DeviceClaim
from offerkit.model.gpu_models import dashed
from offerkit.model.resources import CPU, GPU, MEMORY, PODS
from offerkit.model.shapes import Shape, Size


class DeviceNeeds(Struct, frozen=True, cache_hash=True):
    claims: tuple[DeviceClaim, ...] = ()
    amounts: Size = ()  # Each needs devices only on a node where they serve it.
    models: tuple[str, ...] = ()  # Of the GPUs among those.

    @property
    def is_intricate(self) -> bool:
        """Whether one executor's choice of devices can keep out another with the same needs."""
        requests = sum(len(each) for claim in self.claims for each in claim.requests)
        return bool(requests) and requests + len(self.amounts) > 1


def needs_of(shape: Shape) -> DeviceNeeds | None:
    rules = shape.rules
    apart = (CPU, MEMORY, PODS, GPU) if rules.claimed_gpu else (CPU, MEMORY, PODS)
    amounts = tuple(item for item in shape.resources if item[0] not in apart)
    models = tuple(map(dashed, rules.gpu_models))
    return DeviceNeeds(rules.claims, amounts, models) if amounts or rules.claims else None
