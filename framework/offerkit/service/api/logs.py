"""The route that passes an attempt's output from the backend to the caller."""

from collections.abc import AsyncIterator
from typing import Annotated

import anyio
from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from offerkit.backend import Logs
from offerkit.model.errors import NotFoundError, quote, suggest
from offerkit.model.runs import Attempt, Executor
from offerkit.service.api.context import Caller, Service

router = APIRouter(tags=["applications"])


def _choose(
    executors: list[Executor], group: str | None, index: int, number: int | None
) -> Attempt:
    groups = list(dict.fromkeys(executor.group for executor in executors))
    group = group or next(iter(groups), "")
    if group not in groups:
        raise NotFoundError(f"no group is named {quote(group)}{suggest(group, groups)}", "group")
    executor = next((e for e in executors if (e.group, e.index) == (group, index)), None)
    if executor is None:
        raise NotFoundError(f"there is no executor {group}/{index}", "index")
    attempts = [attempt for attempt in executor.attempts if number in (None, attempt.number)]
    if not attempts:
        which = "yet" if number is None else number
        raise NotFoundError(f"{group}/{index} has no attempt {which}", "attempt")
    return attempts[-1]


async def _pass_on(logs: Logs) -> AsyncIterator[bytes]:
    # A limiter of its own, so that quiet logs never use up the threads of other routes.
    limiter = anyio.CapacityLimiter(1)
    try:
        while chunk := await anyio.to_thread.run_sync(
            next, logs.chunks, b"", abandon_on_cancel=True, limiter=limiter
        ):
            yield chunk
    finally:
        logs.close()


@router.get("/v1/applications/{name}/logs")
def logs(
    name: str,
    service: Service,
    user: Caller,
    group: Annotated[str | None, Query(description="The first group, if left out.")] = None,
    index: int = 0,
    attempt: Annotated[int | None, Query(description="From 0; the latest, if left out.")] = None,
    follow: bool = False,
) -> StreamingResponse:
    run, executors = service.statuses.read(name)
    user.must_own(run)
    stream = service.backend.logs(_choose(executors, group, index, attempt), follow)
    headers = {"X-Content-Type-Options": "nosniff"}
    return StreamingResponse(_pass_on(stream), media_type="text/plain", headers=headers)
