"""The core's commands in seeded worlds, as they were recorded.

A change that is not meant to alter any decision leaves `decisions.txt` as it is. One that is meant
to records it anew, in a commit of its own that says which decisions changed and why.
"""

from pathlib import Path

import pytest

from tests.release.worlds import SEEDS, summary
from tests.support.seeds import first_and_soak

RECORDED = Path(__file__).with_name("decisions.txt").read_text().splitlines()


@pytest.mark.parametrize("seed", first_and_soak(20, SEEDS))
def test_a_world_gets_the_recorded_commands(seed):
    assert summary(seed) == RECORDED[seed]
