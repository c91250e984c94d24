"""Workload files: one application per YAML document, or a trace of pods."""

from collections.abc import Callable, Iterator
from typing import Any

from offerkit.files.applications import ApplicationEntry
from offerkit.files.documents import line_of, read_documents
from offerkit.files.histories import find_history
from offerkit.files.limits import MAX_WORKLOAD_EXECUTORS
from offerkit.files.native import Sections, read_native
from offerkit.files.source import FilePath, Kept, has_suffix, mistake
from offerkit.files.traces import read_pods
from offerkit.files.validation import validate
from offerkit.model.applications import Application
from offerkit.model.errors import InputError
from offerkit.model.events import Event, WorkloadSeen

NO_APPLICATION = "the file holds no application"

Check = Callable[[Application], None]


def _read_applications(
    path: FilePath, documents: list[Any]
) -> Iterator[tuple[int | None, Application]]:
    for listed in documents:
        # A list counts as several documents, since JSON has no other way to hold them.
        for document in listed if isinstance(listed, list) else [listed]:
            application = validate(ApplicationEntry, document, path).to_application()
            yield line_of(document, ["name"]), application


def read_workload(path: FilePath, check: Check = lambda application: None) -> list[Application]:
    path = Kept(path)
    if find_history(path):
        raise mistake(path, None, "a job history can only be simulated")
    applications, events = read_work(path, check, {})
    if not applications:
        cause = "outside workloads can only be simulated" if events else NO_APPLICATION
        raise mistake(path, None, cause)
    return applications


def read_work(
    path: FilePath, check: Check, sections: Sections, cluster: FilePath | None = None
) -> tuple[list[Application], list[Event] | None]:
    """Applications, or the events of a file in a backend's own format.

    `check` may refuse an application; its message gets the file and line. If `cluster` is in the
    same backend's format, the events have its nodes, as they are for these workloads.
    """
    if has_suffix(path, ".csv"):
        return _checked(path, read_pods(path), check), None
    documents = read_documents(path)
    if cluster and not has_suffix(cluster, ".csv"):
        together = read_native(path, documents, sections, cluster) or []
        if any(isinstance(event, WorkloadSeen) for event in together):
            return [], together
    if (events := read_native(path, documents, sections)) is not None:
        return [], events
    return _checked(path, _read_applications(path, documents), check), None


def _checked(
    path: FilePath, listed: Iterator[tuple[int | None, Application]], check: Check
) -> list[Application]:
    applications: dict[str, Application] = {}
    executors = 0
    for line, application in listed:
        if application.name in applications:
            raise mistake(path, line, f"the name {application.name!r} is repeated", "name")
        executors += sum(group.count for group in application.groups)
        if executors > MAX_WORKLOAD_EXECUTORS:
            raise mistake(path, line, f"over the limit of {MAX_WORKLOAD_EXECUTORS:,} executors")
        try:
            check(application)
        except InputError as error:
            raise mistake(path, line, str(error), error.field) from None
        applications[application.name] = application
    return list(applications.values())
