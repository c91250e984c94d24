"""The routes under /v1/applications."""

from asyncio import wrap_future
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from offerkit.files.applications import ApplicationEntry
from offerkit.files.groups import Count
from offerkit.files.validation import Schema
from offerkit.files.values import Name
from offerkit.model.applications import MAX_EXECUTORS, MAX_INDEXES
from offerkit.model.errors import NotFoundError
from offerkit.model.requests import KillRun, Scale
from offerkit.model.runs import ExecutorState, RunState
from offerkit.responses import Accepted, Brief, BriefAccepted, BriefRetried, Page, Retried, Status
from offerkit.service.api.context import (
    Caller,
    Reader,
    Service,
    after_a_change,
    read_body,
    reply,
    takes,
)
from offerkit.service.api.openapi import gives
from offerkit.service.api.runs import IsBrief, OwnRun, RunId, describe
from offerkit.service.api.submissions import check_retry, to_submission, warnings
from offerkit.service.inbox import Rerun
from offerkit.service.run_filter import RunFilter

router = APIRouter(prefix="/v1/applications", tags=["applications"])

_MOST_REPEATS = 32  # Of one parameter.


class ScaleEntry(Schema):
    group: Name
    count: Count
    remove: list[Annotated[int, Field(ge=0, lt=MAX_INDEXES)]] = Field(
        default_factory=list, max_length=MAX_EXECUTORS
    )


@router.post(
    "",
    status_code=201,
    openapi_extra=takes(ApplicationEntry),
    responses=gives(Accepted, BriefAccepted, statuses=(200, 201), fails=(403, 409, 507)),
)
async def submit(
    request: Request, service: Service, user: Caller, brief: IsBrief = False
) -> Response:
    """201 once it is on disk; 200 if the same one is live; 409 if another has its name."""
    entry = await read_body(request, service, ApplicationEntry)
    application = await run_in_threadpool(entry.to_application)
    submission = await run_in_threadpool(to_submission, service, application, user)
    doubts = await run_in_threadpool(warnings, service, application)
    run, created = await wrap_future(service.loop.inbox.change(submission))

    def answer() -> Response:
        status = describe(service, run.id, run.id, user, brief)
        return reply({**status, "warnings": doubts}, 201 if created else 200)

    with after_a_change():
        return await run_in_threadpool(answer)


@router.get("", responses=gives(Page))
def list_applications(
    service: Service,
    user: Reader,
    state: Annotated[tuple[RunState, ...], Query(description="Any of these.")] = (),
    name: Annotated[str | None, Query(description="Every run of a name, or one by id.")] = None,
    queue: Annotated[str | None, Query(description="With the queues in it.")] = None,
    owner: str | None = None,
    label: Annotated[
        tuple[str, ...],
        Query(max_length=_MOST_REPEATS, description="All of these, each `key=value` or `key`."),
    ] = (),
    since: Annotated[
        float | None,
        Query(ge=0, allow_inf_nan=False, description="Leaves out what ended more seconds ago."),
    ] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    before: Annotated[
        int | None, Query(ge=0, lt=2**63, description="The last page's `next`.")
    ] = None,
) -> Response:
    """Runs, newest first, with their executors counted by state."""
    now = service.loop.clock.now()
    wanted = RunFilter(state, name, queue, owner, label, None if since is None else now - since)
    return reply(service.statuses.page(wanted, before, limit, now))


@router.get("/{name}", responses=gives(Status, Brief, fails=[404]))
def get_application(
    name: str,
    service: Service,
    user: Reader,
    run_id: RunId = None,
    brief: IsBrief = False,
    state: Annotated[
        tuple[ExecutorState, ...], Query(description="List only the executors in any of these.")
    ] = (),
) -> Response:
    """The newest run of a name, or else the run with that id."""
    return reply(describe(service, name, run_id, user, brief, state))


@router.delete("/{name}", responses=gives(Status, Brief, fails=(403, 404, 507)))
def kill(run: OwnRun, service: Service, user: Caller, brief: IsBrief = False) -> Response:
    """Killing an application that has ended changes nothing."""
    with suppress(NotFoundError):
        service.loop.inbox.change(KillRun(run.application.name, run.id, user.name)).result()
    with after_a_change():
        return reply(describe(service, run.id, run.id, user, brief))


@router.post(
    "/{name}/scale",
    openapi_extra=takes(ScaleEntry),
    responses=gives(Status, Brief, fails=(403, 404, 507)),
)
async def scale(
    run: OwnRun, request: Request, service: Service, user: Caller, brief: IsBrief = False
) -> Response:
    """Sets a group's count. `remove` names the indexes to drop first."""
    entry, name = await read_body(request, service, ScaleEntry), run.application.name
    if run.ended is not None:
        raise NotFoundError(f"{name} ({run.id}) has ended, so it cannot be scaled")
    change = Scale(name, entry.group, entry.count, tuple(entry.remove), run.id, by=user.name)
    await wrap_future(service.loop.inbox.change(change))
    with after_a_change():
        status = await run_in_threadpool(describe, service, run.id, run.id, user, brief)
    return await run_in_threadpool(reply, status)


@router.post("/{name}/retry", responses=gives(Retried, BriefRetried, fails=(403, 404, 409, 507)))
def retry(run: OwnRun, service: Service, user: Caller, brief: IsBrief = False) -> Response:
    """Has an ended run go on, under its own id, with the executors that did not finish."""
    check_retry(service, run, user)
    run = service.loop.inbox.change(Rerun(run, user.name)).result()
    with after_a_change():
        retried = service.statuses.history.count_retried(run)
        return reply({**describe(service, run.id, run.id, user, brief), "retried": retried})
