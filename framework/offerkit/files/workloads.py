"""Workload files: one application per YAML document, or a trace of pods."""

from collections.abc import Iterable, Iterator
from os import fspath
from typing import NamedTuple

from offerkit.files.applications import ApplicationEntry
from offerkit.files.doubts import Doubt, Warn, Warnings, doubts
from offerkit.files.histories import find_history
from offerkit.files.limits import MAX_WORKLOAD_EXECUTORS
from offerkit.files.native import Sections, read_native
from offerkit.files.origins import Origin, read_origin
from offerkit.files.source import FilePath, Kept, StandardInput, has_suffix, mistake
from offerkit.files.traces import read_pods
from offerkit.files.validation import validate_at
from offerkit.files.writing import Document, application_document
from offerkit.model.applications import Application
from offerkit.model.errors import InputError
from offerkit.model.events import Event, WorkloadSeen
from offerkit.model.pipelines import CycleInputError, in_order

NO_APPLICATION = "the file holds no application"


class Submitted(NamedTuple):
    """An application, and where its file has it."""

    application: Application
    origin: Origin
    warnings: Warnings  # Of the whole file.

    @property
    def document(self) -> Document:
        """What to send to a server."""
        return application_document(self.application)

    def refused(self, error: InputError) -> InputError:
        """The refusal of a server or a core, with the file and the line of the key to blame."""
        cause = str(error).removeprefix(f"{error.field}: ")
        return self.origin.mistake(cause, error.field)

    def further(self, warnings: Iterable[str]) -> list[str]:
        """Those of a server's warnings that the file alone did not give, with their lines."""
        known = doubts(self.application, on_server=True)
        told = (Doubt(*text.partition(": ")[::2]) for text in warnings)
        return self.warnings.texts(self.origin, (doubt for doubt in told if doubt not in known))


def read_submissions(path: FilePath, warn: Warn | None = None) -> list[Submitted]:
    """What `submit` sends, in that order. The path `-` is standard input."""
    path = Kept(StandardInput() if fspath(path) == "-" else path)
    if find_history(path):
        raise mistake(path, None, "a job history can only be simulated")
    listed, events = read_work(path, {}, Warnings(warn))
    if not listed:
        cause = "outside workloads can only be simulated" if events else NO_APPLICATION
        raise mistake(path, None, cause)
    for application, origin, warnings in listed:
        warnings.add(origin, doubts(application, on_server=True))
    return listed


def read_workload(path: FilePath) -> list[Application]:
    return [each.application for each in read_submissions(path)]


def read_work(
    path: FilePath, sections: Sections, warnings: Warnings, cluster: FilePath | None = None
) -> tuple[list[Submitted], list[Event] | None]:
    """Applications in the order to submit them, or the events of a file in a backend's own format.

    If `cluster` is in the same backend's format, the events have its nodes, as they are for these
    workloads.
    """
    if has_suffix(path, ".csv"):
        pods = (Submitted(pod, Origin(path, row=line), warnings) for line, pod in read_pods(path))
        return _in_order(pods), None
    file = read_origin(path)
    if cluster and not has_suffix(cluster, ".csv"):
        together = read_native(file, sections, cluster) or []
        if any(isinstance(event, WorkloadSeen) for event in together):
            return [], together
    if (events := read_native(file, sections)) is not None:
        return [], events
    return _in_order(_read_applications(file, warnings)), None


def _read_applications(file: Origin, warnings: Warnings) -> Iterator[Submitted]:
    for document in file.items():
        # A list counts as several documents, since JSON has no other way to hold them.
        for origin in document.items() if isinstance(document.value, list) else [document]:
            yield Submitted(
                validate_at(ApplicationEntry, origin).to_application(), origin, warnings
            )


def _in_order(listed: Iterable[Submitted]) -> list[Submitted]:
    by_name: dict[str, Submitted] = {}
    executors = 0
    for each in listed:
        application, origin, _ = each
        if by_name.setdefault(application.name, each) is not each:
            raise origin.mistake(f"the name {application.name!r} is repeated", "name")
        for place, group in enumerate(application.groups):
            if (executors := executors + group.count) > MAX_WORKLOAD_EXECUTORS:
                cause = f"over the limit of {MAX_WORKLOAD_EXECUTORS:,} executors"
                raise origin.mistake(cause, at=f"executors[{place}].count")
    try:
        ordered = in_order([each.application for each in by_name.values()])
    except CycleInputError as error:
        raise by_name[error.application].refused(error) from None
    return [by_name[application.name] for application in ordered]
