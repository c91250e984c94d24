"""Input that is legal, and probably not what was meant. It gets a warning, never a refusal."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from os import fspath
from typing import NamedTuple

from offerkit.files.origins import Origin
from offerkit.model.applications import Application, Group, OnTimeout, When
from offerkit.model.queues import QueueSettings
from offerkit.model.resources import CPU, MEMORY, MILLI, Amounts

Warn = Callable[[str], None]
FindApplication = Callable[[str], Application | None]

MOST_DOUBTS = 20  # Of one application, and of one file.

_MEBIBYTE = 1 << 20
_SIZES = (MEMORY, "disk", "ephemeral-storage")
_ONLY_FAKE = "only simulate and the fake backend read this"


class Doubt(NamedTuple):
    field: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"


def doubts(
    application: Application,
    on_server: bool,
    backend: str | None = None,
    find: FindApplication = lambda name: None,
) -> list[Doubt]:
    """`backend` is the server's, if known. `find` gives an application that `after` names."""
    found = []
    if on_server and application.submit_at:
        found.append(Doubt("submit_at", "only simulate reads this; a server takes it at once"))
    for place, each in enumerate(application.after):
        awaited = find(each.application)
        if each.when is When.FINISHED and awaited and _never_finishes(awaited):
            message = f"{awaited.name} is a service, which never finishes; try when: ended"
            found.append(Doubt(f"after[{place}]", message))
    for place, group in enumerate(application.groups):
        idle = _unread(group) if backend not in (None, "fake") else ()
        found += _within(f"executors[{place}]", (*_of_group(group), *idle))
    return found[:MOST_DOUBTS]


def node_doubts(place: int, resources: Amounts) -> list[Doubt]:
    return _within(f"nodes[{place}].resources", _of_amounts(resources, too_many_cpus=2000))


def queue_doubts(queues: Sequence[QueueSettings]) -> Iterator[Doubt]:
    for place, queue in enumerate(queues):
        own = [
            *_within("guaranteed", _of_amounts(queue.guaranteed)),
            *_within("max", _of_amounts(queue.max)),
        ]
        yield from _within(f"queues[{place}]", (*own, *queue_doubts(queue.queues)))


def _within(parent: str, found: Iterable[Doubt]) -> list[Doubt]:
    return [Doubt(f"{parent}.{field}", message) for field, message in found]


def _never_finishes(application: Application) -> bool:
    """A leader's end is the application's, whatever else still runs."""
    groups = [group for group in application.groups if group.count]
    return any(group.is_service for group in groups) and not any(
        group.leader and not group.is_service for group in groups
    )


def _of_amounts(amounts: Amounts, too_many_cpus: float = math.inf) -> Iterator[Doubt]:
    for name, amount in amounts.items():
        if name in _SIZES:
            yield from _of_size(name, amount)
        # Real counts this high come from powers of two, and thousandths are round.
        elif name == CPU and amount >= too_many_cpus * MILLI and amount % (50 * MILLI) == 0:
            cpus = amount // MILLI
            yield Doubt(name, f"{cpus} is that many whole CPUs; did you mean {cpus}m?")


def _of_size(field: str, amount: int) -> Iterator[Doubt]:
    """Slurm and Mesos count in megabytes, of which the largest machines have a few million."""
    if amount < 4 * _MEBIBYTE and amount % _MEBIBYTE:
        unit = "Gi" if amount <= 128 else "Mi"
        yield Doubt(field, f"{amount} is that many bytes; did you mean {amount}{unit}?")


def _of_group(group: Group) -> Iterator[Doubt]:
    yield from _within("resources", _of_amounts(dict(group.shape.resources), too_many_cpus=250))
    yield from _of_size("shm", group.process.shm or 0)
    if group.on_timeout is OnTimeout.FAIL and group.max_runtime is None:
        yield Doubt("on_timeout", "it does nothing without max_runtime")
    command = group.process.command
    if isinstance(command, tuple) and re.match(r"[\w.-]+ ", command[0]):
        yield Doubt("command[0]", "a list is not split at spaces; give one item for each word")
    fake = group.process.blocks.get("fake", {})
    if beyond := [index for index in fake.get("indexes", ()) if index >= group.count]:
        yield Doubt("fake.indexes", f"there is no executor {beyond[0]}, as indexes count from 0")


def _unread(group: Group) -> Iterator[Doubt]:
    # Beside a limit it is no slip, but one file for both uses.
    if group.process.runs_for is not None and group.max_runtime is None:
        yield Doubt("runs_for", f"{_ONLY_FAKE}; a limit is max_runtime")
    if "fake" in group.process.blocks:
        yield Doubt("fake", _ONLY_FAKE)


def _has_unit(origin: Origin, field: str) -> bool:
    """Only the file tells a small size that was meant, such as 512Ki, from a bare number."""
    typed = origin.find(field) if field.rpartition(".")[2] in (*_SIZES, "shm") else None
    return isinstance(typed, str) and typed[-1:].isalpha()


class Warnings:
    """The first doubts about one file, each with its line."""

    def __init__(self, warn: Warn | None = None) -> None:
        self._warn = warn
        self._room = MOST_DOUBTS + 1  # The last only says that there are more.

    def texts(self, origin: Origin, found: Iterable[Doubt]) -> list[str]:
        meant = (doubt for doubt in found if not _has_unit(origin, doubt.field))
        texts = [str(origin.mistake(why, field)) for field, why in islice(meant, self._room)]
        self._room -= len(texts)
        if texts and not self._room:
            texts[-1] = f"{fspath(origin.path)}: further warnings are left out"
        return texts

    def add(self, origin: Origin, found: Iterable[Doubt]) -> None:
        if self._warn:
            for text in self.texts(origin, found):
                self._warn(text)
