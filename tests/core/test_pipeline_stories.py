"""Sweeps, pipelines, services and retries in the seeded worlds, through the store and restarts."""

from collections import Counter
from contextlib import suppress

import pytest
from msgspec.structs import replace

from offerkit import InputError
from offerkit.model.applications import After, OnFailure, OnTimeout, Restart, When
from offerkit.model.commands import Accept
from offerkit.model.runs import Run
from offerkit_fake import Faults
from tests.release.worlds import NODES, Story
from tests.support import busy
from tests.support.seeds import first_and_soak
from tests.support.supervised import Supervised


class PipelineStory(Story):
    def __init__(self, seed, folder):
        super().__init__(seed)
        self.core, self.submitted, self.ends = Supervised(self.world, folder), [], {}
        check = self.world.driver.on_step
        self.world.driver.on_step = lambda step: (check(step), self.check(step))

    def submit(self):
        dice = self.dice
        application = busy.random_application(dice, self.name("a"))
        awaited = dice.sample(
            self.submitted[-3:], min(dice.choice([0, 0, 1, 2]), len(self.submitted))
        )
        self.submitted.append(application.name)
        changes = {
            "groups": tuple(map(self.varied, application.groups)),
            "after": tuple(After(name, dice.choice([*When, When.ENDED])) for name in awaited),
            "on_failure": dice.choice([None, OnFailure.CONTINUE, *OnFailure]),
        }
        self.world.submit(replace(application, **changes))

    def varied(self, group):
        dice = self.dice
        process = replace(group.process, runs_for=dice.choice([5, 40, 170]))
        group = replace(group, process=process, retries=dice.choice([0, 1]))
        kinds = [
            {"restart": Restart.ALWAYS},
            {"max_runtime": 30, "on_timeout": OnTimeout.FAIL},
            {"leader": True},
            *({"count": 9, "min": 0, "parallelism": most} for most in (1, 3)),
        ]
        return replace(group, **dice.choice(kinds))

    def check(self, step):
        for record in (
            each for each in step.records if isinstance(each, Run) and each.ended is not None
        ):
            self.ends.setdefault(record.application.name, set()).add(record.state)
        placed = self.world.history.placements.values()
        live = Counter((p.run.id, p.group.name) for p in placed if p.attempt.end is None)
        for launch in (each for c in step.commands if isinstance(c, Accept) for each in c.launches):
            if launch.group.parallelism:
                assert live[launch.run, launch.group.name] <= launch.group.parallelism
            for each in launch.application.after:
                ends = self.ends[each.application]
                assert each.when == "ended" or each.when in ends

    def between(self, world):
        if self.submitted and self.dice.random() < 0.3:
            with suppress(InputError):
                self.core.retry(self.dice.choice(self.submitted))
        if self.dice.random() < 0.15:
            self.core.restart()

    def calm_down(self):
        """Ends the faults and the services, and gives all else the time to end."""
        world, cluster = self.world, self.cluster
        cluster.faults = Faults()
        for node in NODES:
            cluster.put_node(node)
        for run in reversed(world.state().runs):  # A kill may end later ones.
            if run.ended is None and any(group.is_service for group in run.application.groups):
                world.kill(run.application.name)
        world.wait(8000)


@pytest.mark.parametrize("seed", first_and_soak(6, range(120)))
def test_turns_and_order_hold_and_nothing_is_left_without_a_reason(seed, tmp_path):
    story = PipelineStory(seed, tmp_path)
    world = story.play(story.between)
    story.calm_down()
    assert story.core.supervisor.failures == 0
    live = {run.id: run for run in world.state().runs if not run.outside}
    explained = {wait.run for wait in world.waits()}
    for run in live.values():
        assert {each.run for each in run.unmet} <= live.keys()
        counts = [ask.count for ask in world.inside.runs.by_id[run.id].deciding]
        assert run.id in explained or not any(counts)
