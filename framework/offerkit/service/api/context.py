"""What the routes share: the service's parts, who is calling, and how bodies come and go."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import Depends, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool

from offerkit.backend import Backend, Logs
from offerkit.core.scheduler import ClusterView, Views
from offerkit.files.documents import parse_json
from offerkit.files.validation import validate
from offerkit.model.applications import Application
from offerkit.model.queues import QueueSettings
from offerkit.model.server_settings import ServerSettings
from offerkit.service.access import User
from offerkit.service.api.copies import Copies
from offerkit.service.api.front import Front
from offerkit.service.database import AwayError, Database, InDoubtError
from offerkit.service.inbox import BusyError
from offerkit.service.loop import Loop
from offerkit.service.status import Statuses

T = TypeVar("T")


@dataclass
class Context:
    """The parts of one term."""

    front: Front
    loop: Loop
    backend: Backend
    backend_name: str
    database: Database
    statuses: Statuses
    check: Callable[[Application], None]
    queue: Callable[[str], QueueSettings]
    copies: Copies = field(init=False)
    open_logs: set[Logs] = field(default_factory=set)
    _cluster: tuple[int, ClusterView] | None = None

    def __post_init__(self) -> None:
        self.copies = Copies(self.loop)

    @property
    def settings(self) -> ServerSettings:
        return self.front.settings.server

    def cluster(self) -> ClusterView:
        """The cluster as of the last step. Readers share one view until the next."""
        steps, last = self.loop.steps, self._cluster
        if last is None or last[0] != steps:
            last = self._cluster = (steps, self.loop.inbox.look(Views.cluster).result())
        return last[1]


async def front_of(request: Request) -> Front:
    front: Front = request.app.state.front
    return front


async def _context(request: Request) -> Context:
    return (await front_of(request)).must_lead()


AnyServer = Annotated[Front, Depends(front_of)]
Service = Annotated[Context, Depends(_context)]
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def _user(service: Service, bearer: _Bearer) -> User:
    if bearer and (user := service.front.tokens.user(bearer.credentials)):
        return user
    message = "the token is wrong" if bearer else "send the header Authorization: Bearer TOKEN"
    raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


async def reader(service: Service, bearer: _Bearer) -> User | None:
    """Nobody, with the dashboard's pass, or with no token where the settings allow that."""
    anonymous = (
        service.front.sign_in.is_pass(bearer.credentials) if bearer else service.settings.open_reads
    )
    return None if anonymous else await _user(service, bearer)


Caller = Annotated[User, Depends(_user)]
Reader = Annotated[User | None, Depends(reader)]


@contextmanager
def after_a_change() -> Iterator[None]:
    """For making the answer, when a 503 would wrongly say that nothing was done."""
    try:
        yield
    except (AwayError, BusyError) as error:
        raise InDoubtError(f"the request was carried out, and then: {error}") from None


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
