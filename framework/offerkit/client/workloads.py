"""Sending a workload file to a server, so that errors and warnings name the file's lines."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from offerkit import responses
from offerkit.files.doubts import Warn
from offerkit.files.source import FilePath
from offerkit.files.workloads import Submitted as Entry
from offerkit.files.workloads import read_submissions
from offerkit.model.errors import InputError, NotFoundError, quote

if TYPE_CHECKING:
    from offerkit.client.client import Client, Submitted

_PLACED = re.compile(r"applications\[([0-9]+)\]\.(.*)", re.S)  # As a dry run names a field.


def _ignore(warning: str) -> None:
    pass


def _check_after(client: "Client", entries: list[Entry]) -> None:
    """Refuses an unknown name while nothing of the file is submitted."""
    known = {entry.application.name for entry in entries}
    for entry in entries:
        for place, each in enumerate(entry.application.after):
            try:
                if each.application not in known:
                    client.status(each.application, brief=True)
            except NotFoundError:
                message = f"no application is named {quote(each.application)}"
                raise entry.refused(InputError(message, f"after[{place}]")) from None
            known.add(each.application)


def _read(client: "Client", path: FilePath, warn: Warn) -> list[Entry]:
    entries = read_submissions(path, warn)
    _check_after(client, entries)
    return entries


def submit_file(client: "Client", path: FilePath, warn: Warn = _ignore) -> Iterator["Submitted"]:
    """Gives each run as soon as the server has it."""
    for entry in _read(client, path, warn):
        try:
            run = client.submit(entry.document)
        except InputError as error:
            raise type(error)(str(entry.refused(error)), error.field) from None
        for warning in entry.further(run["warnings"]):
            warn(warning)
        yield run


def try_file(client: "Client", path: FilePath, warn: Warn = _ignore) -> responses.DryRun:
    entries = _read(client, path, warn)
    try:
        answer = client.dry_run([entry.document for entry in entries])
    except InputError as error:
        if placed := _PLACED.fullmatch(error.field or ""):
            entry, field = entries[int(placed[1])], placed[2]
        elif len(entries) == 1:
            entry, field = entries[0], error.field
        else:
            raise
        cause = InputError(str(error).removeprefix(f"{error.field}: "), field)
        raise type(error)(str(entry.refused(cause)), field) from None
    for placed in filter(None, map(_PLACED.fullmatch, answer["warnings"])):
        for warning in entries[int(placed[1])].further([placed[2]]):
            warn(warning)
    return answer
