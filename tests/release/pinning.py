"""Compares what the product shows now with what the release showed. Additions pass."""

import re
from pathlib import Path
from typing import Literal, get_origin

import pytest
import yaml

from offerkit.model.commands import Command
from offerkit.model.events import Event

PINS = Path(__file__).parent / "pins"
_NAMES = {str: "str", int: "int", float: "float", bool: "bool", type(None): "null"}


class _Dumper(yaml.SafeDumper):
    def represent_data(self, data):
        """What is short goes on one line."""
        node = super().represent_data(data)
        node.flow_style = len(repr(data)) < 100
        return node


def check(name, current):
    """Fails on anything that `pins/NAME.yaml` has and `current` lacks. Records a missing file."""
    path = PINS / f"{name}.yaml"
    if not path.exists():
        path.write_text(yaml.dump(current, Dumper=_Dumper, sort_keys=False, width=200))
        pytest.fail(f"recorded {path.name}; keep it only if this was a release's code")
    lost = list(losses(yaml.safe_load(path.read_text()), current, name))
    assert not lost, "\n".join(lost)


def losses(pinned, current, where=""):
    """A mapping may gain keys, and a list named `optional` may grow at its end."""
    if isinstance(pinned, dict) and isinstance(current, dict):
        for key, value in pinned.items():
            if key in current:
                yield from losses(value, current[key], f"{where} > {key}")
            else:
                yield f"{where} > {key} is gone"
    elif isinstance(pinned, list) and isinstance(current, list):
        kept = current[: len(pinned)] if where.endswith("> optional") else current
        if len(kept) != len(pinned):
            yield f"{where} was {pinned}, and is {current}"
        else:
            for place, (old, new) in enumerate(zip(pinned, kept, strict=True)):
                yield from losses(old, new, f"{where}[{place}]")
    elif (type(pinned), pinned) != (type(current), current):
        yield f"{where} was {pinned!r}, and is {current!r}"


def outline(*values):
    """The keys and types of JSON values, with the items of lists merged into one.

    `KEY?` is a key that only some items have, and `or` has the types beside a mapping or list.
    """
    mappings = [value for value in values if isinstance(value, dict)]
    lists = [value for value in values if isinstance(value, list)]
    names = sorted({_NAMES[type(value)] for value in values if type(value) in _NAMES})
    scalars = "|".join(name for name in names if name != "int" or "float" not in names)
    forms = [scalars] if scalars else []
    if mappings:
        forms.append({})
        for key in dict.fromkeys(key for mapping in mappings for key in mapping):
            found = [mapping[key] for mapping in mappings if key in mapping]
            forms[-1][key if len(found) == len(mappings) else f"{key}?"] = outline(*found)
    if lists:
        items = [item for listed in lists for item in listed]
        forms.append([outline(*items)] if items else [])
    return forms[0] if len(forms) == 1 else {"or": forms}


def members(values):
    """A set, in a form that may gain members."""
    return dict.fromkeys(values, True)


def type_name(hint):
    """Without modules, and without the members of what may gain some."""
    if get_origin(hint) is Literal:
        return "Literal"
    text = hint.__name__ if type(hint) is type else repr(hint)
    text = text.replace(repr(Event), "Event").replace(repr(Command), "Command")
    return re.sub(r"<(?:class|enum) '|'>|(?:\w+\.)+", "", text)
