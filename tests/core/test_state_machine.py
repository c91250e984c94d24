"""Random submissions, kills and faults. `World` checks the invariants after every step."""

from contextlib import suppress

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from msgspec.structs import replace

from offerkit import InputError
from offerkit.model.commands import Accept
from offerkit.model.runs import ExecutorState
from offerkit_fake import Faults
from tests.oracle import placing, spelling
from tests.oracle.play import PLACES_WITHIN
from tests.oracle.scenario import App, Executor, Group, Node, Queue, Scenario, Term, amounts
from tests.oracle.standstill import Standstill
from tests.support.checker import Checker
from tests.support.world import World

PORTS = (31000, 31001, 31002)
NODES = [
    Node("big-0", amounts(cpu=16, gpu=4, pods=99), {"zone": "a", "rack": "r0"}, "A100", PORTS),
    Node("big-1", amounts(cpu=16, gpu=4, pods=99), {"zone": "a", "rack": "r1"}, "T4", PORTS),
    Node("small-0", amounts(cpu=4, gpu=1, pods=99), {"zone": "b", "rack": "r1"}, "T4", PORTS[:2]),
    Node("small-1", amounts(cpu=4, gpu=1, pods=99), {"zone": "b", "rack": "r2"}, "T4", PORTS[:2]),
    Node("plain", amounts(cpu=8, pods=3), {"zone": "b", "rack": "r2"}),
]
QUEUES = {
    "a": Queue(amounts(gpu=4, cpu=16)),
    "b": Queue(amounts(gpu=4, cpu=10), amounts(gpu=6, cpu=30), amounts(A100=3)),
    "b.x": Queue(amounts(gpu=2), max_applications=2),
    "b.y": Queue(amounts(cpu=6), amounts(cpu=20), amounts(T4=4)),
    "c": Queue(preempts_borrowers=True),
}
node_names = st.sampled_from([node.name for node in NODES])
queue_names = st.sampled_from(["a", "a", "b.x", "b.y", "c"])
tags = st.sampled_from(["red", "blue"])
terms = st.builds(Term, tags, st.sampled_from(["rack", "host"]))
chances = st.sampled_from([0, 0, 0.1, 0.4])
delays = st.sampled_from([0, 0, 3, 45])
faults = st.just(Faults()) | st.builds(
    Faults,
    seed=st.integers(0, 999),
    rescind=chances,
    refuse=chances,
    drop=chances,
    crash=chances,
    repeat=chances,
    launch_delay=delays,
    update_delay=delays,
)
rules = st.one_of(
    st.tuples(st.just(key), values)
    for key, values in {
        "near": terms,
        "spread": terms,
        "apart": st.tuples(terms),
        "host_ports": st.just((80,)),
        "ports": st.sampled_from([(0,), (31000,), (31002, 0)]),
        "selector": st.sampled_from([{"zone": "a"}, {"zone": "b"}]),
        "max_per_node": st.integers(1, 2),
    }.items()
)
groups = st.fixed_dictionaries(
    {
        "cpu": st.sampled_from([0.5, 2, 4, 7, 16, 17]),
        "gpu": st.sampled_from([0, 0, 0.3, 0.6, 1, 2, 4]),
        "count": st.integers(1, 5),
        "runs_for": st.sampled_from([0, 1, 20, 200, 200]),
        "tags": st.tuples(tags),
        "rules": st.lists(rules, max_size=3),
    },
    optional={
        "max_runtime": st.sampled_from([20, 300]),
        "retries": st.integers(0, 2),
        "leader": st.booleans(),
        "min": st.integers(1, 3),
        "preemptible": st.booleans(),
        "grace_period": st.just(0),
    },
)


def split(name, cpu, gpu, rules, **fields):
    """Returns a group as the oracle knows it, and the keys that only the core needs."""
    timing = ("runs_for", "max_runtime", "retries", "grace_period")
    more = {key: fields.pop(key) for key in timing if key in fields}
    fields["min"] = min(fields.get("min", 0), fields["count"])
    return Group(name, amounts(cpu=cpu, gpu=gpu, pods=1), **fields, **dict(rules)), more


