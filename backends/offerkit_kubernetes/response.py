"""An HTTP response, read from its socket with llhttp."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import httptools

_READ = 1 << 16
_LONGEST_HEAD = 1 << 20
_LARGEST_BATCH = 1 << 20
_FRAMING = (b"content-length", b"transfer-encoding")  # Without one, a body ends with its socket.


def shut_down(sock: Any) -> None:
    """Makes a read fail that waits in another thread."""
    with suppress(OSError):
        # TLS within a proxy's TLS wraps its socket. `SSLSocket.shutdown` would leave its user
        # reading and writing without TLS.
        socket.socket.shutdown(getattr(sock, "socket", sock), socket.SHUT_RDWR)


class Response:
    """Its reads raise `OSError`. `release` hears whether the connection can be used again."""

    def __init__(self, sock: Any, release: Callable[[bool], None]) -> None:
        self.status = 0
        self.headers: dict[bytes, bytes] = {}  # With their names in lower case.
        self._sock = sock
        self._release = release
        self._closing = threading.Lock()
        self._parser: Any = httptools.HttpResponseParser(self)
        self._pieces: list[bytes] = []
        self._owed: Callable[[], None] | None = None
        self._continued = self._complete = self._reusable = False

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # Otherwise it is a trailer.
            self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = self.status or status
        else:
            self._continued |= status == 100
            self.headers.clear()

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def on_message_complete(self) -> None:
        if self.status:
            self._complete = True
            # The server would take the next request for a body that it is still owed.
            self._reusable = self._parser.should_keep_alive() and not self._owed

    def begin(self, send_body: Callable[[], None] | None) -> None:
        """Reads up to the body. `send_body` is called if the server says `100 Continue`."""
        self._owed, size = send_body, 0
        while not self.status:
            if self._owed and self._continued:
                send, self._owed = self._owed, None
                send()
            if size > _LONGEST_HEAD:
                raise ConnectionError("its headers do not end")
            size += self._receive()

    def _receive(self) -> int:
        if data := self._sock.recv(_READ):
            try:
                self._parser.feed_data(data)
            except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
                raise ConnectionError(f"it does not speak HTTP: {error}") from None
        elif self.status and self.headers.keys().isdisjoint(_FRAMING):
            self._complete = True
        else:
            raise ConnectionError("it closed the connection")
        return len(data or b"")  # At its end, older urllib3's TLS within TLS gives 0.

    def read(self) -> bytes:
        """The whole body."""
        try:
            while not self._complete:
                self._receive()
            return b"".join(self._pieces)
        finally:
            self.close()

    def batches(self) -> Iterator[list[bytes]]:
        """The body's pieces: each time, all that have arrived."""
        while self._pieces or not self._complete:
            if not self._pieces:
                self._receive()
            self._receive_waiting()
            if pieces := self._pieces:
                self._pieces = []
                yield pieces

    def _receive_waiting(self) -> None:
        timeout, size = self._sock.gettimeout(), 0
        self._sock.settimeout(0)
        # Nothing more has come; or the connection has failed, as the next read will say again.
        with suppress(OSError):
            while not self._complete and size < _LARGEST_BATCH:
                size += self._receive()
        self._sock.settimeout(timeout)

    def cut(self) -> None:
        """Ends a read, from another thread."""
        with self._closing:
            if self._parser:
                shut_down(self._sock)

    def close(self) -> None:
        with self._closing:
            if self._parser:
                self._parser = None  # It refers back, and the pair would wait for the collector.
                self._release(self._reusable)
