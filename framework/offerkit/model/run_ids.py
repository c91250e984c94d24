"""The id of a submitted run, and the selectors that wait for it."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from offerkit.model.applications import Application, Group
from offerkit.model.neighbours import Nearby

APP_ID = "{{APP_ID}}"


def new_run_id(name: str, random_hex: Callable[[int], str]) -> str:
    """Short enough to be a label's value, with or without a suffix."""
    return f"{name[:40]}-{random_hex(5)}"


def looks_like_run_id(text: str) -> bool:
    return re.search(r"-[0-9a-f]{10}$", text) is not None


def with_run_id(application: Application, run_id: str) -> Application:
    """Expands `{{APP_ID}}` in pod selectors, where a key of the pod's own labels has put it."""

    def expanded(nearby: Nearby) -> Nearby:
        if not nearby.selector.labels:
            return nearby
        labels = tuple(
            replace(item, values=tuple(value.replace(APP_ID, run_id) for value in item.values))
            for item in nearby.selector.labels
        )
        return replace(nearby, selector=replace(nearby.selector, labels=labels))

    def in_group(group: Group) -> Group:
        old = group.shape.rules
        changes = {
            key: tuple(
                expanded(t) if isinstance(t, Nearby) else replace(t, nearby=expanded(t.nearby))
                for t in terms
            )
            for key in ("affinity", "anti_affinity", "spread", "pod_preferences", "soft_spread")
            if (terms := getattr(old, key))
        }
        if not changes:
            return group
        return replace(group, shape=replace(group.shape, rules=replace(old, **changes)))

    return replace(application, groups=tuple(map(in_group, application.groups)))
