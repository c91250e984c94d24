"""The names of GPU models, and the short ones that the settings give them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import translate
from typing import Annotated

from annotated_types import MaxLen, MinLen

from offerkit.model.fields import Text

ShortNames = Annotated[dict[Text, Annotated[tuple[Text, ...], MinLen(1), MaxLen(32)]], MaxLen(256)]


def dashed(name: str) -> str:
    """The spelling in which names are compared. A label has dashes where a driver has spaces."""
    return name.replace(" ", "-")


class GpuModels:
    """What each short name covers."""

    def __init__(self, short_names: Mapping[str, Sequence[str]]) -> None:
        self.patterns = {dashed(name): list(map(dashed, own)) for name, own in short_names.items()}
        self._covers = {
            name: re.compile("|".join(map(translate, own))).match
            for name, own in self.patterns.items()
        }

    def names(self, own: Iterable[str]) -> tuple[str, ...]:
        """All that a GPU with these names may be called: they, and then dashed and short ones."""
        own = [name for name in own if name]
        plain = list(map(dashed, own))
        short = (name for name, covers in self._covers.items() if any(map(covers, plain)))
        return tuple(dict.fromkeys([*own, *plain, *short]))

    def overlap(self, names: Iterable[str]) -> tuple[str, str] | None:
        """Two of these names that plainly stand for some of the same GPUs."""
        listed: dict[str, str] = {}
        for name in names:
            if (other := listed.setdefault(dashed(name), name)) != name:
                return other, name
        for key, name in listed.items():
            for wider in self.names([key, *self.patterns.get(key, ())]):
                if wider != key and wider in listed:
                    return listed[wider], name
        return None
