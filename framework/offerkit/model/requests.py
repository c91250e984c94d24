"""What a user asks of the core."""

from msgspec import Struct

from offerkit.model.commands import TearDown
from offerkit.model.nodes import Cordon
from offerkit.model.runs import Awaited, Executor, Run
from offerkit.model.settings import Settings


class Submit(Struct, frozen=True):
    run: Run


class KillRun(Struct, frozen=True):
    application: str
    run: str | None = None  # So that a later run of the same name is left alone.
    by: str = ""  # The user who asks.


class Scale(Struct, frozen=True):
    application: str
    group: str
    count: int
    remove: tuple[int, ...] = ()  # The indexes to drop first.
    run: str | None = None
    most_executors: int | None = None  # Of all live runs together. It only refuses growth.
    by: str = ""


class Retry(Struct, frozen=True):
    """Has an ended run go on, under its own id, with the executors that did not finish.

    The core has forgotten the run, so it comes as it is stored. The reply is its new record, which
    has a new `sequence`, and so is the newest run of its name and the last in line.
    """

    run: Run
    executors: tuple[Executor, ...]  # Those that have a record.
    awaits: tuple[Awaited, ...]  # With what was not met bound anew.
    most_executors: int | None = None
    by: str = ""


class Signed(Struct, frozen=True):
    """A request with its user, for those that are also a stored record or a backend's command."""

    request: Cordon | TearDown
    by: str


class Reload(Struct, frozen=True):
    settings: Settings


BareRequest = Reload | Submit | KillRun | Scale | Retry | Cordon | TearDown
Request = BareRequest | Signed
