"""How long a search may go on, in steps and not in time, so that it always ends the same way."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from offerkit.core.state.asks import Plan

FIRST_BUDGET = 200  # A step is about one executor tried on one node.


class GaveUpError(Exception):
    """A stage of the search has ended without a plan, and without a proof."""


class Budget:
    def __init__(self, steps: float = FIRST_BUDGET) -> None:
        self.steps = steps

    def spend(self, steps: float = 1) -> bool:
        """Returns whether there was anything left to spend."""
        had, self.steps = self.steps > 0, self.steps - steps
        return had

    def charge(self, steps: float = 1) -> None:
        """As `spend`, but raises `GaveUpError` if nothing was left."""
        if not self.spend(steps):
            raise GaveUpError

    @contextmanager
    def part(self, fraction: float) -> Iterator["Budget"]:
        """Lends a part of what is left, and takes back what that has not spent."""
        part = Budget(self.steps * fraction)
        self.steps -= part.steps
        try:
            yield part
        finally:
            self.steps += part.steps


class Outcome(NamedTuple):
    """A plan, or none. Unless the search gave up, that proves that there is none."""

    plan: Plan | None = None
    gave_up: bool = False
