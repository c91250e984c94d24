"""Getting a call through to the server that leads."""

import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote as url_quote

import httpx

from offerkit.client.addresses import Address, Addresses
from offerkit.client.errors import (
    NoAnswerError,
    SilenceError,
    StandbyError,
    UnavailableError,
    UnreachableError,
)
from offerkit.client.leader import Leader
from offerkit.client.patience import POLL_SECONDS
from offerkit.client.wire import TIMEOUT, Answer, Call, Wire, translated
from offerkit.model.errors import InputError, quote

T = TypeVar("T")

_OUTLAST_TAKEOVER = 20.0  # Seconds: twice the default lease.
_CHANGE_NOTHING = ("/v1/dry-run", "/v1/sign-in-codes")  # Though they are POSTs.
_START_ONE = "start one with `offerkit serve --backend fake --cluster FILE`, or set OFFERKIT_SERVER"


def path_step(name: str) -> str:
    if not name or "/" in name:
        raise InputError(f"{quote(name)} is not a name")
    # Dots too, or `..` would lead up.
    return url_quote(name, errors="replace").replace(".", "%2E")


def _hang_up(response: httpx.Response) -> None:
    """Wakes a thread that is reading it, which closing alone would not."""
    with suppress(OSError):
        response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)


class Transport:
    def __init__(self, server: str | Sequence[str] | None, token: str | None) -> None:
        addresses = Addresses(server, token)
        self._wire = Wire(addresses)
        self._leader = Leader(addresses, self._wire)

    def close(self) -> None:
        self._wire.close()

    def send(
        self, method: str, path: str, body: object = None, timeout: float = TIMEOUT, **query: Any
    ) -> Answer:
        call = Call(method, path, body, timeout, query)
        return self._deliver(call, self._wire.ask)[1]

    def stream(self, path: str, timeout: float | None, **query: Any) -> Iterator[bytes]:
        call = Call("GET", path, None, timeout, query)
        address, response = self._deliver(call, self._wire.open, httpx.Response.close)
        read = partial(next, response.iter_bytes(), b"")
        with translated(address), closing(response):
            try:
                while chunk := self._leader.watch(address, read):
                    yield chunk
            except NoAnswerError:
                _hang_up(response)
                raise

    def _deliver(
        self, call: Call, ask: Callable[[Address, Call], T], drop: Callable[[T], None] | None = None
    ) -> tuple[Address, T]:
        """Tries until a leader has answered, or for as long as a takeover should take."""
        patience = min(call.timeout or TIMEOUT, _OUTLAST_TAKEOVER)
        address = self._leader.presumed() or self._leader.find(time.monotonic() + patience)
        deadline: float | None = None
        while True:
            try:
                answer = self._leader.watch(address, partial(ask, address, call), drop)
            except (NoAnswerError, StandbyError, UnreachableError) as failure:
                self._raise_if_final(call, failure)
                if deadline is None:
                    deadline = time.monotonic() + patience
                elif time.monotonic() < deadline:
                    time.sleep(POLL_SECONDS)
                else:
                    raise
                address = self._leader.find(deadline)
            else:
                self._leader.answered(address)
                return address, answer

    def _raise_if_final(self, call: Call, failure: UnavailableError) -> None:
        is_change = call.method != "GET" and call.path not in _CHANGE_NOTHING
        if isinstance(failure, NoAnswerError) and is_change:
            raise NoAnswerError(f"{failure}; see whether the change was made before you repeat it")
        if isinstance(failure, StandbyError):
            return
        if isinstance(failure, UnreachableError) and not self._leader.has_rivals:
            raise UnavailableError(f"{failure}; {_START_ONE}")
        # Silence has used up the call's time, with nobody taking over.
        if isinstance(failure, SilenceError) or not self._leader.has_rivals:
            raise failure
