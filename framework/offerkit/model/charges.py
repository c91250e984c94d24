"""What an attempt costs its queue for each second that it is on its node."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from offerkit.model.devices import Grant
from offerkit.model.gpu_models import dashed
from offerkit.model.nodes import Node
from offerkit.model.resources import CPU, GPU, Amounts


class Charge(Struct, frozen=True, cache_hash=True, gc=False, omit_defaults=True):
    """In thousandths."""

    cpu: int = 0
    gpus: tuple[tuple[str, int], ...] = ()  # By model. The empty one is not known.

    @property
    def gpu(self) -> int:
        return sum(amount for _, amount in self.gpus)


def charge_of(counted: Amounts, node: Node | None = None, grants: Sequence[Grant] = ()) -> Charge:
    """The charge for what a queue counts. A GPU goes by its device's product, else its node's."""
    cpu, left = counted.get(CPU, 0), counted.get(GPU, 0)
    model = node.gpu_names[0] if node and node.gpu_names else ""
    if not (left and grants and node):
        return _of_one_model(cpu, left, model)
    products = {device.id: device.models[0] for device in node.devices if device.models}
    gpus: Counter[str] = Counter()
    for grant in grants:
        gpus[dashed(products.get(grant.device, model))] += (part := min(grant.gpu, left))
        left -= part
    gpus[dashed(model)] += left
    return Charge(cpu, tuple(sorted((+gpus).items())))


@lru_cache(4096)
def _of_one_model(cpu: int, gpu: int, model: str) -> Charge:
    return Charge(cpu, ((dashed(model), gpu),) if gpu else ())
