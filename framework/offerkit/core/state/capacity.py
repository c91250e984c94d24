"""Fitting one executor into the capacity of one node."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import chain, count, islice

from offerkit.core.state.devices.needs import has_alternatives, has_no_one_size, needs_of
from offerkit.core.state.devices.stock import Stock
from offerkit.model.devices import Grant
from offerkit.model.ports import (
    ANY_PORT,
    Ranges,
    count_ports,
    each_port,
    first_missing,
    without_ports,
)
from offerkit.model.resources import GPU, MILLI, PODS, add_amounts
from offerkit.model.shapes import Shape

# Table columns beside the resources. A resource's name has no space, so none can clash.
WHOLE_GPUS = "whole gpus"
GPU_SHARE = "gpu share"
PORTS = "any ports"

Devices = tuple[int, ...]  # Of the GPUs that a node only counts.
Grants = tuple[Grant, ...]  # Of the devices that it lists.
Choice = tuple[Devices, Grants]
NamedPorts = tuple[tuple[str, int], ...]

_SUBJECTS = {WHOLE_GPUS: GPU, GPU_SHARE: GPU, PORTS: "ports"}


def subject_of(column: str) -> str:
    """The resource that a column stands for, as users know it."""
    return _SUBJECTS.get(column, column)


class Demand:
    """A shape, taken apart for fitting. Asks of equal shapes share one, so it never changes."""

    __slots__ = (
        "amounts",
        "claims",
        "columns",
        "device_needs",
        "fixed_ports",
        "has_dearer_ways",
        "host_ports",
        "names_ports_or_claims",
        "per_device",
        "shape",
        "share",
        "shared_claims",
        "whole",
    )

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.amounts = dict(shape.resources)
        self.amounts.setdefault(PODS, 1)
        # Amounts of GPU are thousandths: so many whole devices, or a share of one.
        self.whole, self.share = divmod(self.amounts.get(GPU, 0), MILLI)
        self.per_device = self.share or MILLI
        self.claims, self.device_needs = shape.rules.claims, needs_of(shape)
        self.shared_claims = [claim.name for claim in self.claims if claim.shared]
        self.has_dearer_ways = has_alternatives(self.claims) or has_no_one_size(shape)
        self.fixed_ports = tuple(sorted(port for _, port in shape.ports if port != ANY_PORT))
        self.host_ports = [p.port for p in shape.rules.host_ports if p.protocol == "TCP"]
        self.names_ports_or_claims = bool(shape.ports or self.host_ports or self.claims)
        extra = {WHOLE_GPUS: self.whole, GPU_SHARE: self.share, PORTS: len(shape.ports)}
        self.columns = self.amounts | {name: need for name, need in extra.items() if need}


demand_of = lru_cache(4096)(Demand)


def wanted_ports(demands: Collection[Demand]) -> frozenset[int]:
    """The ports that some of them must have, and that one which takes any port should leave."""
    if all(len(each.shape.ports) == len(each.fixed_ports) for each in demands):
        return frozenset()
    return frozenset(port for each in demands for port in (*each.fixed_ports, *each.host_ports))


class Capacity:
    """Free amounts, the free thousandths of each GPU, and free ports."""

    __slots__ = ("amounts", "devices", "ports", "stock")

    def __init__(self, amounts: dict[str, int], devices: list[int], ports: Ranges) -> None:
        self.amounts = amounts
        self.devices = devices
        self.ports = ports
        self.stock: Stock | None = None  # Only a `StockedCapacity` has one.

    def copy(self) -> "Capacity":
        return Capacity(self.amounts.copy(), self.devices.copy(), self.ports)

    def fits(self, demand: Demand) -> bool:
        amounts = self.amounts
        for name, amount in demand.amounts.items():
            if amounts.get(name, 0) < amount:
                return False
        listed = self.stock or demand.claims
        has_devices = self.devices_fit(demand) if listed else self.gpus_fit(demand)
        return has_devices and (not demand.shape.ports or self._ports_fit(demand))

    def devices_fit(self, demand: Demand) -> bool:
        return not demand.claims and self.gpus_fit(demand)

    def gpus_fit(self, demand: Demand) -> bool:
        if demand.share:
            return bool(self.devices) and max(self.devices) >= demand.share
        return self.devices.count(MILLI) >= demand.whole

    def _ports_fit(self, demand: Demand) -> bool:
        enough = count_ports(self.ports) >= len(demand.shape.ports)
        return enough and not first_missing(self.ports, demand.fixed_ports)

    def tightest_devices(self, demand: Demand) -> Devices:
        """The fullest device that fits a share, or the first untouched ones."""
        devices = self.devices
        if demand.share:
            return (devices.index(min([free for free in devices if free >= demand.share])),)
        if demand.whole <= 1:
            return (devices.index(MILLI),) if demand.whole else ()
        return tuple([index for index, free in enumerate(devices) if free == MILLI][: demand.whole])

    def count_by_amounts(self, demand: Demand, most: int) -> int:
        """How many executors its amounts have room for, up to `most`."""
        amounts = self.amounts
        for name, amount in demand.amounts.items():
            if (fit := amounts[name] // amount) < most:
                most = fit
        return most

    def tightest_in_turn(self, demand: Demand, most: int) -> list[Devices]:
        """`tightest_devices` for as many as fit, up to `most`. It minds neither ports nor stock."""
        most, share, whole = self.count_by_amounts(demand, most), demand.share, demand.whole
        if not (share or whole):
            return [()] * most
        if not share:
            untouched = [index for index, free in enumerate(self.devices) if free == MILLI]
            return list(zip(*[iter(untouched[: most * whole])] * whole, strict=False))
        found: list[Devices] = []
        for free, index in sorted(zip(self.devices, count())):
            if free >= share:
                found += [(index,)] * (free // share)
        return found[:most]

    def choose(self, demand: Demand, gpus: Devices) -> Choice:
        """All the devices of a demand that fits, given the GPUs that it should have."""
        return gpus, ()

    def choices(self, demand: Demand, every_way: bool) -> Iterator[Choice]:
        """Each way that leaves other remainders, or with `every_way` other devices."""
        return (self.choose(demand, gpus) for gpus in self._gpu_choices(demand))

    def _gpu_choices(self, demand: Demand) -> list[Devices]:
        """The tightest comes first."""
        if not demand.share:
            return [self.tightest_devices(demand)]
        remainders = sorted({free for free in self.devices if free >= demand.share})
        return [(self.devices.index(free),) for free in remainders]

    def first_ports(self, demand: Demand, wanted: Collection[int] = ()) -> NamedPorts:
        """The fixed ports, and the lowest free ones for the rest. Those `wanted` are taken last."""
        if not demand.shape.ports:
            return ()
        free = without_ports(self.ports, demand.fixed_ports)
        last = (port for port in sorted(wanted) if not first_missing(free, (port,)))
        spare = chain(each_port(without_ports(free, wanted)), last)
        return tuple((name, port or next(spare)) for name, port in demand.shape.ports)

    def take(self, demand: Demand, gpus: Devices, ports: NamedPorts, grants: Grants = ()) -> None:
        amounts = self.amounts
        for name, amount in demand.amounts.items():
            amounts[name] -= amount
        for device in gpus:
            self.devices[device] -= demand.per_device
        if ports or demand.host_ports:
            self.ports = without_ports(self.ports, [port for _, port in ports] + demand.host_ports)

    def try_take(self, demand: Demand, wanted: Collection[int] = ()) -> bool:
        fits = self.fits(demand)
        if fits:
            gpus, grants = self.choose(demand, self.tightest_devices(demand))
            self.take(demand, gpus, self.first_ports(demand, wanted), grants)
        return fits

    def try_take_all(self, demands: list[Demand]) -> bool:
        wanted = wanted_ports(demands)
        return all(self.try_take(each, wanted) for each in demands)

    def columns(self) -> dict[str, int]:
        return self.amounts | {PORTS: count_ports(self.ports)}

    def subtract_clamped(self, demand: Demand) -> None:
        """Takes away as much of `demand` as is free."""
        add_amounts(self.amounts, demand.amounts, -1)
        if self.gpus_fit(demand):
            for device in self.tightest_devices(demand):
                self.devices[device] -= demand.per_device
        else:
            # Any device may be the first to empty, so no remainder can be given away.
            self.devices = [0] * len(self.devices)
            self.amounts[GPU] = 0
        self.amounts = {name: max(amount, 0) for name, amount in self.amounts.items()}
        if demand.shape.ports:
            spare = without_ports(self.ports, demand.fixed_ports)
            wanted = len(demand.shape.ports) - len(demand.fixed_ports)
            self.ports = without_ports(spare, islice(each_port(spare), wanted))
