"""Random submissions, kills and faults. `World` checks the invariants after every step."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from msgspec.structs import replace

from offerkit.model.runs import ExecutorState
from offerkit_fake import Faults
from tests.support.world import World, app, group, nodes

NODES = [
    *nodes("big", count=2, cpu=16, gpu=4, ports="31000-31002", labels={"zone": "a"}),
    *nodes("small", count=2, cpu=4, gpu=1, ports="31000-31001", labels={"zone": "b"}),
    *nodes("plain", cpu=8, pods=3, labels={"zone": "b"}),
]
node_names = st.sampled_from([node.name for node in NODES])
chances = st.sampled_from([0, 0, 0.1, 0.4])
delays = st.sampled_from([0, 0, 3, 45])
faults = st.builds(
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
groups = st.fixed_dictionaries(
    {
        "cpu": st.sampled_from([0.5, 2, 4, 7, 16, 17]),
        "gpu": st.sampled_from([0, 0, 0.3, 0.6, 1, 2, 4]),
        "count": st.integers(1, 5),
        "runs_for": st.sampled_from([0, 1, 20, 200]),
    },
    optional={
        "ports": st.sampled_from([{"a": 0}, {"a": 31000}, {"a": 31002, "b": 0}]),
        "node_selector": st.sampled_from([{"zone": "a"}, {"zone": "b"}]),
        "max_per_node": st.integers(1, 2),
        "max_runtime": st.sampled_from([20, 300]),
        "retries": st.integers(0, 2),
        "leader": st.booleans(),
    },
)


def fits_empty(fields, node):
    """Worked out here, apart from the core's masks."""
    ports = list(fields.get("ports", {}).values())
    offered = [port for low, high in node.ports for port in range(low, high + 1)]
    return (
        all(fields[name] * 1000 <= node.resources.get(name, 0) for name in ("cpu", "gpu"))
        and fields.get("node_selector", {}).items() <= node.labels.items()
        and len(ports) <= len(offered)
        and all(port in offered for port in ports if port)
    )


class Scheduling(RuleBasedStateMachine):
    world = None

    @initialize(
        exclusive=st.booleans(),
        faults=faults,
        policy=st.sampled_from(["binpack", "spread"]),
        fraction=st.sampled_from([0.1, 0.5]),
    )
    def start(self, exclusive, faults, policy, fraction):
        self.world = World(
            NODES,
            exclusive=exclusive,
            faults=faults,
            scoring={"policy": policy},
            reservations={"max_fraction": fraction, "timeout": 150},
        )
        self.cluster = self.world.cluster
        self.fields = {}

    def live_names(self):
        return sorted(self.world.core.parts.runs.by_name)

    @rule(listed=st.lists(groups, min_size=1, max_size=2), priority=st.sampled_from([0, 0, 1]))
    def submit(self, listed, priority):
        name = f"a{self.world.driver.submitted}"
        self.fields |= {(name, f"g{n}"): fields for n, fields in enumerate(listed)}
        entries = [group(f"g{n}", **fields) for n, fields in enumerate(listed)]
        self.world.submit(app(name, *entries, priority=priority))

    @precondition(live_names)
    @rule(pick=st.integers(0, 9), count=st.none() | st.integers(0, 6))
    def kill_or_scale(self, pick, count):
        self.world.wait(0)
        if names := self.live_names():
            name = names[pick % len(names)]
            self.world.kill(name) if count is None else self.world.scale(name, count, group="g0")

    @rule(seconds=st.sampled_from([0.5, 3, 25, 120]))
    def wait(self, seconds):
        self.world.wait(seconds)

    @rule(name=node_names, downtime=st.sampled_from([1, 100]))
    def lose_node(self, name, downtime):
        self.cluster.lose_node(name, downtime)
        self.world.wait(0)

    @rule(name=node_names)
    def rescind(self, name):
        self.cluster.rescind(name)

    @rule(name=node_names)
    def toggle_cordon(self, name):
        if machine := self.cluster.machines.get(name):
            self.cluster.put_node(replace(machine.node, schedulable=not machine.node.schedulable))

    @precondition(lambda self: not self.cluster.in_flight)
    @rule(name=node_names)
    def toggle_outside_work(self, name):
        if machine := self.cluster.machines.get(name):
            if "theirs" in machine.tasks:
                self.cluster.vacate(name, "theirs")
            else:
                self.cluster.occupy(name, "theirs", {"cpu": 2000})

    @precondition(lambda self: self.cluster.tasks)
    @rule(pick=st.integers(0, 9))
    def crash(self, pick):
        tasks = sorted(self.cluster.tasks)
        self.cluster.end(tasks[pick % len(tasks)], ExecutorState.FAILED, 1)

    @invariant()
    def no_executor_runs_twice(self):
        executors = [task.rsplit(".", 1)[0] for task in self.cluster.tasks]
        assert len(executors) == len(set(executors))

    @invariant()
    def no_sleeping_ask_fits(self):
        self.world.wait(0)
        parts = self.world.core.parts
        if self.world.core.ready:
            assert [ask.id for ask in parts.lines.asks() if parts.planner.plan(ask, 1)] == []
            parts.planner.forget()

    def teardown(self):
        if self.world is None:
            return
        self.cluster.faults = Faults()
        self.world.wait(100)
        for node in NODES:
            if "theirs" in self.cluster.machines[node.name].tasks:
                self.cluster.vacate(node.name, "theirs")
            self.cluster.put_node(node)
        # A refusal that raced with late news takes a few seconds to run out.
        for _ in range(20):
            self.world.settle()
            self.world.wait(10)
        assert self.cluster.tasks == {}
        for wait in self.world.core.waits():
            fields = self.fields[wait.application, wait.group]
            assert not any(fits_empty(fields, node) for node in NODES), wait
        assert self.world.reserved() == {}


TestScheduling = Scheduling.TestCase
TestScheduling.settings = settings(max_examples=150, stateful_step_count=40)
