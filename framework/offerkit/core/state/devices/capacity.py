"""The capacity of a node that lists devices."""

from collections.abc import Iterator

from offerkit.core.state.capacity import Capacity, Choice, Demand, Devices, Grants, NamedPorts
from offerkit.core.state.devices.search import DeviceSearch, first_way
from offerkit.core.state.devices.stock import Stock
from offerkit.model.ports import Ranges
from offerkit.model.resources import GPU


class StockedCapacity(Capacity):
    """Where GPUs are listed, `devices` and their amount follow from the stock.

    They are what someone could get, which taints and selections may lower for any one demand.
    """

    __slots__ = ()
    stock: Stock

    def __init__(self, amounts: dict[str, int], devices: list[int], ports: Ranges, stock: Stock):
        super().__init__(amounts, devices, ports)
        self.stock = stock
        self._follow_stock()

    def _follow_stock(self) -> None:
        if gpus := self.stock.inventory.gpus:
            self.devices = list(map(self.stock.free_gpu, gpus))
            self.amounts[GPU] = sum(self.devices)

    def copy(self) -> "StockedCapacity":
        amounts, devices = self.amounts.copy(), self.devices.copy()
        return StockedCapacity(amounts, devices, self.ports, self.stock.copy())

    def devices_fit(self, demand: Demand) -> bool:
        needs = demand.device_needs
        return self.gpus_fit(demand) and not (needs and first_way(self.stock, needs) is None)

    def choose(self, demand: Demand, gpus: Devices) -> Choice:
        """Of listed GPUs, `gpus` says only how full a one a share should have."""
        remainder = self.devices[gpus[0]] if demand.share else None
        way = first_way(self.stock, demand.device_needs, remainder) if demand.device_needs else None
        return () if self.stock.inventory.gpus else gpus, way.grants if way else ()

    def choices(self, demand: Demand, every_way: bool) -> Iterator[Choice]:
        if not (every_way and demand.device_needs):
            return super().choices(demand, every_way)
        counted = [()] if self.stock.inventory.gpus else self._gpu_choices(demand)
        ways = DeviceSearch(self.stock, demand.device_needs).ways()
        return ((gpus, way.grants) for way in ways for gpus in counted)

    def take(self, demand: Demand, gpus: Devices, ports: NamedPorts, grants: Grants = ()) -> None:
        super().take(demand, gpus, ports)
        self.stock.take(grants)
        self._follow_stock()

    def subtract_clamped(self, demand: Demand) -> None:
        super().subtract_clamped(demand)
        if needs := demand.device_needs:
            if way := first_way(self.stock, needs):
                self.stock.take(way.grants)
            else:  # Any that suits it may be the first to come free.
                slots = self.stock.inventory.slots(needs)
                self.stock.close(o.place for s in slots for a in s.alternatives for o in a.options)
        self._follow_stock()
