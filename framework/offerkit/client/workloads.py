"""Sending a workload file to a server, so that errors and warnings name the file's lines."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from offerkit import responses
from offerkit.files.doubts import doubts
from offerkit.files.source import FilePath
from offerkit.files.workloads import Submitted as Entry
from offerkit.files.workloads import read_submissions
from offerkit.model.errors import InputError, NotFoundError, quote

if TYPE_CHECKING:
    from offerkit.client.client import Client, Submitted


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


def submit_file(client: "Client", path: FilePath) -> Iterator["Submitted"]:
    """Gives each run as soon as the server has it."""
    entries = read_submissions(path)
    _check_after(client, entries)
    for entry in entries:
        try:
            run = client.submit(entry.document)
        except InputError as error:
            raise type(error)(str(entry.refused(error)), error.field) from None
        own = doubts(entry.application, on_server=True)
        located = [str(entry.origin.mistake(message, field)) for field, message in own]
        run["warnings"] = [*located, *entry.further(run["warnings"])]
        yield run


def try_file(client: "Client", path: FilePath) -> responses.DryRun:
    entries = read_submissions(path)
    _check_after(client, entries)
    return client.dry_run([entry.document for entry in entries])
