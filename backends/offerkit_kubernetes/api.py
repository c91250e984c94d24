"""Raw JSON to and from the API server, over the official client's credentials and connections.

The client's own calls build a model of every object, which costs five times the CPU.
"""

import math
import re
import ssl
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from offerkit.model.errors import InputError, OperationError
from offerkit.model.neighbours import DEFAULT_NAMESPACE
from offerkit_kubernetes.credentials import Credentials
from offerkit_kubernetes.decoding import decode
from offerkit_kubernetes.fence import Fence, FencedError
from offerkit_kubernetes.response import Response
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.wire import HeldBody, Sockets

Raw = dict[str, Any]

NO_ANSWER = 0
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

_HEADERS = "Accept: application/json\r\nAccept-Encoding: identity\r\nUser-Agent: offerkit\r\n"
_FROM_A_PROXY = (502, 503, 504)  # The API server may still be at work on the request.
_ANONYMOUS = re.compile(r'[^:]*forbidden: User "system:anonymous" cannot ')


class ApiError(OperationError):
    def __init__(self, status: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def in_doubt(self) -> bool:
        """A write may have been applied all the same."""
        return self.status == NO_ANSWER or self.status >= 500


class _HeldBackError(ApiError):
    """The fence let no body out, so another try does no harm."""


def path_of(kind: str, namespace: str, *rest: str, api: str = "api/v1") -> str:
    steps = (quote(step, safe="") for step in (namespace, kind, *rest))
    return f"/{api}/namespaces/{'/'.join(steps)}"


class Api:
    def __init__(self, settings: KubernetesSettings) -> None:
        self._credentials = Credentials(settings)
        own = self._credentials.current().namespace
        self.namespace = settings.namespace or own or DEFAULT_NAMESPACE
        self.may_write: Callable[[], bool] = lambda: True  # A `Lease` puts its check here.
        self.fence: Fence | None = None
        self.sockets = Sockets()

    def put_behind(self, fence: Fence) -> None:
        """Has all but reads pass it. This comes before the first request."""
        self.fence = fence

    def close(self) -> None:
        """Behind a fence: waits for the writes that may yet land, and ends all other requests."""
        if self.fence:
            self.fence.close()
            self.sockets.close()
            self._credentials.close()

    def _request(
        self,
        method: str,
        path: str,
        body: bytes | None,
        kind: str,
        timeout: float | None,
        needs_lease: bool,
    ) -> Response:
        if self.sockets.closed:
            raise ApiError(NO_ANSWER, "not sent, as the backend has stopped")
        access = self._credentials.current()
        try:
            headers = access.headers()
        except InputError as failure:
            self._credentials.renew(access)
            raise ApiError(401, str(failure)) from None
        headers += f"{_HEADERS}Content-Type: {kind}\r\n"
        # Last of all, since a 429 or a credential plugin may have taken longer than the lease.
        if needs_lease and not self.may_write():
            raise ApiError(NO_ANSWER, "not sent, as the lease has lapsed")
        send = partial(access.wire.request, method, headers, timeout, self.sockets)
        try:
            if self.fence and method != "GET":
                response = _send_fenced(self.fence, send, path, body, timeout or math.inf)
            else:
                response = send(path, body)
            if response.status < 300:
                return response
            error = _error_of(response)
        except FencedError as refusal:
            raise _HeldBackError(NO_ANSWER, f"not sent, as {refusal}") from None
        except OSError as failure:
            if isinstance(failure, ssl.SSLError):  # The CA may have been replaced.
                self._credentials.renew(access)
            raise _no_answer(failure) from None
        if error.status == 401:
            self._credentials.renew(access)
            if trouble := self._credentials.trouble:
                raise ApiError(401, trouble)
        raise error

    def _send(
        self,
        method: str,
        path: str,
        body: bytes | None,
        kind: str,
        timeout: float | None,
        needs_lease: bool = False,
        patient: bool = True,
    ) -> Response:
        """Tries again what was not processed. A 401 gets one more try, with new credentials."""
        not_processed, tries = (401, 429) if patient else (401,), 0
        while True:
            try:
                return self._request(method, path, body, kind, timeout, needs_lease)
            except ApiError as error:
                tries, pause = tries + 1, min(error.retry_after, 60)
                harmless = isinstance(error, _HeldBackError) or error.status in not_processed
                if not harmless or tries >= (10 if pause else 2):
                    raise
            (self.fence.sleep if self.fence else time.sleep)(pause)

    def call(
        self,
        method: str,
        path: str,
        body: object = None,
        kind: str = "application/json",
        timeout: float = 30,
        *,
        patient: bool = True,
        needs_lease: bool = True,
        **query: object,
    ) -> Raw:
        """Unless it is `patient`, a 429 is raised at once instead of being waited out.

        Each try of a write is sent only while `may_write` holds. A dry run is no write.
        """
        needs_lease = needs_lease and method != "GET" and not query.get("dryRun")
        content = None if body is None else msgspec.json.encode(body)
        url = _with_query(path, query)
        response = self._send(method, url, content, kind, timeout, needs_lease, patient)
        try:
            return decode(response.read())
        except OSError as failure:
            raise _no_answer(failure) from None
        except msgspec.MsgspecError:
            raise ApiError(NO_ANSWER, "the answer is not from a Kubernetes API server") from None

    def find(self, path: str, timeout: float = 30, *, patient: bool = True) -> Raw | None:
        try:
            return self.call("GET", path, timeout=timeout, patient=patient)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def stream(self, path: str, timeout: float | None, **query: object) -> Response:
        """A response whose body has not been read. The caller closes it."""
        url = _with_query(path, query)
        return self._send("GET", url, None, "application/json", timeout)


def _send_fenced(
    fence: Fence, send: Callable[..., Response], url: str, body: bytes | None, longest: float
) -> Response:
    write, seconds = object(), fence.timeout(longest)
    # Without a body, there would be nothing to hold back.
    held = HeldBody(body or b"{}", partial(fence.admit, write, seconds))
    response = send(f"{url}{'&' if '?' in url else '?'}timeout={seconds}s", held)
    if response.status not in _FROM_A_PROXY:
        fence.settle(write)
    return response


def _with_query(path: str, query: dict[str, object]) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path


def _no_answer(failure: OSError) -> ApiError:
    return ApiError(NO_ANSWER, f"no answer from the API server: {failure}")


def _error_of(response: Response) -> ApiError:
    try:
        message = msgspec.json.decode(response.read())["message"]
    except (msgspec.MsgspecError, KeyError, TypeError):
        message = f"HTTP {response.status}"
    if response.status == 403 and _ANONYMOUS.match(str(message)):
        return ApiError(401, message)  # It is credentials that are lacking, not a permission.
    after = response.headers.get(b"retry-after", b"").strip()
    pause = max(int(after), 0.1) if after.isdigit() else float(response.status == 429)
    return ApiError(response.status, message, pause)
