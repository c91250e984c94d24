"""DeviceClasses and DeviceTaintRules, and the resources that classes serve."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import convert

from offerkit.model.selectors import Taint
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.dra.slices import read_taints

Expressions = tuple[str, ...]


class DeviceClass(NamedTuple):
    expressions: Expressions
    resource: str  # Its `extendedResourceName`.
    config: list[Raw]
    created: str


class TaintRule(NamedTuple):
    taint: Taint
    driver: str | None
    pool: str | None
    device: str | None
    # Only 1.34 has these two.
    class_name: str | None
    expressions: Expressions

    def names(self, device_id: str) -> bool:
        driver, _, rest = device_id.partition("/")
        pool, _, device = rest.rpartition("/")
        pairs = ((self.driver, driver), (self.pool, pool), (self.device, device))
        return all(wanted in (None, name) for wanted, name in pairs)


def read_expressions(holder: Raw) -> Expressions:
    return tuple(convert(each["cel"]["expression"], str) for each in holder.get("selectors") or ())


def read_device_class(raw: Raw) -> DeviceClass:
    spec = raw.get("spec") or {}
    return DeviceClass(
        read_expressions(spec),
        convert(spec.get("extendedResourceName") or "", str),
        spec.get("config") or [],
        str(raw["metadata"].get("creationTimestamp") or ""),
    )


def read_taint_rule(raw: Raw) -> TaintRule | None:
    """One without a selector taints nothing, and one with an empty selector everything."""
    selector, taints = raw["spec"].get("deviceSelector"), read_taints([raw["spec"]["taint"]])
    if selector is None or not taints:
        return None
    driver, pool, device = (selector.get(key) for key in ("driver", "pool", "device"))
    class_name = selector.get("deviceClassName")
    return TaintRule(taints[0], driver, pool, device, class_name, read_expressions(selector))


def by_resource(classes: Mapping[str, DeviceClass]) -> dict[str, str]:
    """The class for each extended resource: as in Kubernetes the newest, then the first by name."""
    ranked = sorted(sorted(classes, reverse=True), key=lambda name: classes[name].created)
    return {classes[name].resource: name for name in ranked if classes[name].resource}
