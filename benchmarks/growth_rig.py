"""A timed core on the fake cluster, which notes who starts and who is evicted."""

from collections import Counter, defaultdict

from benchmarks.core import TimedCore
from offerkit.files.validation import validate
from offerkit.model.commands import Accept, Kill
from offerkit.model.runs import ExecutorState
from offerkit.model.settings import Settings
from offerkit.simulation.driver import Driver
from tests.support.pods import PodCluster


class TooSlowError(Exception):
    """The load has used the CPU time that it was allowed."""


class SlowToStop(PodCluster):
    """A cluster whose killed executors go on until the load ends them."""

    def __init__(self, nodes):
        super().__init__(nodes)
        self.stopping = {}

    def apply(self, commands, now):
        self.stopping.update((c.attempt, None) for c in commands if isinstance(c, Kill))
        super().apply([c for c in commands if not isinstance(c, Kill)], now)


class Rig:
    def __init__(self, limit):
        self._limit = limit
        self._timing = False
        self._owners = {}  # Each attempt's application.
        self.started = defaultdict(list)  # Each application's attempts.
        self.evicted = Counter()  # By application.

    def build(self, nodes, **settings):
        self.cluster = SlowToStop(nodes)
        self.core = TimedCore(validate(Settings, settings), self.cluster.capabilities)
        self.driver = Driver(self.core, self.cluster, on_step=self._note)
        self.wait(0)

    def start_timing(self):
        """Leaves out the steps so far, whose even growth would hide that of the load."""
        self.core.seconds, self._timing = 0.0, True

    def _note(self, step):
        assert not any(isinstance(reply, Exception) for reply in step.replies), step.replies
        owners = self._owners
        for command in step.commands:
            if isinstance(command, Accept):
                for launch in command.launches:
                    owners[launch.attempt.id] = launch.application.name
                    self.started[launch.application.name].append(launch.attempt)
            elif isinstance(command, Kill) and command.preempted and command.attempt in owners:
                self.evicted[owners.pop(command.attempt)] += 1  # A kill may be repeated.
        if self._timing and self.core.seconds > self._limit:
            raise TooSlowError

    def wait(self, seconds):
        self.driver.run(until=self.driver.now + seconds)

    def submit(self, *applications):
        self.driver.step([self.driver.submission(each) for each in applications])
        self.wait(0)

    def finish(self, name):
        for attempt in self.started[name]:
            self.cluster.end(attempt.id, ExecutorState.FINISHED, 0)

    def end_victims(self, apart=None):
        """Reports the ends of the killed, in one step or else so many seconds apart."""
        for victim in list(self.cluster.stopping):
            self.cluster.end(victim, ExecutorState.KILLED)
            if apart is not None:
                self.wait(apart)
        self.cluster.stopping.clear()
        self.wait(0)

    def running(self, name):
        """The node of each of an application's executors, as the cluster has them."""
        tasks = self.cluster.tasks
        return [tasks[each.id].node for each in self.started[name] if each.id in tasks]
