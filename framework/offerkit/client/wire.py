"""One request to one server, with each failure as an error of one line."""

import ssl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import httpx

from offerkit.client.addresses import Address, Addresses
from offerkit.client.errors import (
    NoAnswerError,
    SilenceError,
    StandbyError,
    UnavailableError,
    UnreachableError,
)
from offerkit.model.errors import (
    ConflictError,
    ForbiddenError,
    InputError,
    NotFoundError,
    OperationError,
)

TIMEOUT = 60.0
_CONNECT_TIMEOUT = 5.0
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


class Call(NamedTuple):
    method: str
    path: str
    body: object
    timeout: float | None
    query: dict[str, Any]


class Answer(NamedTuple):
    code: int
    json: Any
    address: Address


@contextmanager
def translated(address: Address) -> Iterator[None]:
    """Turns httpx's errors into ours."""
    try:
        yield
    except _NOT_SENT as error:
        raise UnreachableError(f"no server at {address} ({error})") from None
    except httpx.RequestError as error:
        kind = SilenceError if isinstance(error, httpx.TimeoutException) else NoAnswerError
        raise kind(f"no answer from {address} ({error})") from None


def _make_http(is_local: bool, has_tls: bool) -> httpx.Client:
    # Reading the system's certificates takes longer than most calls. A bare context trusts nobody.
    trusted = ssl.create_default_context() if has_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Logs that are followed must not keep other calls waiting.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=20)
    # The default server's token goes through no proxy.
    return httpx.Client(trust_env=not is_local, verify=trusted, limits=limits)


class Wire:
    def __init__(self, addresses: Addresses) -> None:
        self._addresses = addresses
        self._made: dict[tuple[bool, bool], httpx.Client] = {}
        self._making = threading.Lock()

    def close(self) -> None:
        with self._making:
            for http in self._made.values():
                http.close()

    def _http(self, address: Address) -> httpx.Client:
        kind = (address.is_local, address.url.scheme == "https")
        # Late, since a proxy in the environment that httpx cannot use is an error.
        with self._making:
            if kind not in self._made:
                self._made[kind] = _make_http(*kind)
            return self._made[kind]

    def open(self, address: Address, call: Call, **headers: str) -> httpx.Response:
        """A successful response, whose body is yet to be read."""
        http, connect = self._http(address), min(call.timeout or TIMEOUT, _CONNECT_TIMEOUT)
        try:
            request = http.build_request(
                call.method,
                address.at(call.path),
                json=call.body,
                params={name: value for name, value in call.query.items() if value is not None},
                headers=self._addresses.headers(address) | headers,
                timeout=httpx.Timeout(call.timeout, connect=connect),
            )
        except (TypeError, ValueError, httpx.InvalidURL) as error:
            raise InputError(f"that cannot be sent: {error}") from None
        with translated(address):
            response = http.send(request, stream=True)
        if not response.is_success:
            _read(address, response)
            raise _refusal(address, response)
        return response

    def ask(self, address: Address, call: Call, **headers: str) -> Answer:
        response = self.open(address, call, **headers)
        _read(address, response)
        try:
            return Answer(response.status_code, response.json(), address)
        except ValueError:
            raise _refusal(address, response) from None


def _read(address: Address, response: httpx.Response) -> None:
    with translated(address), closing(response):
        response.read()


def _refusal(address: Address, response: httpx.Response) -> Exception:
    code = response.status_code
    try:
        answer = response.json()
        message, field = answer["message"], answer.get("field")
    except (ValueError, KeyError, TypeError):
        kind = NoAnswerError if code in _FROM_A_PROXY else OperationError
        return kind(f"{address} answered {code}, and not as offerkit does")
    if code == 401:
        return ForbiddenError(
            "the token is missing or wrong; set OFFERKIT_TOKEN to the server's, which is in "
            "the file `token` of its state folder"
        )
    if code == 503 and "leader" in answer:
        leader = answer["leader"]
        return StandbyError(f"{address}: {message}", leader if isinstance(leader, str) else None)
    if code in _REFUSALS:
        return _REFUSALS[code](message, field)
    return {503: UnavailableError, 504: NoAnswerError}.get(code, OperationError)(message)
