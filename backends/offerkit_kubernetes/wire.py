"""Two things that urllib3's connections lack: a body that is held back, and being cut short."""

import http.client
import socket
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import urllib3


class HeldBody(NamedTuple):
    """It is sent only when the server asks for it, with `100 Continue`."""

    content: bytes
    check: Callable[[], None]  # Comes just before, and may raise.


class Sockets:
    """Those of one client, each with the thread that used it last."""

    def __init__(self) -> None:
        self.closed = False
        self._lock = threading.Lock()
        self._users = weakref.WeakKeyDictionary[socket.socket, int]()

    def use(self, sock: Any) -> None:
        with self._lock:
            if self.closed:
                raise ConnectionAbortedError("the backend has stopped")
            # TLS within a proxy's TLS wraps its socket.
            self._users[getattr(sock, "socket", sock)] = threading.get_ident()

    def cut(self, thread: int | None = None) -> None:
        """Makes a thread's request fail, or every thread's, though it waits in a read."""
        with self._lock:
            for sock, user in list(self._users.items()):
                if thread in (None, user):
                    with suppress(OSError):
                        # `SSLSocket.shutdown` would leave its user reading and writing without TLS.
                        socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def close(self) -> None:
        self.closed = True
        self.cut()


class _Response(http.client.HTTPResponse):
    """Has a held body sent when the server asks for it."""

    def __init__(self, send_body: Callable[[], None], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._send_body: Callable[[], None] | None = send_body

    def _read_status(self) -> Any:
        line = super()._read_status()  # type: ignore[misc]
        if line[1] == http.client.CONTINUE and self._send_body:
            send, self._send_body = self._send_body, None
            send()
        return line

    def begin(self) -> None:
        super().begin()
        if self._send_body:  # The server would take the next request for this one's body.
            self.will_close, self._send_body = True, None


def _connection_class(base: Any, sockets: Sockets) -> type:
    class Connection(base):  # type: ignore[misc]
        _held: HeldBody | None = None

        def request(self, method: str, url: str, body: Any, headers: Any, **options: Any) -> None:
            if self.sock is None:
                self.connect()
            sockets.use(self.sock)
            self._held = body if isinstance(body, HeldBody) else None
            if self._held:
                body, headers = None, urllib3.HTTPHeaderDict(headers)
                headers["Expect"] = "100-continue"
                headers["Content-Length"] = str(len(self._held.content))
            super().request(method, url, body, headers, **options)

        def response_class(self, *arguments: Any, **options: Any) -> http.client.HTTPResponse:
            held, self._held = self._held, None
            if held is None:
                return http.client.HTTPResponse(*arguments, **options)
            return _Response(partial(self._send_held, held), *arguments, **options)

        def _send_held(self, held: HeldBody) -> None:
            held.check()
            self.send(held.content)

    Connection.__name__ = base.__name__  # It shows in errors.
    return Connection


def equip(manager: urllib3.PoolManager, sockets: Sockets) -> None:
    """Has its connections take a `HeldBody`, and be known to `sockets`."""
    pools: dict[str, Any] = manager.pool_classes_by_scheme
    manager.pool_classes_by_scheme = {
        scheme: type(
            pool.__name__,
            (pool,),
            {"ConnectionCls": _connection_class(pool.ConnectionCls, sockets)},
        )
        for scheme, pool in pools.items()
    }
