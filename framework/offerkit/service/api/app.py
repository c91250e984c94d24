"""The application object: the open routes, the OpenAPI document, and errors as JSON."""

from http import HTTPStatus
from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from offerkit.files.applications import ApplicationEntry
from offerkit.model.errors import (
    ConflictError,
    ForbiddenError,
    InputError,
    LimitError,
    NotFoundError,
    OperationError,
)
from offerkit.responses import Error, Health
from offerkit.service.api import (
    accounting,
    applications,
    cluster,
    dashboard,
    logs,
    operations,
    overview,
    questions,
)
from offerkit.service.api.context import AnyServer, Reader, front_of, reply
from offerkit.service.api.front import Front
from offerkit.service.api.openapi import errors, gives, make_document
from offerkit.service.database import AwayError, InDoubtError
from offerkit.service.inbox import BusyError, StorageError
from offerkit.service.server_metrics import ServerMetrics

_STATUSES: dict[type[Exception], int] = {
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    LimitError: 503,
    InputError: 422,
    ClientDisconnect: 400,
    BusyError: 503,
    InDoubtError: 504,
    AwayError: 503,
    StorageError: 507,
    OperationError: 502,
}

_BODIES = (ApplicationEntry, applications.ScaleEntry, questions.DryRunEntry, dashboard.CodeEntry)

router = APIRouter(tags=["service"])


def _probe(trouble: str | None) -> Response:
    if trouble:
        raise HTTPException(503, trouble)
    return reply({"status": "ok"})


@router.get("/healthz", responses=gives(Health, fails=[503]))
async def healthz(front: AnyServer) -> Response:
    """The server stands by; or its loop turns, and the last check of the invariants passed."""
    return _probe(front.unhealthy())


@router.get("/readyz", responses=gives(Health, fails=[503]))
async def readyz(
    front: AnyServer,
    standby: Annotated[bool, Query(description="A warm standby counts as ready too.")] = False,
) -> Response:
    """The server leads, is connected to the cluster, and has reconciled."""
    return _probe(front.unready(standby))


@router.get("/metrics", response_class=PlainTextResponse, responses=errors(503))
def metrics(front: AnyServer) -> Response:
    of_the_leader = b""
    if (service := front.leading()) and not service.loop.stuck():
        try:
            of_the_leader = service.loop.metrics.render(service.cluster(), service.loop.clock.now())
        except BusyError:
            if front.leading():
                raise
    text = generate_latest(ServerMetrics(front)) + of_the_leader
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@router.get("/openapi.json", include_in_schema=False)
def openapi(request: Request, user: Reader) -> Response:
    return reply(make_document(request.app, _BODIES))


def _explain(error: Exception) -> tuple[int, str, str | None]:
    """The status code, the message and the field to blame."""
    if isinstance(error, HTTPException):
        return error.status_code, error.detail, None
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        parameter = str(first["loc"][1])
        return 422, f"{parameter}: {first['msg']}", parameter
    status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
    field, message = getattr(error, "field", None), str(error)
    named = message if not field or message.startswith(f"{field}: ") else f"{field}: {message}"
    return status, named, field


async def _handle(request: Request, error: Exception) -> Response:
    """Answers in YuniKorn's shape, with the field to blame and where to go instead."""
    status, message, field = _explain(error)
    body = Error(
        status_code=status, message=message, description=HTTPStatus(status).phrase, field=field
    )
    front = await front_of(request)
    if status == 503 and front.shared and not front.leading():
        body["leader"] = front.leader
    headers = {"Retry-After": "1"} if status == 503 else getattr(error, "headers", None)
    return reply(body, status, headers)


def make_app(front: Front) -> FastAPI:
    # FastAPI's own documentation pages would load scripts from outside.
    app = FastAPI(title="offerkit", version=version("offerkit"), openapi_url=None)
    app.state.front = front
    public = (applications, logs, questions, cluster, accounting, operations)
    for routes in (*public, overview, dashboard):
        app.include_router(routes.router)
    app.include_router(router)
    for kind in (HTTPException, RequestValidationError, *_STATUSES):
        app.add_exception_handler(kind, _handle)
    return app
