"""Counting what searches for victims do, so that among many executors they still end soon.

The planner's budget counts executors tried on nodes. It does not count the victims that are weighed
for each, and those grow with the cluster.
"""

import math

from offerkit.core.place.budget import FIRST_BUDGET

CROWD = 2000  # With more executors than this running, the work is bounded.
# The unit is one victim weighed, which takes under a tenth of a millisecond.
A_TRIAL = 20  # Of placing executors, or of checking that they cannot be.
_FOR_A_SEARCH, _FOR_AN_EXECUTOR = 2000, 80


class Work:
    def __init__(self) -> None:
        self.done = 0.0
        self._limit = math.inf
        self._reserve = 0.0

    @property
    def left(self) -> float:
        return self._limit - self.done

    @property
    def is_ample(self) -> bool:
        """Whether a search can afford to compare choices. If not, it takes the first."""
        return self.left > self._reserve

    def allow(self, steps: int, executors: int, part: float) -> None:
        """Sets the limit for one search. It grows far more slowly than the planner's budget."""
        half = part * _FOR_A_SEARCH / 2 * max(steps / FIRST_BUDGET, 1) ** 0.25
        self._reserve = half + part * _FOR_AN_EXECUTOR * executors
        self._limit = self.done + half + self._reserve

    def exhaust(self) -> None:
        self._limit = self.done

    def tally(self, amount: float) -> None:
        """Counts work that no search can do without, and that is therefore outside its limit."""
        self.done += amount
        self._limit += amount
