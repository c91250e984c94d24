"""Requests on urllib3's connections, which can hold a body back and be cut short.

urllib3 connects, through TLS and proxies. Its own requests take several times the CPU of these.
"""

import http.client
import ssl
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import urllib3

from offerkit_kubernetes.response import Response, shut_down

_CONNECT_WITHIN = 5


class HeldBody(NamedTuple):
    """It is sent only when the server asks for it, with `100 Continue`."""

    content: bytes
    check: Callable[[], None]  # Comes just before, and may raise.


class Sockets:
    """Those of one client, each with the thread that used it last."""

    def __init__(self) -> None:
        self.closed = False
        self._lock = threading.Lock()
        self._users = weakref.WeakKeyDictionary[Any, int]()

    def use(self, sock: Any) -> None:
        with self._lock:
            if self.closed:
                raise ConnectionAbortedError("the backend has stopped")
            self._users[sock] = threading.get_ident()

    def cut(self, thread: int | None = None) -> None:
        """Makes a thread's request fail, or every thread's, though it waits in a read."""
        with self._lock:
            for sock, user in list(self._users.items()):
                if thread in (None, user):
                    shut_down(sock)

    def close(self) -> None:
        self.closed = True
        self.cut()


class Wire:
    """The way to one server. Its requests raise `OSError`, and `ssl.SSLError` where TLS fails."""

    def __init__(self, manager: urllib3.PoolManager, server: str) -> None:
        self._manager = manager
        self._server = server

    @cached_property
    def _route(self) -> tuple[Any, str, str]:
        """The pool, what goes before each path, and the `Host`."""
        url = urllib3.util.parse_url(self._server)
        pool = self._manager.connection_from_host(url.host, url.port, url.scheme)
        host, prefix = url.netloc or "", url.path or ""
        if isinstance(self._manager, urllib3.ProxyManager) and url.scheme != "https":
            prefix = f"http://{host}{prefix}"  # Without a tunnel, the proxy reads each request.
        return pool, prefix, host

    def request(
        self,
        method: str,
        headers: str,
        timeout: float | None,
        sockets: Sockets,
        path: str,
        body: bytes | HeldBody | None,
    ) -> Response:
        """`headers` are whole lines. The caller reads the response, or closes it."""
        try:
            pool, prefix, host = self._route
            connection = pool._get_conn()
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(str(error)) from None
        head = f"{method} {prefix}{path} HTTP/1.1\r\nHost: {host}\r\n{headers}"
        release = partial(_release, pool, connection)
        try:
            if connection.is_closed:
                _connect(pool, connection)
            sockets.use(sock := connection.sock)
            sock.settimeout(timeout)
            send_body = _send(sock, head, body)
            response = Response(sock, release)
            response.begin(send_body)
        except BaseException:
            release(False)
            raise
        return response

    def close(self) -> None:
        """Closes the idle connections, and the others as they come back."""
        pools = self._manager.pools
        for key in pools.keys():  # noqa: SIM118 - It cannot be iterated.
            pools[key].close()


def _connect(pool: Any, connection: Any) -> None:
    connection.timeout = _CONNECT_WITHIN
    try:
        if pool.proxy:
            pool._prepare_proxy(connection)
        if connection.is_closed:
            connection.connect()
        pool._validate_conn(connection)
    except urllib3.util.ssl_match_hostname.CertificateError as error:
        raise ssl.SSLError(str(error)) from None
    except (urllib3.exceptions.HTTPError, http.client.HTTPException) as error:
        raise ConnectionError(str(error)) from None


def _send(sock: Any, head: str, body: bytes | HeldBody | None) -> Callable[[], None] | None:
    """Returns what sends the body, if that is held back."""
    if isinstance(body, HeldBody):
        head += f"Expect: 100-continue\r\nContent-Length: {len(body.content)}\r\n"
        sock.sendall(f"{head}\r\n".encode())
        return partial(_send_held, sock, body)
    if body is not None:
        head += f"Content-Length: {len(body)}\r\n"
    # A server that refuses a request may hang up before its end, and has said why.
    with suppress(BrokenPipeError, ConnectionResetError):
        sock.sendall(f"{head}\r\n".encode() + (body or b""))
    return None


def _send_held(sock: Any, held: HeldBody) -> None:
    held.check()
    sock.sendall(held.content)


def _release(pool: Any, connection: Any, reusable: bool) -> None:
    if not reusable:
        connection.close()
    pool._put_conn(connection)
