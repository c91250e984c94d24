"""The routes that work on a copy of the core: explain, dry run and snapshot."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from offerkit.core.scheduler import Question
from offerkit.files.applications import ApplicationEntry
from offerkit.files.snapshots import snapshot_files
from offerkit.files.validation import Schema
from offerkit.model.applications import MAX_EXECUTORS, Application
from offerkit.model.errors import InputError, NotFoundError
from offerkit.model.explanations import Explanation, in_words
from offerkit.service.access import User
from offerkit.service.api.applications import to_submission
from offerkit.service.api.context import Caller, Context, Reader, Service, read_body, reply, takes

T = TypeVar("T")

router = APIRouter(tags=["questions"])


class DryRunEntry(Schema):
    most_entries = 2 * ApplicationEntry.most_entries

    applications: Annotated[list[ApplicationEntry], Field(min_length=1, max_length=100)]


async def _ask(service: Context, user: User | None, ask: Callable[[Question], T]) -> T:
    capabilities, should_stop = service.backend.capabilities, service.copies.deadline()
    return await service.copies.for_question(
        user, lambda state, settings: ask(Question(state, settings, capabilities, should_stop))
    )


@router.get("/v1/applications/{name}/explain")
async def explain(
    name: str,
    service: Service,
    user: Reader,
    namespace: Annotated[str | None, Query(description="With it, the name is a pod's.")] = None,
) -> Response:
    """Why it waits, until when, and what would start it now. `text` has it all in words."""
    wanted = f"{namespace}/{name}" if namespace else name
    try:
        with service.copies.admit(user):
            return reply(await _ask(service, user, lambda question: question.explain(wanted)))
    except NotFoundError as error:
        try:
            run = await run_in_threadpool(service.statuses.run, wanted)
        except NotFoundError:
            raise error from None
        return reply(in_words(Explanation(name, run.application.queue, run.state)))


@router.post("/v1/dry-run", openapi_extra=takes(DryRunEntry))
async def dry_run(request: Request, service: Service, user: Caller) -> Response:
    """Where these would go if submitted now, in this order, and whom they would preempt."""
    with service.copies.admit(user):
        applications = await _read_applications(request, service, user)
        answers = await _ask(service, user, lambda question: question.dry_run(applications))
    return reply({"applications": answers})


async def _read_applications(request: Request, service: Context, user: User) -> list[Application]:
    entries = (await read_body(request, service, DryRunEntry)).applications
    if sum(group.count for entry in entries for group in entry.executors) > MAX_EXECUTORS:
        raise InputError(f"a dry run has at most {MAX_EXECUTORS:,} executors", "applications")
    applications = []
    for entry in entries:
        applications.append(
            (await run_in_threadpool(to_submission, service, entry, user)).application
        )
    return applications


@router.get("/v1/snapshot")
async def snapshot(service: Service, user: Caller) -> Response:
    """The text of each file of a snapshot, by its name."""
    user.must_be_admin()
    return reply({"files": await service.copies.for_snapshot(snapshot_files)})
