"""Finding the server and calling it, with each failure as an error of one line."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote as url_quote

import httpx

from offerkit.client.errors import NoAnswerError, UnavailableError
from offerkit.model.errors import (
    ConflictError,
    ForbiddenError,
    InputError,
    NotFoundError,
    OperationError,
    quote,
)
from offerkit.service.folder import (
    DEFAULT_ADDRESS,
    TOKEN_FILE,
    clean_token,
    default_folder,
    read_token,
    token_from_environment,
)

TIMEOUT = 60.0
_CONNECT_TIMEOUT = 5.0
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_NOT_SENT = (
    httpx.ConnectError,
    httpx.ConnectTimeout,
    httpx.ProxyError,
    httpx.UnsupportedProtocol,
)
_FROM_A_PROXY = (502, 503, 504)  # While the server behind it restarts.
_REFUSALS = {
    400: InputError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    413: InputError,
    422: InputError,
}


def path_step(name: str) -> str:
    if not name or "/" in name:
        raise InputError(f"{quote(name)} is not a name")
    # Dots too, or `..` would lead up.
    return url_quote(name, errors="replace").replace(".", "%2E")


def _find_server(server: str | None) -> httpx.URL:
    address = (server or os.environ.get("OFFERKIT_SERVER", "")).strip() or DEFAULT_ADDRESS
    try:
        return httpx.URL(address if "://" in address else f"http://{address}")
    except httpx.InvalidURL as error:
        raise InputError(f"{'server' if server else 'OFFERKIT_SERVER'}: {error}") from None


def _find_token(token: str | None, local: bool) -> str | None:
    if token:
        return clean_token(token, "token")
    stored = default_folder() / TOKEN_FILE
    return token_from_environment() or (read_token(stored) if local and stored.exists() else None)


class Transport:
    def __init__(self, server: str | None, token: str | None) -> None:
        url = _find_server(server)
        # The default server's token goes to no other machine, and through no proxy.
        local = url.host in _LOOPBACK
        token = _find_token(token, local)
        self.address = str(url.copy_with(userinfo=b"")).rstrip("/")
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"} if token else None,
            trust_env=not local,
            verify=ssl.create_default_context(),
            # Logs that are followed must not keep other calls waiting.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
        )

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def _open(
        self, method: str, path: str, body: object, timeout: float | None, query: dict[str, Any]
    ) -> Iterator[httpx.Response]:
        try:
            request = self._http.build_request(
                method,
                path,
                json=body,
                params={name: value for name, value in query.items() if value is not None},
                timeout=httpx.Timeout(timeout, connect=min(timeout or TIMEOUT, _CONNECT_TIMEOUT)),
            )
        except (TypeError, ValueError, httpx.InvalidURL) as error:
            raise InputError(f"that cannot be sent: {error}") from None
        try:
            response = self._http.send(request, stream=True)
            try:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
            finally:
                response.close()
        except httpx.RequestError as error:
            raise (UnavailableError if isinstance(error, _NOT_SENT) else NoAnswerError)(
                f"no server at {self.address} ({error}); start one with "
                "`offerkit serve --backend fake --cluster FILE`, or set OFFERKIT_SERVER"
            ) from None

    def stream(self, path: str, timeout: float | None, **query: Any) -> Iterator[bytes]:
        with self._open("GET", path, None, timeout, query) as response:
            yield from response.iter_bytes()

    def send(
        self, method: str, path: str, body: object = None, timeout: float = TIMEOUT, **query: Any
    ) -> tuple[int, Any]:
        """Returns the status code and the JSON of an answer."""
        with self._open(method, path, body, timeout, query) as response:
            response.read()
            try:
                return response.status_code, response.json()
            except ValueError:
                raise self._refusal(response) from None

    def _refusal(self, response: httpx.Response) -> Exception:
        code = response.status_code
        try:
            answer = response.json()
            message, field = answer["message"], answer.get("field")
        except (ValueError, KeyError, TypeError):
            kind = NoAnswerError if code in _FROM_A_PROXY else OperationError
            return kind(f"{self.address} answered {code}, and not as offerkit does")
        if code == 401:
            return ForbiddenError(
                "the token is missing or wrong; set OFFERKIT_TOKEN to the server's, which is in "
                "the file `token` of its state folder"
            )
        if code in _REFUSALS:
            return _REFUSALS[code](message, field)
        return (UnavailableError if code == 503 else OperationError)(message)
