"""What a user asks of the core."""

from msgspec import Struct

from offerkit.model.commands import TearDown
from offerkit.model.nodes import Cordon
from offerkit.model.runs import Run
from offerkit.model.settings import Settings


class Submit(Struct, frozen=True):
    run: Run


class KillRun(Struct, frozen=True):
    application: str
    run: str | None = None  # So that a later run of the same name is left alone.


class Scale(Struct, frozen=True):
    application: str
    group: str
    count: int
    remove: tuple[int, ...] = ()  # The indexes to drop first.
    run: str | None = None
    most_executors: int | None = None  # Of all live runs together. It only refuses growth.


class Reload(Struct, frozen=True):
    settings: Settings


Request = Reload | Submit | KillRun | Scale | Cordon | TearDown
