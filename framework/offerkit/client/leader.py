"""Finding out which server leads, and noticing when a silent one no longer does."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import TypeVar

from offerkit.client.addresses import Address, Addresses
from offerkit.client.errors import NoAnswerError, SilenceError, StandbyError, UnavailableError
from offerkit.client.patience import POLL_SECONDS
from offerkit.client.wire import Call, Wire
from offerkit.model.errors import InputError, OperationError, quote

T = TypeVar("T")

# In seconds:
_TRUSTED_FOR = 1.0  # After a leader's last answer.
_SUSPECT_AFTER = 2.0  # Of silence. It is also the time that a server has to dispel the suspicion.
_PROBE_TIMEOUT = 5.0


def _in_background(work: Callable[[], T]) -> Future[T]:
    """Not in a pool, whose threads would keep the process from exiting."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Leader:
    """What a client knows of who leads. Threads share it, so each field is replaced whole."""

    def __init__(self, addresses: Addresses, wire: Wire) -> None:
        self._addresses = addresses
        self._wire = wire
        self._named: list[Address] = []  # The last leader that was named and is not listed.
        self._last = (addresses.listed[0], -math.inf)  # Who answered as the leader, and when.

    @property
    def has_rivals(self) -> bool:
        return len(self._known()) > 1

    def _known(self) -> list[Address]:
        return self._addresses.listed + self._named

    def answered(self, address: Address) -> None:
        self._last = (address, time.monotonic())

    def presumed(self) -> Address | None:
        """Whom to call without asking first. A change sent to a frozen server stays in doubt."""
        return self._just_answered() if self.has_rivals else self._addresses.listed[0]

    def _just_answered(self) -> Address | None:
        address, when = self._last
        return address if time.monotonic() - when < _TRUSTED_FOR else None

    def _probe(self, address: Address, timeout: float) -> Exception | None:
        """Why a server does not count as the leader."""
        try:
            # A balancer in front picks its server anew for each connection.
            self._wire.ask(address, Call("GET", "/readyz", None, timeout, {}), connection="close")
        except StandbyError as refusal:
            return self._learn(address, refusal)
        except (InputError, OperationError) as error:
            if type(error) is not UnavailableError:  # That is a leader which is not ready.
                return error
        self.answered(address)
        return None

    def _learn(self, standby: Address, refusal: StandbyError) -> StandbyError:
        if refusal.leader is None:
            return refusal
        if (named := self._addresses.follow(standby, refusal.leader)) is None:
            return StandbyError(f"{standby} names {quote(refusal.leader)}, which is not followed")
        if named not in self._addresses.listed:
            self._named = [named]
        return refusal

    def find(self, deadline: float) -> Address:
        """Asks all servers at once, and again for as long as one stands by or is silent."""
        asking: dict[Address, Future[Exception | None]] = {}
        asked: dict[Address, float] = {}
        troubles: dict[Address, Exception] = {}
        while True:
            for address in self._known():
                is_due = time.monotonic() >= asked.get(address, -math.inf) + POLL_SECONDS
                if is_due and address not in asking:
                    asked[address] = time.monotonic()
                    asking[address] = _in_background(partial(self._probe, address, _PROBE_TIMEOUT))
            if asking:
                wait(asking.values(), POLL_SECONDS, FIRST_COMPLETED)
            else:
                time.sleep(POLL_SECONDS)
            for address in [each for each, probe in asking.items() if probe.done()]:
                if (trouble := asking.pop(address).result()) is None:
                    return address
                troubles[address] = trouble
            found = [troubles.get(a, SilenceError(f"no answer from {a}")) for a in self._known()]
            may_come = any(isinstance(each, StandbyError | SilenceError) for each in found)
            if not may_come or time.monotonic() >= deadline:
                raise UnavailableError(f"no server leads: {'; '.join(map(str, found))}")

    def watch(
        self, address: Address, work: Callable[[], T], drop: Callable[[T], object] | None = None
    ) -> T:
        """Waits for what a server is to send, but only until another one leads.

        `drop` gets a result that comes after that.
        """
        if not self.has_rivals:
            return work()
        future = _in_background(work)
        while not wait([future], _SUSPECT_AFTER).done:
            if self._is_replaced(address) and not future.done():
                if drop:
                    future.add_done_callback(lambda late: late.exception() or drop(late.result()))
                raise NoAnswerError(f"no answer from {address}, and another server leads now")
        return future.result()

    def _is_replaced(self, address: Address) -> bool:
        # It is asked first, since one server may have two addresses.
        if self._just_answered() == address or not self._probe(address, _SUSPECT_AFTER):
            return False
        others = (each for each in self._known() if each != address)
        return any(self._probe(other, _SUSPECT_AFTER) is None for other in others)
