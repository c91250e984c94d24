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
from offerkit.model import explanations
from offerkit.model.applications import MAX_EXECUTORS, Application
from offerkit.model.errors import InputError, NotFoundError
from offerkit.model.runs import Run
from offerkit.model.settings import Settings
from offerkit.model.state import State
from offerkit.responses import DryRun, Explanation, Snapshot
from offerkit.service.access import User
from offerkit.service.api.context import Caller, Context, Reader, Service, read_body, reply, takes
from offerkit.service.api.openapi import gives
from offerkit.service.api.runs import RunId
from offerkit.service.api.submissions import to_submission, warnings
from offerkit.service.binding import stored_for
from offerkit.service.endings import explain_end
from offerkit.service.history import History

T = TypeVar("T")

router = APIRouter(tags=["questions"])


class DryRunEntry(Schema):
    most_entries = 2 * ApplicationEntry.most_entries

    applications: Annotated[list[ApplicationEntry], Field(min_length=1, max_length=100)]


async def _ask(service: Context, user: User | None, ask: Callable[[Question], T]) -> T:
    def use(state: State, settings: Settings) -> T:
        should_stop = service.copies.deadline(state)
        return ask(Question(state, settings, service.backend.capabilities, should_stop))

    return await service.copies.for_question(user, use)


@router.get("/v1/applications/{name}/explain", responses=gives(Explanation, fails=(404, 409)))
async def explain(
    name: str,
    service: Service,
    user: Reader,
    namespace: Annotated[str | None, Query(description="With it, the name is a pod's.")] = None,
    run_id: RunId = None,
) -> Response:
    """Why it waits, until when, and what would start it now; or how it ended.

    `text` has it all in words.
    """
    text = f"{namespace}/{name}" if namespace else name
    return reply(await explanation_of(service, user, text, run_id))


async def explanation_of(
    service: Context, user: User | None, text: str, run_id: str | None
) -> explanations.Explanation:
    history = service.statuses.history
    run = await run_in_threadpool(_by_id, history, text, run_id)
    if run is None or run.ended is None:
        wanted = await run_in_threadpool(_for_core, history, run) if run else text
        try:
            with service.copies.admit(user):
                answer = await service.copies.explain_at_once(wanted)
                answer = answer or await _ask(service, user, lambda asked: asked.explain(wanted))
            answer.paused = service.front.paused
            return explanations.in_words(answer)
        except NotFoundError:
            run = await run_in_threadpool(history.find, wanted)
            if run is None or run.ended is None:
                raise
    now = service.loop.clock.now()
    return await run_in_threadpool(explain_end, service.statuses, run, now)


def _by_id(history: History, text: str, run_id: str | None) -> Run | None:
    """The run, if it is named by its id. A name is for the core, as a live pod may have it."""
    if run_id is not None:
        return history.run(text, run_id)
    run = history.find(text)
    return run if run and run.application.name != text else None


def _for_core(history: History, run: Run) -> str:
    """Its id, unless another run has that as its name."""
    return run.id if history.run(run.id).id == run.id else run.application.name


@router.post(
    "/v1/dry-run", openapi_extra=takes(DryRunEntry), responses=gives(DryRun, fails=(403, 409))
)
async def dry_run(request: Request, service: Service, user: Caller) -> Response:
    """Where these would go if submitted now, in this order, and whom they would preempt."""
    with service.copies.admit(user):
        entries = (await read_body(request, service, DryRunEntry)).applications
        applications, doubts = await run_in_threadpool(_prepare, service, entries, user)
        known = await run_in_threadpool(stored_for, applications, service.statuses.history)
        answers = await _ask(service, user, lambda question: question.dry_run(applications, known))
    return reply({"applications": answers, "warnings": doubts})


def _prepare(
    service: Context, entries: list[ApplicationEntry], user: User
) -> tuple[list[Application], list[str]]:
    """The applications as they would be submitted, and the warnings about them."""
    if sum(group.count for entry in entries for group in entry.executors) > MAX_EXECUTORS:
        raise InputError(f"a dry run has at most {MAX_EXECUTORS:,} executors", "applications")
    given = [entry.to_application() for entry in entries]
    doubts = [
        f"applications[{place}].{text}"
        for place, application in enumerate(given)
        for text in warnings(service, application, given)
    ]
    return [to_submission(service, each, user).application for each in given], doubts


@router.get("/v1/snapshot", responses=gives(Snapshot, fails=[403]))
async def snapshot(service: Service, user: Caller) -> Response:
    """The text of each file of a snapshot, by its name."""
    user.must_be_admin()
    return reply({"files": await service.copies.for_snapshot(snapshot_files)})
