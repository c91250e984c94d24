"""A core and a fake cluster in virtual time, built from the words of the files."""

import msgspec

from offerkit.core.scheduler import Core, Question
from offerkit.files.applications import ApplicationEntry
from offerkit.files.clusters import NodeEntry
from offerkit.files.validation import validate
from offerkit.model.requests import KillRun, Scale
from offerkit.model.settings import Settings
from offerkit.model.state import State
from offerkit.simulation.driver import Driver
from offerkit.simulation.history import History
from tests.support.pods import PodCluster

RESOURCES = ("cpu", "memory", "gpu", "pods", "fpga")


def _entry(fields):
    resources = {name: fields.pop(name) for name in RESOURCES if name in fields}
    return {"resources": resources, **fields}


def nodes(name, **fields):
    return list(validate(NodeEntry, _entry({"name": name, **fields})).to_nodes())


def group(name="w", **fields):
    return _entry({"name": name, **fields})


def app_document(name, *groups, **fields):
    """Without `groups`, the fields that are not an application's make its one group."""
    own = {key: fields.pop(key) for key in ApplicationEntry.model_fields if key in fields}
    return {"name": name, "executors": list(groups) or [group(**fields)], **own}


def app(name, *groups, **fields):
    return validate(ApplicationEntry, app_document(name, *groups, **fields)).to_application()


class World:
    """Checks the invariants, and the fake's own arithmetic, after every step."""

    def __init__(self, *node_lists, exclusive=False, faults=None, **settings):
        self.cluster = PodCluster([n for listed in node_lists for n in listed], exclusive, faults)
        self.settings = validate(Settings, settings)
        self.history = History()
        self.commands = []
        self.driver = Driver(Core(self.settings, self.cluster.capabilities), self.cluster)
        self.driver.on_step = self._check

    @property
    def core(self):
        return self.driver.core

    @property
    def inside(self):
        """The core's parts, for the tests of the core itself."""
        return self.core._engine.wiring

    @property
    def now(self):
        return self.driver.now

    def _check(self, step):
        self.history.add(step, self.now)
        self.commands += [(self.now, command) for command in step.commands]
        assert self.core.view.violations() == []
        assert self.cluster.unfit == []
        assert not self.cluster.mesos or self.cluster.mesos.answered_twice == []

    def request(self, *requests):
        replies = self.driver.step(requests).replies
        self.wait(0)
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply

    def submit(self, *applications):
        self.request(*map(self.driver.submission, applications))

    def kill(self, name):
        self.request(KillRun(name))

    def scale(self, name, count, remove=(), group="w"):
        self.request(Scale(name, group, count, tuple(remove)))

    def wait(self, seconds):
        self.driver.run(until=self.now + seconds)

    def settle(self):
        self.driver.run()

    def run(self, name):
        return [run for run in self.history.runs.values() if run.application.name == name][-1]

    def attempts(self, name):
        placements = self.history.placements.values()
        return [p.attempt for p in placements if p.run.application.name == name]

    def live(self, name):
        return [attempt for attempt in self.attempts(name) if attempt.end is None]

    def where(self, name):
        return sorted(attempt.node for attempt in self.live(name))

    def starts(self, name):
        return [attempt.start for attempt in self.attempts(name)]

    def reserved(self):
        records = self.history.reservations.values()
        return {record.node: record.application for record in records if record.end is None}

    def waits(self):
        return self.core.view.waits()

    def why(self, name):
        return next(wait.summary for wait in self.waits() if wait.application == name)

    def state(self):
        return msgspec.json.decode(msgspec.json.encode(self.core.view.state(self.now)), type=State)

    def question(self):
        return Question(self.state(), self.settings, self.cluster.capabilities)

    def explain(self, name):
        return self.question().explain(name)

    def sent(self, kind):
        return [(at, command) for at, command in self.commands if isinstance(command, kind)]

    def fill(self, node, name=None, **fields):
        """Runs an application on one node, whatever keeps others off it."""
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        name = name or f"on-{node}"
        anywhere = [{"operator": "Exists"}]
        self.submit(app(name, affinity={"nodeAffinity": required}, tolerations=anywhere, **fields))
        if self.cluster.mesos:
            self.wait(1)  # A revive may have to wait for the rate limit.
        assert set(self.where(name)) == {node}
