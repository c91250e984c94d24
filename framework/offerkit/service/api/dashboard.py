"""The dashboard's files, which hold no data, and signing in to it."""

from importlib.resources import files
from importlib.resources.abc import Traversable

from fastapi import APIRouter, HTTPException, Request, Response

from offerkit.files.validation import Schema
from offerkit.model.fields import Text
from offerkit.responses import Pass, SignInCode
from offerkit.service.api.context import Caller, Service, read_body, reply, takes
from offerkit.service.api.openapi import gives

router = APIRouter(tags=["dashboard"])

_MOST_SIGN_IN_BYTES = 1024  # Anyone may send this body.
_TYPES = {"css": "text/css", "js": "text/javascript"}
_PAGES = files("offerkit") / "pages"
_PARTS = {
    prefix + file.name: (file, _TYPES[kind])
    for prefix, folder in (("", _PAGES), ("vendor/", _PAGES / "vendor"))
    for file in folder.iterdir()
    if (kind := file.name.rpartition(".")[2]) in _TYPES
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class CodeEntry(Schema):
    code: Text


def _file(file: Traversable, media_type: str) -> Response:
    return Response(file.read_bytes(), 200, _HEADERS, media_type)


@router.get("/", include_in_schema=False)
def page() -> Response:
    return _file(_PAGES / "dashboard.html", "text/html")


@router.get("/pages/{name:path}", include_in_schema=False)
def part(name: str) -> Response:
    if name not in _PARTS:
        raise HTTPException(404, "there is no such file")
    return _file(*_PARTS[name])


@router.post("/v1/sign-in-codes", responses=gives(SignInCode))
def new_code(service: Service, user: Caller) -> Response:
    """A code for the link `/#CODE`."""
    return reply({"code": service.front.sign_in.new_code()})


@router.post("/v1/sign-in", openapi_extra=takes(CodeEntry), responses=gives(Pass, fails=[401]))
async def sign_in(request: Request, service: Service) -> Response:
    """Trades a code for a pass, which works as a token on the read-only routes."""
    entry = await read_body(request, service, CodeEntry, _MOST_SIGN_IN_BYTES)
    if found := service.front.sign_in.pass_for(entry.code):
        return reply({"pass": found})
    raise HTTPException(401, "the link has expired; `offerkit dashboard` prints a new one")
