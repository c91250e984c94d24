"""What the routes share: the service's parts, who is calling, and how bodies come and go."""

import gc
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import anyio
import msgspec
from fastapi import Depends, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool

from offerkit.backend import Backend
from offerkit.core.scheduler import ClusterView, Containment, Views
from offerkit.files.documents import parse_json
from offerkit.files.validation import validate
from offerkit.model.applications import Application
from offerkit.model.errors import InputError, OperationError
from offerkit.model.queues import QueueSettings
from offerkit.model.server_settings import ServerSettings
from offerkit.model.settings import Settings
from offerkit.model.state import State
from offerkit.service.access import Tokens, User
from offerkit.service.loop import Loop
from offerkit.service.sign_in import SignIn
from offerkit.service.status import Statuses

log = logging.getLogger(__name__)

T = TypeVar("T")

_MOST_COPIES = 5


@dataclass
class Context:
    loop: Loop
    backend: Backend
    statuses: Statuses
    settings: ServerSettings
    tokens: Tokens
    check: Callable[[Application], None]
    queue: Callable[[str], QueueSettings]
    sign_in: SignIn = field(default_factory=SignIn)
    _one_copy: anyio.CapacityLimiter = field(default_factory=lambda: anyio.CapacityLimiter(1))
    _cluster: tuple[int, ClusterView] | None = None

    def cluster(self) -> ClusterView:
        """The cluster as of the last step. Readers share one view until the next."""
        steps, last = self.loop.steps, self._cluster
        if last is None or last[0] != steps:
            last = self._cluster = (steps, self.loop.inbox.look(Views.cluster).result())
        return last[1]

    async def with_copy(self, use: Callable[[State, Settings], T]) -> T:
        """Lends a copy of the core's state, to one caller at a time, as a copy is large."""

        def encode(view: Views) -> tuple[bytes, Settings]:
            return msgspec.json.encode(view.state(self.loop.clock.now())), view.settings

        def run() -> T:
            encoded, settings = self.loop.inbox.look(encode).result()
            try:
                return _contained(use, encoded, settings)
            finally:
                gc.collect()  # A core is full of cycles.

        return await anyio.to_thread.run_sync(run, limiter=self._one_copy)


def _contained(use: Callable[[State, Settings], T], encoded: bytes, settings: Settings) -> T:
    """Uses a copy of the state. Whoever makes that raise is set aside, in the next copy only."""
    containment = Containment()
    for _ in range(_MOST_COPIES):
        state = msgspec.json.decode(encoded, type=State)
        containment.apply(state)
        try:
            return use(state, settings)
        except InputError:
            raise
        except Exception as error:
            verdict = containment.blame(error, msgspec.json.decode(encoded, type=State), ())
            log.error("in answering a question: %s", verdict or "it failed", exc_info=error)
            if verdict is None:
                break
    raise OperationError("the scheduler failed on this question; see the server's log")


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Service = Annotated[Context, Depends(_context)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def _user(service: Service, bearer: _Bearer) -> User:
    if bearer and (user := service.tokens.user(bearer.credentials)):
        return user
    message = "the token is wrong" if bearer else "send the header Authorization: Bearer TOKEN"
    raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


async def reader(service: Service, bearer: _Bearer) -> User | None:
    """Nobody, with the dashboard's pass, or with no token where the settings allow that."""
    anonymous = (
        service.sign_in.is_pass(bearer.credentials) if bearer else service.settings.open_reads
    )
    return None if anonymous else await _user(service, bearer)


Caller = Annotated[User, Depends(_user)]
Reader = Annotated[User | None, Depends(reader)]


async def read_body(
    request: Request, service: Context, schema: type[T], most: int | None = None
) -> T:
    """Read here and not by FastAPI, so that it comes after the token and within the limit."""
    most, body = most or service.settings.max_body_bytes, bytearray()
    too_large = HTTPException(413, f"the body is over the limit of {most:,} bytes")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            raise too_large

    def parse() -> T:
        try:
            document = parse_json(body.decode("utf-8-sig"))
        except ValueError as error:
            raise HTTPException(400, f"the body is not valid JSON: {error}") from None
        return validate(schema, document)

    return await run_in_threadpool(parse)


def takes(schema: type) -> dict[str, Any]:
    """Documents a body that `read_body` reads."""
    reference = {"$ref": f"#/components/schemas/{schema.__name__}"}
    return {
        "requestBody": {"required": True, "content": {"application/json": {"schema": reference}}}
    }


def reply(data: object, status: int = 200, headers: Any = None) -> Response:
    return Response(msgspec.json.encode(data), status, headers, "application/json")
