"""Holding the lease for a command, so that no server leads meanwhile."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from offerkit.model.errors import OperationError
from offerkit.service.postgres.address import Address
from offerkit.service.postgres.database import PostgresDatabase
from offerkit.service.postgres.lease import Candidate, Lease, Sighting
from offerkit.service.postgres.schema import MIGRATIONS
from offerkit.service.term import Term, ticks

_SECONDS, _TRUSTED_FOR, _PATIENCE = 20, 18, 5
_LOOK_EVERY, _RENEW_EVERY = 0.1, 1


@contextmanager
def borrow(address: Address, check: Callable[[], None], create: bool) -> Iterator[PostgresDatabase]:
    """Fails if a server leads. Unless it may `create` the tables, they must be there."""
    term = Term()
    with ExitStack() as stack:
        database = stack.enter_context(closing(PostgresDatabase(address, term)))
        lease = stack.enter_context(closing(Lease(address, _PATIENCE)))
        # Reading the lease would create its tables.
        [[has_tables]] = database.query("SELECT to_regclass('fence') IS NOT NULL")
        seen = lease.read() if has_tables or create else None
        if seen is None or not (seen.version or create):
            raise OperationError(f"{address} holds no state")
        if seen.version not in (0, len(MIGRATIONS)):
            raise OperationError(
                f"{address} has schema version {seen.version}, and this offerkit has "
                f"{len(MIGRATIONS)}; use the offerkit that last served it"
            )
        free = _has_lapsed(lease, seen, check)
        sent = ticks()
        if not (free and lease.take(seen, term.holder, Candidate(_SECONDS))):
            raise OperationError(f"a server is using {address}; stop all of its servers first")
        term.extend(sent + _TRUSTED_FOR)
        keeper = threading.Thread(target=_keep, args=(lease, term, database), name="lease")
        keeper.start()
        try:
            if create:
                database.migrate()
            yield database
        finally:
            term.end("the command is done")
            keeper.join()
            with suppress(OperationError):  # It runs out by itself.
                lease.release(term.holder)


def _has_lapsed(lease: Lease, seen: Sighting, check: Callable[[], None]) -> bool:
    """Waits out a holder that has crashed, as a standby would."""
    until = ticks() + (seen.seconds if seen.holder else 0)
    while ticks() < until:
        check()
        time.sleep(_LOOK_EVERY)
        if lease.read() != seen:
            return False
    return True


def _keep(lease: Lease, term: Term, database: PostgresDatabase) -> None:
    with closing(database):  # That frees whoever waits for a silent database.
        while term.wait(_RENEW_EVERY):
            sent = ticks()
            with suppress(OperationError):
                if not lease.renew(term.holder):
                    return
                term.extend(sent + _TRUSTED_FOR)
