"""Devices that a node lists one by one, claims for them, and who has got which."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from offerkit.model.resources import GPU, MILLI
from offerkit.model.selectors import Taint, Toleration

MAX_GRANTS = 32  # Of one claim, as in Kubernetes.

Quantities = tuple[tuple[str, int], ...]

_FINE = 10 * MILLI  # A capacity with this many steps can be cut to any thousandth.


class Consumable(Struct, frozen=True, omit_defaults=True):
    """One capacity of a device, and the amounts in which a shareable one hands it out."""

    name: str
    value: int
    default: int | None = None  # What a request that does not name it takes. Otherwise all.
    least: int = 0
    most: int | None = None
    step: int = 1  # Counted from `least`.
    values: tuple[int, ...] = ()  # If any, the only amounts, in rising order.

    def rounded(self, amount: int | None) -> int | None:
        """What a request for this much takes, if it can be met at all."""
        if amount is None:
            amount = self.value if self.default is None else self.default
        elif self.values:
            amount = next((each for each in self.values if each >= amount), self.value + 1)
        else:
            amount = self.least - min(self.least - amount, 0) // self.step * self.step
        return amount if amount <= min(self.value, self.most or self.value) else None

    @property
    def _slack(self) -> int:
        return self.step if not self.values and self.step * _FINE <= self.value else 0

    def part(self, thousandths: int) -> int | None:
        """What that share takes. Fine steps round down, so that shares which sum to 1 all fit."""
        if self._slack and thousandths < MILLI:
            return self.rounded(self.value * thousandths // MILLI - self.step + 1)
        return self.rounded(-(-self.value * thousandths // MILLI))

    def thousandths(self, amount: int) -> int:
        """The share that an amount is, rounded down. It undoes `part`."""
        slack = self._slack * MILLI - 1 if self._slack and amount else 0
        return min((amount * MILLI + slack) // self.value, MILLI) if self.value else 0


class Device(Struct, frozen=True, omit_defaults=True):
    """One device of a node.

    A selection that is named after one of the node's resources serves that resource: whoever asks
    for the resource there gets so many of its devices. So the selection `gpu` is the whole GPUs.
    """

    id: str
    selections: tuple[str, ...] = ()  # The sets that it is in. A request names one.
    gpu: int = 0  # The thousandths of a GPU that all of it counts as.
    models: tuple[str, ...] = ()  # What `gpu_models` may call it, its product name first.
    attributes: tuple[tuple[str, str | int], ...] = ()
    capacity: tuple[Consumable, ...] = ()  # A share is measured by the first.
    shareable: bool = False
    taints: tuple[Taint, ...] = ()
    counters: Quantities = ()  # What it takes of `Node.counters` while anyone has it.
    partial: bool = False  # Devices that belong with it have yet to be listed.

    def consumed_by(self, asked: Mapping[str, int]) -> Quantities | None:
        """What a request for these amounts takes of each capacity, if the device is large enough.

        An unshareable device is taken whole, which is `()`.
        """
        values = {each.name: each.value for each in self.capacity}
        if any(values.get(name, -1) < amount for name, amount in asked.items()):
            return None
        if not self.shareable:
            return ()
        return _all_or_none((c.name, c.rounded(asked.get(c.name))) for c in self.capacity)

    def consumed_by_part(self, thousandths: int) -> Quantities | None:
        """As `consumed_by`, for that share of every capacity. A share never takes all of it."""
        if not (self.shareable and self.capacity):
            return () if thousandths == MILLI else None
        if thousandths == MILLI:  # As much as one request may have.
            largest = ((c, min(c.value, c.most or c.value)) for c in self.capacity)
            return _all_or_none(
                (c.name, c.values[-1] if c.values else most - (most - c.least) % c.step)
                for c, most in largest
            )
        consumed = _all_or_none((c.name, c.part(thousandths)) for c in self.capacity)
        return consumed if consumed and consumed[0][1] < self.capacity[0].value else None

    def worth(self, consumed: Quantities) -> int:
        """The thousandths of a GPU that taking this much of it counts as."""
        if not (consumed and self.capacity):
            return self.gpu
        measure = self.capacity[0]
        return self.gpu * measure.thousandths(dict(consumed).get(measure.name, 0)) // MILLI


def _all_or_none(amounts: Iterable[tuple[str, int | None]]) -> Quantities | None:
    listed = list(amounts)
    met = tuple((name, amount) for name, amount in listed if amount is not None)
    return met if len(met) == len(listed) else None


def gpus_in(devices: Iterable[Device]) -> list[Device]:
    return [device for device in devices if GPU in device.selections]


class DeviceRequest(Struct, frozen=True, omit_defaults=True):
    """So many different devices of one selection."""

    name: str
    selection: str
    count: int | None = 1  # `None` is all that the node has, and at least one.
    capacity: Quantities = ()  # The least of each device, and the share of a shareable one.
    tolerations: tuple[Toleration, ...] = ()


class DeviceConstraint(Struct, frozen=True, omit_defaults=True):
    """The devices of some requests all have an attribute, with one value or each with another."""

    attribute: str
    requests: tuple[str, ...] = ()  # None stands for all.
    distinct: bool = False


class DeviceClaim(Struct, frozen=True, cache_hash=True, omit_defaults=True):
    """Devices of one node that an executor must have, and that nobody has chosen yet."""

    name: str
    requests: tuple[tuple[DeviceRequest, ...], ...]  # Of each entry, the first that can be met.
    constraints: tuple[DeviceConstraint, ...] = ()
    shared: bool = False  # Every executor with a claim of this name gets the same devices.


class Grant(Struct, frozen=True, omit_defaults=True):
    """One device, or a share of one, for one request."""

    device: str
    request: str = ""  # Or the resource that it serves,
    claim: str = ""  # in which case there is no claim.
    consumed: Quantities = ()  # Without any, all of the device.
    gpu: int = 0  # What its executor is charged. Only one user of a shared claim is.
    shared: bool = False  # As its claim is.


class Holding(Struct, frozen=True, omit_defaults=True):
    """The devices that one claim has, whoever chose them. It keeps them while it has any user."""

    claim: str  # As a shared `DeviceClaim` would be named.
    grants: tuple[Grant, ...]
    users: tuple[str, ...] = ()  # Attempts' ids. Any other id stands for foreign work.
