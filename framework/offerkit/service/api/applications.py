"""The routes under /v1/applications."""

from asyncio import wrap_future
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from offerkit.backend import Bounds
from offerkit.files.applications import ApplicationEntry
from offerkit.files.groups import Count
from offerkit.files.validation import Schema
from offerkit.files.values import Name
from offerkit.model.applications import MAX_EXECUTORS, MAX_INDEXES, Application
from offerkit.model.errors import InputError, NotFoundError
from offerkit.model.fingerprint import fingerprint_of
from offerkit.model.requests import KillRun, Scale
from offerkit.model.runs import Run, RunState
from offerkit.service.access import User, with_allowed_mounts
from offerkit.service.api.context import Caller, Context, Reader, Service, read_body, reply, takes
from offerkit.service.inbox import Rerun, Submission
from offerkit.service.status import status

router = APIRouter(prefix="/v1/applications", tags=["applications"])

RunId = Annotated[str | None, Query(alias="id", description="A run other than the latest.")]


class ScaleEntry(Schema):
    group: Name
    count: Count
    remove: list[Annotated[int, Field(ge=0, lt=MAX_INDEXES)]] = Field(
        default_factory=list, max_length=MAX_EXECUTORS
    )


def _status(
    service: Context, name: str, run_id: str | None, user: User | None, code: int = 200
) -> Response:
    run, executors = service.statuses.read(name, run_id)
    return reply(status(run, executors, show_secrets=user is not None and user.owns(run)), code)


def _own_run(service: Context, name: str, user: User) -> Run:
    run = service.statuses.run(name)
    user.must_own(run)
    return run


def _check(service: Context, application: Application) -> InputError | None:
    """Returns the refusal of a share of a GPU, since the backend may know a better reason."""
    try:
        service.check(application)
    except InputError as error:
        if not (error.field or "").endswith(".resources.gpu"):
            raise
        return error
    return None


def to_submission(service: Context, entry: ApplicationEntry, user: User) -> Submission:
    application = with_allowed_mounts(entry.to_application(), service.settings.allowed_mounts)
    no_shares = _check(service, application)
    user.must_have_queue(application.queue)
    queue = service.queue(application.queue)
    fingerprint = fingerprint_of(application)
    bounds = Bounds(user.admin, queue.namespace, queue.mesos_user, queue.mesos_role)
    prepared = service.backend.prepare(application, bounds)
    if no_shares:
        raise no_shares
    return Submission(prepared, user.name, fingerprint)


@router.post("", status_code=201, openapi_extra=takes(ApplicationEntry))
async def submit(request: Request, service: Service, user: Caller) -> Response:
    """201 once it is on disk; 200 if the same one is live; 409 if another has its name."""
    entry = await read_body(request, service, ApplicationEntry)
    submission = await run_in_threadpool(to_submission, service, entry, user)
    run, created = await wrap_future(service.loop.inbox.change(submission))
    code = 201 if created else 200
    return await run_in_threadpool(_status, service, entry.name, run.id, user, code)


@router.get("")
def list_applications(
    service: Service,
    user: Reader,
    state: RunState | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    before: Annotated[
        int | None, Query(ge=0, lt=2**63, description="The last page's `next`.")
    ] = None,
) -> Response:
    """Runs, newest first, with their executors counted by state."""
    return reply(service.statuses.page(state, before, limit))


@router.get("/{name}")
def get_application(
    name: str,
    service: Service,
    user: Reader,
    run_id: RunId = None,
    brief: Annotated[
        bool, Query(description="Count the executors instead of listing them.")
    ] = False,
) -> Response:
    return (
        reply(service.statuses.brief(name, run_id))
        if brief
        else _status(service, name, run_id, user)
    )


@router.delete("/{name}")
def kill(name: str, service: Service, user: Caller) -> Response:
    """Killing an application that has ended changes nothing."""
    run = _own_run(service, name, user)
    with suppress(NotFoundError):
        service.loop.inbox.change(KillRun(name, run.id, user.name)).result()
    return _status(service, name, run.id, user)


@router.post("/{name}/scale", openapi_extra=takes(ScaleEntry))
async def scale(name: str, request: Request, service: Service, user: Caller) -> Response:
    """Sets a group's count. `remove` names the indexes to drop first."""
    run = await run_in_threadpool(_own_run, service, name, user)
    entry = await read_body(request, service, ScaleEntry)
    change = Scale(name, entry.group, entry.count, tuple(entry.remove), run.id, by=user.name)
    await wrap_future(service.loop.inbox.change(change))
    return await run_in_threadpool(_status, service, name, run.id, user)


@router.post("/{name}/retry")
def retry(name: str, service: Service, user: Caller) -> Response:
    """Has an ended run go on, under its own id, with the executors that did not finish."""
    run = _own_run(service, name, user)
    if not run.outside:  # The core refuses those, with a better reason.
        user.must_have_queue(run.application.queue)
        service.check(with_allowed_mounts(run.application, service.settings.allowed_mounts))
    run = service.loop.inbox.change(Rerun(run, user.name)).result()
    retried = service.statuses.history.count_retried(run)
    return reply(status(*service.statuses.read(name, run.id), True) | {"retried": retried})
