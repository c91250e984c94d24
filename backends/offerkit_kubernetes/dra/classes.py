"""DeviceClasses, and the extended resources that they serve."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import convert

from offerkit_kubernetes.api import Raw

Expressions = tuple[str, ...]


class DeviceClass(NamedTuple):
    expressions: Expressions
    resource: str  # Its `extendedResourceName`.
    config: list[Raw]
    created: str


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


def by_resource(classes: Mapping[str, DeviceClass]) -> dict[str, str]:
    """The class for each extended resource: as in Kubernetes the newest, then the first by name."""
    ranked = sorted(sorted(classes, reverse=True), key=lambda name: classes[name].created)
    return {classes[name].resource: name for name in ranked if classes[name].resource}
