"""What one executor needs. Shapes are hashable, so equal shapes share work."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from offerkit.model.constraints import Constraint
from offerkit.model.devices import DeviceClaim, Grant
from offerkit.model.neighbours import HostPort, Nearby, PodPreference, Spread
from offerkit.model.resources import DEFAULT_GPU_VENDOR, GPU, Amounts
from offerkit.model.selectors import Preference, Term, Toleration

Size = tuple[tuple[str, int], ...]  # The resources of a shape.


class Topology(Struct, frozen=True, omit_defaults=True):
    """The node labels of which an application's executors must, or should, share one value."""

    required: str | None = None
    preferred: str | None = None
    scope: str = ""  # Among outside workloads, it holds for those of a run with an equal one.


class Rules(Struct, frozen=True, cache_hash=True, omit_defaults=True):
    """Where an executor may go, however much is free."""

    gpu_vendor: str = DEFAULT_GPU_VENDOR
    gpu_models: tuple[str, ...] = ()
    # A node must match one term of every entry.
    node_terms: tuple[tuple[Term, ...], ...] = ()
    preferences: tuple[Preference, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    max_per_node: int | None = None
    affinity: tuple[Nearby, ...] = ()
    anti_affinity: tuple[Nearby, ...] = ()
    spread: tuple[Spread, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    volumes: tuple[str, ...] = ()  # The names that `VolumeChanged` uses.
    blocked: str | None = None  # Why it may go nowhere, such as a feature that is not built.
    topology: Topology | None = None  # The same in every group of an application.
    # The soft rules about neighbours. They only choose among the nodes that fit.
    pod_preferences: tuple[PodPreference, ...] = ()
    soft_spread: tuple[Spread, ...] = ()
    features: tuple[str, ...] = ()  # A node must have them all.
    claims: tuple[DeviceClaim, ...] = ()
    # The most thousandths of a GPU that its claims can come to. With any, the shape's own `gpu`
    # asks for nothing more: it is the least that they take, in whole GPUs or else as one share.
    claimed_gpu: int = 0
    unservable: tuple[str, ...] = ()  # Its resources that it cannot take from listed devices.
    joins: tuple[str, ...] = ()  # Its claims that have their devices, as `Holding` names them.
    claim_cap: int | None = None  # Set by the core: the most GPU that `claims` may be given.


class Shape(Struct, frozen=True, cache_hash=True, omit_defaults=True):
    resources: Size
    ports: tuple[tuple[str, int], ...] = ()  # By name; 0 takes any free port.
    rules: Rules = Rules()


NO_RULES = Rules()


def make_shape(
    resources: Amounts, ports: Mapping[str, int] | None = None, rules: Rules = NO_RULES
) -> Shape:
    """Sorts and drops zeros, so that equal needs give equal shapes."""
    amounts = tuple(sorted(item for item in resources.items() if item[1]))
    return Shape(amounts, tuple(sorted((ports or {}).items())), rules)


def gpu_of(shape: Shape, grants: Sequence[Grant] = ()) -> int:
    """The thousandths of a GPU that an executor has with these grants, or without any may get."""
    most = shape.rules.claimed_gpu
    plain = 0 if most else dict(shape.resources).get(GPU, 0)
    return plain + (sum(grant.gpu for grant in grants if grant.claim) if grants else most)
