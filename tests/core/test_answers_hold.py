"""What `explain`, a dry run and a snapshot say is what then happens."""

import msgspec
import pytest
from msgspec.structs import replace

from offerkit import simulate
from offerkit.core.explain.forecast import Projection
from offerkit.core.explain.suggestions import Suggestions
from offerkit.files.snapshots import snapshot_files
from offerkit.files.writing import application_document
from offerkit.model.requests import KillRun
from tests.support.busy import busy_world, random_application
from tests.support.seeds import first_and_soak

seeds = pytest.mark.parametrize("seed", first_and_soak(10, [65, 160, *range(40)]))


def placements(world, name):
    found = (p for p in world.history.placements.values() if p.run.application.name == name)
    return sorted(
        (p.group.name, p.index, p.attempt.node, p.attempt.gpus, dict(p.attempt.ports))
        for p in found
    )


@seeds
def test_a_dry_run_equals_the_placement_that_follows_and_changes_nothing(seed):
    world, dice = busy_world(seed)
    for round_ in range(4):
        applications = [random_application(dice, f"new-{round_}-{n}") for n in range(2)]
        before = msgspec.json.encode(world.state())
        answers = world.question().dry_run(applications)
        assert msgspec.json.encode(world.state()) == before
        for application in applications:
            world.submit(application)
        for answer in answers:
            said = [(s.group, s.index, s.node, s.gpus, s.ports) for s in answer.placements]
            assert said == placements(world, answer.application)
        world.wait(dice.choice([0, 60]))


def suggested(world):
    """For the applications of which nothing runs, so that each can be submitted anew."""
    wiring = Projection(world.state(), world.settings, world.cluster.capabilities, True).wiring
    for ask in wiring.pending.asks():
        application = ask.run.record.application
        for change in () if world.attempts(application.name) else Suggestions(wiring, ask).best():
            groups = tuple(change.group if g is ask.group else g for g in application.groups)
            yield change, replace(application, groups=groups)


def test_each_suggested_change_starts_the_ask():
    kinds = set()
    for seed in [*range(40), 54, 161]:
        for change, application in list(suggested(busy_world(seed)[0])):
            world, _ = busy_world(seed)
            world.request(KillRun(application.name), world.driver.submission(application))
            started = [group for group, *_ in placements(world, application.name)]
            assert change.group.name in started, (seed, application.name, change.text)
            kinds.update(w for w in ("GPU", "CPU", "min", "without", "taint") if w in change.text)
    assert len(kinds) == 5


@seeds
def test_a_forecast_comes_true_where_run_times_are_known(seed):
    world, _ = busy_world(seed, timed=True)
    names, now = sorted({wait.application for wait in world.waits()}), world.now
    forecasts = {name: world.explain(name) for name in names}
    known = len(world.history.placements)
    world.settle()
    later = list(world.history.placements.values())[known:]
    for name, explanation in forecasts.items():
        for ask in explanation.waiting:
            own = (p for p in later if (p.run.application.name, p.group.name) == (name, ask.group))
            assert ask.start.seconds == next((p.attempt.start - now for p in own), None), ask


@seeds
def test_a_snapshot_simulated_makes_the_decisions_that_come_next(seed, tmp_path):
    world, dice = busy_world(seed)
    for name, text in snapshot_files(world.state(), world.settings).items():
        (tmp_path / name).write_text(text)
    arrivals = [random_application(dice, f"new-{n}", submit_at=3 + 50.5 * n) for n in range(5)]
    with (tmp_path / "workload.yaml").open("ab") as file:
        for application in arrivals:
            file.write(b"---\n" + msgspec.json.encode(application_document(application)) + b"\n")
    files = (tmp_path / f"{name}.yaml" for name in ("cluster", "workload", "settings"))
    result = simulate(*files, state=tmp_path / "state.json")

    origin = world.now
    over = {key for key, p in world.history.placements.items() if p.attempt.end is not None}
    world.driver.expect(arrivals)
    world.settle()
    live = [
        (
            p.run.application.name,
            p.group.name,
            p.index,
            p.attempt.number,
            p.attempt.node,
            [*p.attempt.gpus],
            p.attempt.start - origin,
            p.attempt.state,
        )
        for key, p in world.history.placements.items()
        if key not in over
    ]
    keys = ("application", "group", "index", "attempt", "node", "gpus", "start", "state")
    simulated = [
        tuple(map(p.get, keys)) for p in result["placements"] if p["end"] is None or p["end"] > 0
    ]
    assert sorted(simulated) == sorted(live)
