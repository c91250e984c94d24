"""The application object: the open routes, the OpenAPI document, and errors as JSON."""

from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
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
from offerkit.responses import Health
from offerkit.service.api import (
    accounting,
    applications,
    cluster,
    dashboard,
    logs,
    operations,
    questions,
)
from offerkit.service.api.context import Context, Reader, Service, reply
from offerkit.service.api.openapi import errors, gives, make_document
from offerkit.service.inbox import BusyError, StorageError

_STATUSES: dict[type[Exception], int] = {
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    LimitError: 503,
    InputError: 422,
    ClientDisconnect: 400,
    BusyError: 503,
    StorageError: 507,
    OperationError: 502,
}

_BODIES = (ApplicationEntry, applications.ScaleEntry, questions.DryRunEntry, dashboard.CodeEntry)

router = APIRouter(tags=["service"])


def _probe(trouble: str | None) -> Response:
    return _error(503, trouble) if trouble else reply({"status": "ok"})


@router.get("/healthz", responses=gives(Health, fails=[503]))
async def healthz(service: Service) -> Response:
    """The loop turns, and the last check of the invariants passed."""
    return _probe(service.loop.unhealthy())


@router.get("/readyz", responses=gives(Health, fails=[503]))
async def readyz(service: Service) -> Response:
    """Connected to the cluster, and reconciled."""
    return _probe(service.loop.unready())


@router.get("/metrics", response_class=PlainTextResponse, responses=errors(503))
def metrics(service: Service) -> Response:
    return Response(service.loop.metrics.render(service.cluster()), media_type=CONTENT_TYPE_LATEST)


@router.get("/openapi.json", include_in_schema=False)
def openapi(request: Request, user: Reader) -> Response:
    return reply(make_document(request.app, _BODIES))


def _error(status: int, message: str, field: str | None = None, headers: Any = None) -> Response:
    """YuniKorn's shape, and the field to blame."""
    body = {"status_code": status, "message": message, "description": HTTPStatus(status).phrase}
    return reply(body | {"field": field}, status, headers)


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _error(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        parameter = str(first["loc"][1])
        return _error(422, f"{parameter}: {first['msg']}", parameter)
    status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
    field, message = getattr(error, "field", None), str(error)
    named = message if not field or message.startswith(f"{field}: ") else f"{field}: {message}"
    return _error(status, named, field, {"Retry-After": "1"} if status == 503 else None)


def make_app(context: Context) -> FastAPI:
    # FastAPI's own documentation pages would load scripts from outside.
    app = FastAPI(title="offerkit", version=version("offerkit"), openapi_url=None)
    app.state.context = context
    for routes in (applications, logs, questions, cluster, accounting, operations, dashboard):
        app.include_router(routes.router)
    app.include_router(router)
    for kind in (HTTPException, RequestValidationError, *_STATUSES):
        app.add_exception_handler(kind, _handle)
    return app
