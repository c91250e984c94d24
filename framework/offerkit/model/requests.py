"""What a user asks of the core."""

from msgspec import Struct

from offerkit.model.commands import TearDown
from offerkit.model.nodes import Cordon
from offerkit.model.runs import Run


class Submit(Struct, frozen=True):
    run: Run


class KillRun(Struct, frozen=True):
    application: str


class Scale(Struct, frozen=True):
    application: str
    group: str
    count: int
    remove: tuple[int, ...] = ()  # The indexes to drop first.


Request = Submit | KillRun | Scale | Cordon | TearDown
