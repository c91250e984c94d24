"""Workload files: one application per YAML document, or a trace of pods."""

from collections.abc import Callable, Iterator
from typing import Any

from offerkit.files.applications import ApplicationEntry
from offerkit.files.documents import line_of, read_documents
from offerkit.files.limits import MAX_WORKLOAD_EXECUTORS
from offerkit.files.source import FilePath, has_suffix, mistake
from offerkit.files.traces import read_pods
from offerkit.files.validation import validate
from offerkit.model.applications import Application
from offerkit.model.errors import InputError


def application_documents(path: FilePath) -> Iterator[Any]:
    """A list counts as several documents, since JSON has no other way to hold them."""
    for document in read_documents(path):
        yield from document if isinstance(document, list) else [document]


def _read_applications(path: FilePath) -> Iterator[tuple[int | None, Application]]:
    for document in application_documents(path):
        application = validate(ApplicationEntry, document, path).to_application()
        yield line_of(document, ["name"]), application


def read_workload(
    path: FilePath, check: Callable[[Application], None] = lambda application: None
) -> list[Application]:
    """`check` may refuse an application; its message gets the file and line."""
    applications: dict[str, Application] = {}
    executors = 0
    for line, application in (read_pods if has_suffix(path, ".csv") else _read_applications)(path):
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
    if not applications:
        raise mistake(path, None, "the file holds no application")
    return list(applications.values())
