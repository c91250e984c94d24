"""The routes under /v1/applications."""

import hashlib
from asyncio import wrap_future
from contextlib import suppress
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from offerkit.files.applications import ApplicationEntry, Count
from offerkit.files.validation import Schema
from offerkit.files.values import Name
from offerkit.model.errors import NotFoundError
from offerkit.model.requests import KillRun, Scale
from offerkit.model.runs import RunState
from offerkit.service.api.context import Context, Reader, Service, User, read_body, reply, takes
from offerkit.service.inbox import Submission
from offerkit.service.status import status

router = APIRouter(prefix="/v1/applications", tags=["applications"])

RunId = Annotated[str | None, Query(alias="id", description="A run other than the latest.")]


class ScaleEntry(Schema):
    group: Name
    count: Count
    remove: list[Count] = Field(default_factory=list)


def _status(
    service: Context, name: str, run_id: str | None, user: str | None, code: int = 200
) -> Response:
    return reply(status(*service.statuses.read(name, run_id), show_secrets=user is not None), code)


def _submission(service: Context, entry: ApplicationEntry, user: str) -> Submission:
    application = entry.to_application()
    service.check(application)
    fingerprint = hashlib.sha256(msgspec.json.encode(application, order="sorted")).hexdigest()
    return Submission(service.backend.prepare(application), user, fingerprint)


@router.post("", status_code=201, openapi_extra=takes(ApplicationEntry))
async def submit(request: Request, service: Service, user: User) -> Response:
    """201 once it is on disk; 200 if the same one is live; 409 if another has its name."""
    entry = await read_body(request, service, ApplicationEntry)
    submission = await run_in_threadpool(_submission, service, entry, user)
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
def kill(name: str, service: Service, user: User) -> Response:
    """Killing an application that has ended changes nothing."""
    run_id = None
    with suppress(NotFoundError):
        run_id = service.loop.inbox.change(KillRun(name)).result().id
    return _status(service, name, run_id, user)


@router.post("/{name}/scale", openapi_extra=takes(ScaleEntry))
async def scale(name: str, request: Request, service: Service, user: User) -> Response:
    """Sets a group's count. `remove` names the indexes to drop first."""
    entry = await read_body(request, service, ScaleEntry)
    change = Scale(name, entry.group, entry.count, tuple(entry.remove))
    run = await wrap_future(service.loop.inbox.change(change))
    return await run_in_threadpool(_status, service, name, run.id, user)
