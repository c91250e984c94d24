"""Runs a scenario on the core, and notes what the cluster and a user would see."""

import re
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from offerkit.model.commands import Accept, Kill
from tests.oracle import spelling
from tests.oracle.scenario import Executor, by_app
from tests.support.supervised import Supervised
from tests.support.world import World

PLACES_WITHIN = 15
PREEMPTS_WITHIN = 150


@dataclass
class Seen:
    """Times count from the gang's arrival."""

    started: float | None = None
    members: list = field(default_factory=list)  # Those of its first step.
    evicted: float | None = None
    victims: list = field(default_factory=list)  # Of the first round, if it came before the start.
    nevers: dict = field(default_factory=dict)  # What was said, by the name of the group.
    launches: list = field(default_factory=list)  # For each step, who was there and who came.
    why: str = ""


class _Play:
    def __init__(self, scenario):
        self.scenario, self.seen = scenario, Seen()
        self.world = world = World(
            list(map(spelling.node, scenario.nodes)),
            exclusive=scenario.exclusive,
            queues=spelling.queues(scenario.queues),
            scoring={"policy": scenario.policy},
        )
        self.nodes = {node.name: node for node in scenario.nodes}
        self.apps = {app.name: app for app in (*by_app(scenario.running), scenario.gang)}
        self.pods, self.attempts = {}, {}
        self.arrival, self.restart = None, scenario.restart
        check = world.driver.on_step
        world.driver.on_step = lambda step: (check(step), self._note(step))

    def _submit(self, apps):
        cluster = self.world.cluster
        for app in filter(lambda app: app.pods, apps):
            for pod, group, index in spelling.pods(app):
                self.pods[pod.id] = (app, group, index)
                if app.foreign:
                    node = self.nodes[group.selector["host"]]
                    cluster.create_bound(pod, node.name)
                    self.attempts[cluster.bound[pod.id]] = Executor(app, group, index, node)
                else:
                    cluster.create(pod)
        self.world.submit(*(spelling.application(app) for app in apps if not app.pods))

    def _executor(self, launch):
        app = self.apps[launch.application.name]
        group = next(group for group in app.groups if group.name == launch.group.name)
        who = self.pods.get(launch.workload, (app, group, launch.index))
        return Executor(*who, self.nodes[launch.attempt.node])

    def _present(self):
        return [self.attempts[attempt] for attempt in self.world.cluster.tasks]

    def _note(self, step):
        launches = [each for c in step.commands if isinstance(c, Accept) for each in c.launches]
        new = {launch.attempt.id: self._executor(launch) for launch in launches}
        self.attempts |= new
        if self.arrival is None:
            return
        seen, now = self.seen, self.world.now - self.arrival
        if new:
            seen.launches.append((self._present(), list(new.values())))
        members = [each for each in new.values() if each.app is self.scenario.gang]
        if members and seen.started is None:
            seen.started, seen.members = now, members
        kills = dict.fromkeys(
            c.attempt for c in step.commands if isinstance(c, Kill) and c.preempted
        )
        if kills and seen.started is None and seen.evicted is None:
            seen.evicted, seen.victims = now, [self.attempts[attempt] for attempt in kills]

    def _restart_if_due(self):
        elapsed = self.world.now - self.arrival
        if self.seen.victims if self.restart == "evicting" else elapsed >= (self.restart or 1e9):
            self.restart = None
            self.world.core.restart()

    def _wait(self, seconds):
        """Goes step by step, so that a restart can come between the evictions and their news."""
        driver, until = self.world.driver, self.arrival + seconds
        while self.seen.started is None and (due := driver._next_time(until)) is not None:
            driver.now = max(driver.now, due)
            driver.step()
            self._restart_if_due()
        if self.seen.started is None:
            driver.now = until
            self._restart_if_due()

    def _listen(self, explain):
        seen, name = self.seen, self.scenario.gang.name
        if seen.started is not None:
            return
        waits = [wait for wait in self.world.waits() if wait.application == name]
        seen.why = waits[0].summary if waits else ""
        seen.nevers |= {w.group: w.summary for w in waits if re.search(r"\bnever\b", w.summary)}
        for waiting in self.world.explain(name).waiting if explain else ():
            if waiting.start.never:
                seen.nevers[waiting.group] = waiting.start.text

    def run(self):
        self.world.wait(0)
        self._submit(list(by_app(self.scenario.running)))
        self.world.wait(10)
        absent = [each for each in self.scenario.running if each not in self._present()]
        assert not absent, f"work that is tied to nodes with room did not start: {absent}"
        self.arrival = self.world.now
        self._submit([self.scenario.gang])
        for seconds in (1, PLACES_WITHIN, 29, 31, PREEMPTS_WITHIN):
            self._wait(seconds)
            if seconds in (1, PLACES_WITHIN, PREEMPTS_WITHIN):
                self._listen(explain=seconds == PLACES_WITHIN)
        self.world.wait(2)  # What follows the start must keep the rules too.
        return self.seen


def play(scenario):
    playing = _Play(scenario)
    with ExitStack() as stack:
        if scenario.restart:
            core = Supervised(playing.world, Path(stack.enter_context(TemporaryDirectory())))
            stack.callback(core.store._database.close)
        return playing.run()
