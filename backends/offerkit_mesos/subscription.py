"""All that touches pymesos.

Its own thread would tear the framework down on an exception, interrupt the main thread, subscribe
again without a pause after a fatal error, and never notice a silent master. So that thread is not
started: `Subscription.run` drives pymesos's connection, and one subscription is never reused.
"""

import http.client
import logging
import selectors
import signal
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from offerkit.model.errors import OperationError
from offerkit_mesos.encoding import encode
from offerkit_mesos.masters import Credentials, MesosError, Raw

_interrupt_handler = signal.getsignal(signal.SIGINT)
import pymesos.process  # noqa: E402
from pymesos.process import Connection  # noqa: E402
from pymesos.scheduler import MesosSchedulerDriver  # noqa: E402

signal.signal(signal.SIGINT, _interrupt_handler)  # Importing replaced it.
# Bytes in one read. At its own 4,096, a list of all tasks takes thousands of turns at the GIL.
pymesos.process.PIPE_BUF = 64 << 10
# It logs each lost connection with a traceback. What matters is raised here instead.
logging.getLogger("pymesos").setLevel(logging.CRITICAL)
logging.getLogger("kazoo").setLevel(logging.CRITICAL)

_CALL_TIMEOUT = 15
_LOOK_UP_EVERY = 0.05  # So long a handover may wait for this thread.


class Request(NamedTuple):
    kind: str
    media_type: str
    content: bytes


class _Driver(MesosSchedulerDriver):  # type: ignore[misc]
    redirect: str | None = None

    def __init__(self, framework: Raw, address: str, credentials: Credentials) -> None:
        principal, secret = credentials or (None, None)
        super().__init__(
            None, framework, address, principal=principal, secret=secret, timeout=_CALL_TIMEOUT
        )
        self._master = address
        self.events: list[Raw] = []

    @property
    def framework(self) -> Raw:
        """As given. pymesos would drop `GPU_RESOURCES` unless it had seen the master's version."""
        return dict(self._framework)

    def process_event(self, event: Raw) -> None:
        self.events.append(event)

    def change_master(self, master: str) -> None:
        self.redirect = master

    def post(self, media_type: str, content: bytes) -> tuple[int, bytes]:
        """Returns the answer's status and body. pymesos itself can send only JSON."""
        with self._lock:
            if (connection := self._get_conn()) is None:
                raise ConnectionError("not connected")
            headers = {"Content-Type": media_type, "Mesos-Stream-Id": self.stream_id}
            if self._basic_credential:
                headers["Authorization"] = self._basic_credential
            try:
                connection.request("POST", "/api/v1/scheduler", content, headers)
                response = connection.getresponse()
                return response.status, response.read()
            except Exception:
                self._close()
                raise

    def on_close(self) -> None:
        with self._lock:
            self.stream_id = None
            self._close()


class Subscription:
    def __init__(self, framework: Raw, address: str, credentials: Credentials) -> None:
        self.address = address
        self.framework_id: str | None = None
        self._driver = _Driver(framework, address, credentials)
        self._ended = threading.Event()
        self._why = "the subscription was ended"

    @property
    def redirect(self) -> str | None:
        return self._driver.redirect

    def end(self, why: str) -> None:
        self._why = why
        self._ended.set()

    def run(self, on_events: Callable[[list[Raw]], None], silence: float) -> None:
        """Ends only by raising: `MesosError`, or `OperationError` if trying again is no use."""
        try:
            connection = Connection(self.address, self._driver)
        except (OSError, ValueError) as error:
            raise MesosError(f"cannot connect to {self.address}: {error}") from None
        try:
            self._exchange(connection, on_events, silence)
        finally:
            connection.close()

    def _exchange(
        self, connection: Connection, on_events: Callable[[list[Raw]], None], silence: float
    ) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(connection.fileno(), selectors.EVENT_WRITE)
            while connection.want_write():
                self._wait(selector, _CALL_TIMEOUT)
                if (error := connection.handle_connect_event()) or not connection.write():
                    raise MesosError(f"cannot connect to {self.address}: {error}")
            selector.modify(connection.fileno(), selectors.EVENT_READ)
            while True:
                self._wait(selector, silence)
                still_open = self._read(connection)
                events, self._driver.events = self._driver.events, []
                if events:
                    on_events(events)
                if not still_open:
                    how = "is not the leader" if self.redirect else "closed the connection"
                    raise MesosError(f"the master at {self.address} {how}")

    def _wait(self, selector: selectors.BaseSelector, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._ended.is_set():
            if selector.select(_LOOK_UP_EVERY):
                return
            if time.monotonic() > deadline:
                raise MesosError(f"the master at {self.address} was silent for {seconds:g} s")
        raise MesosError(self._why)

    def _read(self, connection: Connection) -> bool:
        try:
            return bool(connection.read())
        except Exception as error:  # It raises whatever comes, and a TypeError for some statuses.
            status = connection._parser.get_status_code()
            detail = f" ({error})" if isinstance(error, RuntimeError) else ""
            message = (
                f"the master at {self.address} answered {status or 'in another protocol'}{detail}"
            )
            if status in (400, 401, 403):
                hint = "; check mesos.principal and its secret" if status == 401 else ""
                raise OperationError(message + hint) from None
            raise MesosError(message) from None

    def request(self, kind: str, body: Raw | None) -> Request:
        call: Raw = {"type": kind, "framework_id": {"value": self.framework_id}}
        return Request(kind, *encode(call if body is None else call | {kind.lower(): body}))

    def call(self, request: Request) -> None:
        """pymesos's own methods return in silence when disconnected, and lack several fields."""
        kind = request.kind
        try:
            status, answer = self._driver.post(request.media_type, request.content)
        except (OSError, http.client.HTTPException) as error:
            raise MesosError(f"{kind}: {error!r}") from None
        if not 200 <= status < 300:
            cause = answer.decode(errors="replace").partition("\n")[0]
            message = f"{kind}: the master answered {status}: {cause}"
            raise MesosError(message, 400 if status == 400 else None)
