"""The hash that tells a resubmission from a different application of the same name.

It is stored with each run, so its encoding is frozen: JSON with sorted keys, which leaves out a
field that has its default. A new field therefore needs no change here, and the tables never grow.
"""

import hashlib
from functools import cache
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from offerkit.model.applications import Application, Group, Mount
from offerkit.model.constraints import Constraint
from offerkit.model.neighbours import HostPort, Selector, Spread
from offerkit.model.selectors import Requirement, Toleration
from offerkit.model.shapes import Rules, Shape

# Stored fingerprints include these even at their defaults.
_ALWAYS: dict[type, str] = {
    Application: "submit_at",
    Constraint: "values",
    Group: "count min leader retries max_runtime grace_period preemptible may_preempt process "
    "labels",
    HostPort: "protocol address",
    Mount: "read_only",
    Requirement: "values on_name",
    Selector: "namespaces namespace_labels",
    Shape: "rules",
    Spread: "min_domains honour_labels honour_taints",
    Toleration: "key operator value effect toleration_seconds",
}
# They include these whenever the request spelt them out, which only `is` can tell.
_IF_SPELT_OUT: dict[type, str] = {Application: "queue", Rules: "gpu_vendor"}
# They lack these, whose keys were taken and ignored when the encoding was frozen.
_NEVER: dict[type, str] = {Rules: "pod_preferences soft_spread"}


class _Field(NamedTuple):
    name: str
    key: str
    default: object  # `NODEFAULT`, which equals no value, if it is always included.
    if_spelt_out: bool

    def counts(self, value: object) -> bool:
        return value is not self.default if self.if_spelt_out else value != self.default


def fingerprint_of(application: Application) -> str:
    return hashlib.sha256(msgspec.json.encode(_plain(application), order="sorted")).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, Struct):
        values = ((field, getattr(value, field.name)) for field in _fields(type(value)))
        return {field.key: _plain(inner) for field, inner in values if field.counts(inner)}
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, (tuple, list)):
        return list(map(_plain, value))
    return value


@cache
def _fields(kind: type[Struct]) -> list[_Field]:
    def listed(name: str, table: dict[type, str]) -> bool:
        return any(name in table.get(base, "").split() for base in kind.__mro__)

    fields = []
    for field in msgspec.structs.fields(kind):
        if listed(field.name, _NEVER):
            continue
        default = field.default_factory() if callable(field.default_factory) else field.default
        if listed(field.name, _ALWAYS):
            default = msgspec.NODEFAULT
        fields.append(
            _Field(field.name, field.encode_name, default, listed(field.name, _IF_SPELT_OUT))
        )
    return fields
