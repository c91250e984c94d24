"""The application that runs one command."""

import re
import secrets
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from offerkit.model.applications import ONE_OFF_LABEL
from offerkit.model.errors import InputError

Keys = dict[str, Any]

_GROUP = "main"
_RESOURCES = {"cpu": 1, "memory": "1Gi"}
_LONGEST_STEM = 24


def _given(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if value is not None}


def _new_name(program: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9]+", "-", PurePosixPath(program).name)[:_LONGEST_STEM].strip("-")
    return f"{stem or 'run'}-{secrets.token_hex(4)}"


def _after(text: str) -> Keys:
    application, _, when = text.partition(":")
    return _given({"application": application, "when": when or None})


def one_off(
    command: Sequence[str],
    resources: Keys,
    nodes: int,
    after: list[str],
    of_application: Keys,
    of_group: Keys,
) -> Keys:
    """A workload file's document. A key whose value is None keeps its default."""
    if isinstance(command, str) or not command:
        raise InputError("command: expected a list of a program and its arguments", "command")
    if nodes < 1:
        raise InputError("nodes: expected 1 or more", "nodes")
    group = {
        "name": _GROUP,
        "command": list(command),
        "resources": _RESOURCES | _given(resources),
        "retries": 0,
    } | _given(of_group)
    if "max_runtime" in group:
        group["on_timeout"] = "fail"
    if nodes > 1:
        group |= {"count": nodes, "min": nodes, "max_per_node": 1}
    return {
        "name": _new_name(str(command[0])),
        # With it, no live application is the same one, so a name in use is always refused.
        "labels": {ONE_OFF_LABEL: secrets.token_hex(8)},
        "after": [_after(each) for each in after],
        "on_failure": "fail",
        "executors": [group],
    } | _given(of_application)
