"""The socket that the API listens on, and the thread that answers there."""

import logging
import re
import socket
import threading
from contextlib import ExitStack
from ipaddress import ip_address

import uvicorn

from offerkit.model.errors import InputError, OperationError, quote
from offerkit.model.ports import MAX_PORT
from offerkit.service.api.app import make_app
from offerkit.service.api.front import Front

log = logging.getLogger(__name__)

_FINISH_REQUESTS_WITHIN = 5


class Web:
    """It listens from the start, and answers from `start` until `stack` is closed."""

    def __init__(self, front: Front, listen: str, stack: ExitStack) -> None:
        self._server, self._stack = _web_server(front), stack
        self._listener = stack.enter_context(_listen(listen))
        self._scheme = "https" if front.settings.server.tls_certificate else "http"
        log.info("listening on %s", self.url())
        print(f"Dashboard: {self.url('localhost')}/#{front.sign_in.new_code()}", flush=True)

    def url(self, instead_of_any: str | None = None) -> str:
        """`instead_of_any` is the host to name if it listens on all addresses."""
        host, port = self._listener.getsockname()[:2]
        if instead_of_any and ip_address(host).is_unspecified:
            host = instead_of_any
        return f"{self._scheme}://{f'[{host}]' if ':' in host else host}:{port}"

    def start(self) -> None:
        thread = threading.Thread(target=self._server.run, args=([self._listener],), name="web")
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(setattr, self._server, "should_exit", True)


def _web_server(front: Front) -> uvicorn.Server:
    settings = front.settings.server
    if settings.tls_key and not settings.tls_certificate:
        raise InputError("server.tls_key needs server.tls_certificate", "server.tls_key")
    config = uvicorn.Config(
        make_app(front),
        log_config=None,
        access_log=False,
        lifespan="off",
        ssl_certfile=settings.tls_certificate,
        ssl_keyfile=settings.tls_key,
        timeout_graceful_shutdown=_FINISH_REQUESTS_WITHIN,
    )
    try:
        config.load()
    except OSError as error:
        cause = f"cannot load server.tls_certificate and its key: {error}"
        raise InputError(cause, "server.tls_certificate") from None
    return uvicorn.Server(config)


def _listen(address: str) -> socket.socket:
    match = re.fullmatch(r"(\[[^\]]+\]|[^:]+):([0-9]{1,5})", address)
    if not match or int(match[2]) > MAX_PORT:
        raise InputError(f"--listen: {quote(address)} is not HOST:PORT, as in 127.0.0.1:9080")
    family = socket.AF_INET6 if ":" in match[1] else socket.AF_INET
    try:
        listener = socket.create_server((match[1].strip("[]"), int(match[2])), family=family)
    except (OSError, UnicodeError) as error:
        raise OperationError(f"cannot listen on {address}: {error}") from None
    # Connections inherit this. Without it a reply's body waits 40 ms behind its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
