"""Nodes, and offers of what is free on them."""

from msgspec import Struct

from offerkit.model.devices import Device, Holding, Quantities
from offerkit.model.ports import Ranges
from offerkit.model.resources import DEFAULT_GPU_VENDOR
from offerkit.model.selectors import Taint

HOSTNAME_LABEL = "kubernetes.io/hostname"  # Every backend sets it, so it works as a topology key.
NOT_READY, UNREACHABLE = "not ready", "unreachable"


class Part(Struct, frozen=True):
    """Room on a node that only these pools draw on. Where there are parts, one is that of all."""

    pools: tuple[str, ...]
    resources: tuple[tuple[str, int], ...]
    ports: Ranges = ()


class Node(Struct, frozen=True, omit_defaults=True):
    name: str
    resources: dict[str, int]
    ports: Ranges = ()
    gpu_vendor: str = DEFAULT_GPU_VENDOR
    gpu_model: str = ""
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    schedulable: bool = True
    host: str = ""  # An address that peers can reach; the name need not resolve.
    maintenance: tuple[float, float | None] | None = None  # When its window starts and ends.
    closed: bool = False  # By the core, for maintenance. Unlike a cordon, no toleration opens it.
    parts: tuple[Part, ...] = ()
    trouble: str = ""  # `NOT_READY` or `UNREACHABLE`, if it is either.
    attach_limits: tuple[tuple[str, int], ...] = ()  # The most volumes of each driver.
    features: tuple[str, ...] = ()  # What its own software can do, as `Rules.features` names it.
    devices: tuple[Device, ...] = ()  # If any are GPUs, `resources` has just so many.
    counters: Quantities = ()  # What devices that overlap, as a GPU and its parts do, draw on.
    whole_gpus: bool = False  # Those that it only counts cannot be shared, on any backend.
    # By the core: all that its GPUs may be called, with their own name first. The core also makes
    # `gpu_model` the one of these that some queue limits.
    gpu_names: tuple[str, ...] = ()

    @property
    def is_cordoned(self) -> bool:
        """Whether someone has closed it, as far as its trouble lets that be seen."""
        return not (self.schedulable or self.trouble)


class Cordon(Struct, frozen=True):
    """An operator's word on a node, as a request and as its record."""

    node: str
    closed: bool = True
    drain: bool = False


class Offer(Struct, frozen=True, gc=False):
    """What is free on one node.

    A standing offer replaces the node's last one and outlives launches. `counted` lists the
    attempts that it has already subtracted; the core subtracts its others.

    Exclusive offers never overlap each other or a launch, so they need no `counted`. Those of
    one node and `pool` add up, and one accept never spans two pools.

    `holdings` say who has the node's `devices`, and overrule the amount of any GPUs among those.
    If they name an attempt as a user, they have all its grants.
    """

    id: str
    node: str
    resources: dict[str, int]
    ports: Ranges = ()
    counted: frozenset[str] = frozenset()
    pool: str = ""
    holdings: tuple[Holding, ...] = ()
