"""DeviceTaintRules, which add taints that never show in a slice."""

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from offerkit.model.devices import Device
from offerkit.model.selectors import Taint
from offerkit_kubernetes.api import Raw
from offerkit_kubernetes.dra.classes import DeviceClass, Expressions, read_expressions
from offerkit_kubernetes.dra.matching import Matcher, Selection
from offerkit_kubernetes.dra.slices import read_taints


class TaintRule(NamedTuple):
    taint: Taint
    driver: str | None
    pool: str | None
    device: str | None
    # Only 1.34 has these two.
    class_name: str | None
    expressions: Expressions


class Tainting(NamedTuple):
    rule: TaintRule
    selection: Selection | None

    def covers(self, device: Device, selections: Container[str]) -> bool:
        """A rule whose selectors are not judged, as they may never be, covers all that it could."""
        rule, selection = self
        driver, _, rest = device.id.partition("/")
        pool, _, name = rest.rpartition("/")
        pairs = ((rule.driver, driver), (rule.pool, pool), (rule.device, name))
        named = all(wanted in (None, given) for wanted, given in pairs)
        return named and not (selection and selection.ready and selection.name not in selections)


def read_taint_rule(raw: Raw) -> TaintRule | None:
    """One without a selector taints nothing, and one with an empty selector everything."""
    selector, taints = raw["spec"].get("deviceSelector"), read_taints([raw["spec"]["taint"]])
    if selector is None or not taints:
        return None
    driver, pool, device = (selector.get(key) for key in ("driver", "pool", "device"))
    class_name = selector.get("deviceClassName")
    return TaintRule(taints[0], driver, pool, device, class_name, read_expressions(selector))


def taintings(
    rules: Iterable[TaintRule], classes: Mapping[str, DeviceClass], matcher: Matcher
) -> Iterator[Tainting]:
    """A rule for a class that does not exist taints nothing."""
    for rule in rules:
        if (named := classes.get(rule.class_name or "")) or not rule.class_name:
            expressions = (named.expressions if named else ()) + rule.expressions
            yield Tainting(rule, matcher.want(expressions) if expressions else None)
