"""The route that passes an attempt's output from the backend to the caller."""

from functools import partial
from typing import Annotated

import anyio
from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse, StreamingResponse
from starlette.types import Send

from offerkit.backend import Logs
from offerkit.model.errors import NotFoundError, quote, suggest
from offerkit.model.runs import Attempt, Executor, Run
from offerkit.service.api.context import Context, Service
from offerkit.service.api.openapi import errors
from offerkit.service.api.runs import OwnRun
from offerkit.service.history import History

router = APIRouter(tags=["applications"])


def _executor(history: History, run: Run, group: str | None, index: int) -> Executor:
    groups = [name for name, size in run.sizes.items() if size]
    group = group or next(iter(groups), "")
    if group not in groups:
        raise NotFoundError(f"no group is named {quote(group)}{suggest(group, groups)}", "group")
    if executor := history.executor(run, group, index):
        return executor
    raise NotFoundError(f"there is no executor {group}/{index}", "index")


def _attempt(run: Run, executor: Executor, number: int | None) -> Attempt:
    if attempts := [each for each in executor.attempts if number in (None, each.number)]:
        return attempts[-1]
    none = "has no attempt yet" if run.ended is None else "never started"
    cause = none if number is None else f"has no attempt {number}"
    raise NotFoundError(f"{executor.group}/{executor.index} {cause}", "attempt")


def find_attempt(
    history: History, run: Run, group: str | None, index: int, number: int | None
) -> Attempt:
    return _attempt(run, _executor(history, run, group, index), number)


class _LogResponse(StreamingResponse):
    """It is left unfinished if the term ends, so that the caller does not take it for whole."""

    def __init__(self, logs: Logs, service: Context) -> None:
        super().__init__((), media_type="text/plain", headers={"X-Content-Type-Options": "nosniff"})
        self._logs, self._service = logs, service

    async def stream_response(self, send: Send) -> None:
        logs, inbox = self._logs, self._service.loop.inbox
        # A limiter of its own, so that quiet logs never use up the threads of other routes.
        read = partial(
            anyio.to_thread.run_sync, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
        )
        self._service.open_logs.add(logs)
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            while not inbox.closed and (chunk := await read(next, logs.chunks, b"")):
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            if not inbox.closed:
                await send({"type": "http.response.body"})
        finally:
            self._service.open_logs.discard(logs)
            logs.close()


@router.get(
    "/v1/applications/{name}/logs", response_class=PlainTextResponse, responses=errors(403, 404)
)
def logs(
    run: OwnRun,
    service: Service,
    group: Annotated[str | None, Query(description="The first group, if left out.")] = None,
    index: int = 0,
    attempt: Annotated[int | None, Query(description="From 0; the latest, if left out.")] = None,
    follow: bool = False,
    tail: Annotated[
        int | None, Query(ge=0, lt=2**31, description="Begin so many lines before the end.")
    ] = None,
) -> StreamingResponse:
    """What one attempt has written."""
    chosen = find_attempt(service.statuses.history, run, group, index, attempt)
    backend = service.backend
    stream = backend.logs(chosen, follow) if tail is None else backend.tail(chosen, follow, tail)
    return _LogResponse(stream, service)
