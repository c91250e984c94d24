"""The part of a shape that listed devices may have to meet."""

from msgspec import Struct
from msgspec.structs import replace

from offerkit.model.devices import DeviceClaim, DeviceRequest
from offerkit.model.gpu_models import dashed
from offerkit.model.resources import CPU, GPU, MEMORY, PODS
from offerkit.model.shapes import Shape, Size


class DeviceNeeds(Struct, frozen=True, cache_hash=True):
    claims: tuple[DeviceClaim, ...] = ()
    amounts: Size = ()  # Each needs devices only on a node where they serve it.
    models: tuple[str, ...] = ()  # Of the GPUs among those.
    cap: int | None = None  # The most thousandths of a GPU for all the claims.
    tolerant: bool = False  # No taint keeps it from a device. It is for saying what is in the way.

    @property
    def is_intricate(self) -> bool:
        """Whether one executor's choice of devices can keep out another with the same needs."""
        requests = sum(len(each) for claim in self.claims for each in claim.requests)
        return bool(requests) and requests + len(self.amounts) > 1

    def parts(self) -> dict["DeviceNeeds", str]:
        """Ever stricter needs that end with these, each named for what it adds."""
        parts: dict[DeviceNeeds, str] = {}
        for claim in self.claims:
            name, loose = f"claim {claim.name}", replace(claim, constraints=())
            parts.setdefault(DeviceNeeds((_of_any_size(loose),), tolerant=True), name)
            parts.setdefault(DeviceNeeds((loose,), tolerant=True), f"the amounts in {name}")
            parts.setdefault(DeviceNeeds((loose,)), f"{name} and have no taint")
            attributes = " and ".join(each.attribute for each in claim.constraints)
            parts.setdefault(DeviceNeeds((claim,)), f"{name} in {attributes}")
        whole = "all its claims at once" if self.claims else "it"
        parts.setdefault(replace(self, cap=None, tolerant=not self.claims), whole)
        parts.setdefault(replace(self, cap=None), f"{whole} and have no taint")
        parts.setdefault(self, "its claims within its queue's limit")
        return parts


def _of_any_size(claim: DeviceClaim) -> DeviceClaim:
    def least(request: DeviceRequest) -> DeviceRequest:
        capacity = tuple((name, 0) for name, _ in request.capacity)
        return replace(request, count=request.count or 1, capacity=capacity)

    return replace(claim, requests=tuple(tuple(map(least, entry)) for entry in claim.requests))


def has_no_one_size(shape: Shape) -> bool:
    most = shape.rules.claimed_gpu
    return bool(most and shape.rules.claims) and most > dict(shape.resources).get(GPU, 0)


def has_alternatives(claims: tuple[DeviceClaim, ...]) -> bool:
    return any(len(entry) > 1 for claim in claims for entry in claim.requests)


def needs_of(shape: Shape) -> DeviceNeeds | None:
    rules = shape.rules
    apart = (CPU, MEMORY, PODS, GPU) if rules.claimed_gpu else (CPU, MEMORY, PODS)
    amounts = tuple(item for item in shape.resources if item[0] not in apart)
    if not (amounts or rules.claims):
        return None
    return DeviceNeeds(rules.claims, amounts, tuple(map(dashed, rules.gpu_models)), rules.claim_cap)
