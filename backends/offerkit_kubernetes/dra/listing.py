"""A node with its judged devices: which are GPUs, and which resources they serve."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from offerkit.model.devices import Device
from offerkit.model.nodes import Node
from offerkit.model.resources import GPU, MAX_DEVICES, MILLI, can_be_asked_for
from offerkit_kubernetes.dra.classes import DeviceClass, by_resource
from offerkit_kubernetes.dra.matching import name_of
from offerkit_kubernetes.dra.slices import driver_of, set_of, text_of
from offerkit_kubernetes.requests import few_enough

_MIG_SLICES = 7
_GPU_DRIVER = "gpu."  # Then the vendor.


class Service(NamedTuple):
    """A class whose devices count as a resource."""

    resource: str  # As Kubernetes names it.
    class_name: str
    selection: str
    driver: str | None = None  # Set where only the class's name says that they are GPUs.

    @property
    def vendor(self) -> str | None:
        return self.resource.removesuffix("/gpu") if self.resource.endswith("/gpu") else None

    def among(self, devices: Sequence[Device]) -> list[Device]:
        matching = (device for device in devices if self.selection in device.selections)
        return [device for device in matching if self.driver in (None, driver_of(device))]


class Stock(NamedTuple):
    """What is judged of one node's devices."""

    devices: tuple[Device, ...]
    counters: dict[str, int]
    services: tuple[Service, ...]


class Listing(NamedTuple):
    node: Node
    classes: dict[str, str]  # By the resource that each serves, as the core names it.
    yielded: str | None = None  # The vendor whose GPUs are left to its device plugin.


def services_of(classes: Mapping[str, DeviceClass]) -> Iterator[Service]:
    for resource, name in sorted(by_resource(classes).items()):
        if "/" in resource and can_be_asked_for(resource):
            yield Service(resource, name, name_of(classes[name].expressions))
    for name in sorted(name for name in classes if name.startswith(_GPU_DRIVER)):
        resource = f"{name.removeprefix(_GPU_DRIVER)}/gpu"
        yield Service(resource, name, name_of(classes[name].expressions), name)


def _models(*devices: Device) -> tuple[str, ...]:
    return tuple(filter(None, (text_of(each, "productName") for each in devices)))[:1]


def _part(device: Device, totals: Mapping[str, int]) -> int:
    """Its mean fraction of its GPU's counters, so that parts which fit together make 1 at most."""
    drawn, sets = dict(device.counters), {set_of(name) for name, _ in device.counters}
    counters = ((name, whole) for name, whole in totals.items() if whole and set_of(name) in sets)
    if fractions := [Fraction(drawn.get(name, 0), whole) for name, whole in counters]:
        return min(sum(fractions) * MILLI // len(fractions), MILLI)
    slices = re.search(r"([0-9]{1,3})g\b", text_of(device, "profile"))
    return min(int(slices[1]) * MILLI // _MIG_SLICES, MILLI) if slices else 0


def _gpus_of(vendor: str, stock: Stock) -> dict[str, Device]:
    """That vendor's whole GPUs and their parts, by id, each with its worth."""
    services = (each for each in stock.services if each.vendor == vendor)
    whole = {device.id: device for each in services for device in each.among(stock.devices)}
    parents = {set_of(name): gpu for gpu in whole.values() for name, _ in gpu.counters}
    drivers = {_GPU_DRIVER + vendor, *map(driver_of, whole.values())}
    found = {key: replace(gpu, gpu=MILLI, models=_models(gpu)) for key, gpu in whole.items()}
    for device in (device for device in stock.devices if device.id not in whole):
        within = [parents[set_of(name)] for name, _ in device.counters if set_of(name) in parents]
        if within or (driver_of(device) in drivers and text_of(device, "type") == "mig"):
            worth = _part(device, stock.counters)
            found[device.id] = replace(device, gpu=worth, models=_models(device, *within))
    return found


def _plugins_vendor(node: Node) -> str | None:
    parts = (name.partition("/")[0] for name in node.resources if "/mig-" in name)
    return node.gpu_vendor if GPU in node.resources else next(parts, None)


def _find_gpus(stock: Stock, only: str | None) -> tuple[str | None, dict[str, Device]]:
    """A node has GPUs of one vendor. Any other's are devices like the rest."""
    vendors = [each.vendor for each in stock.services if each.vendor]
    drivers = (driver_of(each) for each in stock.devices if each.id.startswith(_GPU_DRIVER))
    vendors += (driver.removeprefix(_GPU_DRIVER) for driver in drivers)
    for vendor in [only] if only else dict.fromkeys(vendors):
        if gpus := _gpus_of(vendor, stock):
            return vendor, gpus
    return None, {}


def _served(node: Node, stock: Stock, vendor: str | None) -> dict[str, Service]:
    """Where a class names the GPU resource, a plain ask must get no device outside that class."""
    served: dict[str, Service] = {}
    for each in stock.services:
        resource = GPU if each.vendor else each.resource
        if each.vendor in (None, vendor) and resource not in node.resources:
            served.setdefault(resource, each)
    return served


def listing_of(node: Node, stock: Stock) -> Listing:
    plugins = _plugins_vendor(node)
    (vendor, gpus), yielded = _find_gpus(stock, plugins), None
    devices = {each.id: each for each in stock.devices} | gpus
    if plugins and gpus:
        devices = {key: each for key, each in devices.items() if key not in gpus}
        vendor, yielded = None, plugins
    resources, classes = dict(node.resources), {}
    for resource, service in _served(node, stock, vendor).items():
        if members := service.among(list(devices.values()))[:MAX_DEVICES]:
            resources[resource] = len(members) * (MILLI if resource == GPU else 1)
            classes[resource] = service.class_name
        devices |= {d.id: replace(d, selections=(resource, *d.selections)) for d in members}
    models = Counter(model for each in devices.values() for model in each.models)
    counters = {name for each in devices.values() for name, _ in each.counters}
    node = replace(
        node,
        resources=few_enough(resources),
        gpu_vendor=vendor or node.gpu_vendor,
        gpu_model=models.most_common(1)[0][0] if models else node.gpu_model,
        devices=tuple(devices.values()),
        counters=tuple((name, stock.counters[name]) for name in sorted(counters)),
    )
    return Listing(node, classes, yielded)