class Scheduling(RuleBasedStateMachine):
    world = None

    @initialize(
        exclusive=st.booleans(),
        faults=faults,
        policy=st.sampled_from(["binpack", "spread", "usable-gpu"]),
        fraction=st.sampled_from([0.1, 0.5]),
        lend=st.booleans(),
        levels=st.sampled_from([[], ["rack"]]),
    )
    def start(self, exclusive, faults, policy, fraction, lend, levels):
        queues = spelling.queues(QUEUES)
        queues[0]["order"], queues[1]["queues"][1]["weight"] = "fair", 2
        queues[1]["order"] = "short-first"
        self.world = World(
            list(map(spelling.node, NODES)),
            exclusive=exclusive,
            faults=faults,
            queues=queues,
            preemption={"delay": 5},
            scoring={"policy": policy},
            reservations={"max_fraction": fraction, "timeout": 150, "lend": lend},
            topology={"levels": levels},
        )
        self.cluster = self.world.cluster
        self.apps = {}
        self.checker = Checker(self.world, calm=faults == Faults())
        check = self.world.driver.on_step
        self.world.driver.on_step = lambda step: (check(step), self.launches_keep_the_rules(step))

    def launches_keep_the_rules(self, step):
        """Only while all is calm does the core know exactly what the cluster runs."""
        new = [each for c in step.commands if isinstance(c, Accept) for each in c.launches]
        if new and self.checker.calm:
            present = [self.checker.launches[attempt] for attempt in self.cluster.tasks]
            executors = (list(map(self.executor, launches)) for launches in (present, new))
            assert placing.fault(Scenario(NODES, None, queues=QUEUES), *executors) is None

    def executor(self, launch):
        app = self.apps[launch.application.name]
        group = next(group for group in app.groups if group.name == launch.group.name)
        node = next(node for node in NODES if node.name == launch.attempt.node)
        return Executor(app, group, launch.index, node)

    def standstill(self):
        return Standstill(self.world, NODES, QUEUES, self.apps)

    def live_names(self):
        return sorted(self.world.inside.runs.by_name)

    @rule(
        listed=st.lists(groups, min_size=1, max_size=3),
        priority=st.sampled_from([0, 0, 1, 2]),
        queue=queue_names,
        within=st.sampled_from([None, None, "rack"]),
    )
    def submit(self, listed, priority, queue, within=None):
        name = f"a{self.world.driver.submitted}"
        made = dict(split(f"g{n}", **fields) for n, fields in enumerate(listed))
        self.apps[name] = App(name, list(made), queue, priority, within=within)
        more = {group.name: keys for group, keys in made.items()}
        self.world.submit(spelling.application(self.apps[name], more))

    @precondition(lambda self: len(self.cluster.tasks) < 4)
    @rule(queue=queue_names, tag=tags, least=st.sampled_from([0, 0, 4]), rival=groups)
    def crowd(self, queue, tag, least, rival):
        """Takes most of the GPUs, and gives a higher priority the time to preempt."""
        size = {"cpu": 3, "gpu": 1, "count": 8, "min": least}
        self.submit([size | {"runs_for": 200, "tags": (tag,), "rules": []}], 0, queue)
        self.submit([rival], 1, "c" if queue == "a" else "a")
        self.world.wait(7)

    @precondition(live_names)
    @rule(pick=st.integers(0, 9), count=st.none() | st.integers(0, 6))
    def kill_or_scale(self, pick, count):
        self.world.wait(0)
        if names := self.live_names():
            name = names[pick % len(names)]
            self.checker.excuse(name)
            with suppress(InputError):  # Below its min.
                self.world.kill(name) if count is None else self.world.scale(
                    name, count, group="g0"
                )

    @rule(seconds=st.sampled_from([0.5, 3, 25, 120]))
    def wait(self, seconds):
        self.world.wait(seconds)

    @rule(name=node_names, downtime=st.sampled_from([1, 100]))
    def lose_node(self, name, downtime):
        self.checker.disturb()
        self.cluster.lose_node(name, downtime)
        self.world.wait(0)

    @rule(name=node_names)
    def rescind(self, name):
        self.cluster.rescind(name)

    @rule(name=node_names)
    def toggle_cordon(self, name):
        self.checker.disturb()
        if machine := self.cluster.machines.get(name):
            self.cluster.put_node(replace(machine.node, schedulable=not machine.node.schedulable))

    @precondition(lambda self: not self.cluster.in_flight)
    @rule(name=node_names)
    def toggle_outside_work(self, name):
        self.checker.disturb()
        if machine := self.cluster.machines.get(name):
            if "theirs" in machine.tasks:
                self.cluster.vacate(name, "theirs")
            else:
                self.cluster.occupy(name, "theirs", {"cpu": 2000})

    @precondition(lambda self: self.cluster.tasks)
    @rule(pick=st.integers(0, 9))
    def crash(self, pick):
        self.checker.disturb()
        tasks = sorted(self.cluster.tasks)
        self.cluster.end(tasks[pick % len(tasks)], ExecutorState.FAILED, 1)

    @invariant()
    def no_executor_runs_twice(self):
        executors = [task.rsplit(".", 1)[0] for task in self.cluster.tasks]
        assert len(executors) == len(set(executors))

    @invariant()
    def no_sleeping_ask_fits(self):
        """One may wait a little, for an offer or for another search, but then something starts."""
        self.world.wait(0)
        if fitting := self.standstill().asks_that_fit():
            before = len(self.checker.launches), set(self.cluster.tasks)
            self.world.wait(PLACES_WITHIN)
            if before == (len(self.checker.launches), set(self.cluster.tasks)):
                for ask in fitting.keys() & self.standstill().asks_that_fit().keys():
                    raise AssertionError(f"{fitting[ask]} fits, but {self.world.why(ask[0])}")

    def teardown(self):
        if self.world is None:
            return
        self.cluster.faults = Faults()
        self.world.wait(100)
        for node in NODES:
            if "theirs" in self.cluster.machines[node.name].tasks:
                self.cluster.vacate(node.name, "theirs")
            self.cluster.put_node(spelling.node(node))
        # A refusal that raced with late news takes a few seconds to run out.
        for _ in range(20):
            self.world.settle()
            self.world.wait(10)
        assert self.cluster.tasks == {}
        assert self.world.reserved() == {}
        end = self.standstill()
        assert end.settled
        assert end.asks_that_fit(holding=False) == {}, self.world.waits()
        self.checker.finish()


TestScheduling = Scheduling.TestCase
# Shrinking one of these takes many minutes.
TestScheduling.settings = settings(
    max_examples=100, stateful_step_count=40, phases=[Phase.generate]
)
