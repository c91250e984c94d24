"""Faults that a real server cannot be made to show. It has them with this folder on its path."""

import os
import time
from pathlib import Path

from offerkit.core.filter.pipeline import Pipeline

passing, wall_clock = Pipeline.passing_for_batch, time.time


def failing_on_poison(self, ask):
    if ("poison", "yes") in ask.presence.identity.labels:
        raise OverflowError
    return passing(self, ask)


Pipeline.passing_for_batch = failing_on_poison
if path := os.environ.get("CLOCK_BEHIND_BY"):  # As many seconds as this file has bytes.
    time.time = lambda: wall_clock() - Path(path).stat().st_size
