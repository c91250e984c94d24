"""Random submissions, kills and faults. `World` checks the invariants after every step."""

from contextlib import suppress
from itertools import product

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from msgspec.structs import replace

from offerkit import InputError
from offerkit.core.state.gangs import needs_of
from offerkit.model.runs import ExecutorState
from offerkit_fake import Faults
from tests.support.checker import Checker
from tests.support.world import World, app, group, nodes

NODES = [
    *nodes("big", count=2, cpu=16, gpu=4, ports="31000-31002", labels={"zone": "a"}),
    *nodes("small", count=2, cpu=4, gpu=1, ports="31000-31001", labels={"zone": "b"}),
    *nodes("plain", cpu=8, pods=3, labels={"zone": "b"}),
]
QUEUES = [
    {"name": "a", "guaranteed": {"gpu": 4, "cpu": 16}, "order": "fair"},
    {
        "name": "b",
        "max": {"gpu": 6, "cpu": 30},
        "guaranteed": {"cpu": 10},
        "queues": [{"name": "x", "max_applications": 2}, {"name": "y", "weight": 2}],
    },
]
node_names = st.sampled_from([node.name for node in NODES])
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
groups = st.fixed_dictionaries(
    {
        "cpu": st.sampled_from([0.5, 2, 4, 7, 16, 17]),
        "gpu": st.sampled_from([0, 0, 0.3, 0.6, 1, 2, 4]),
        "count": st.integers(1, 5),
        "runs_for": st.sampled_from([0, 1, 20, 200, 200]),
    },
    optional={
        "ports": st.sampled_from([{"a": 0}, {"a": 31000}, {"a": 31002, "b": 0}]),
        "node_selector": st.sampled_from([{"zone": "a"}, {"zone": "b"}]),
        "max_per_node": st.integers(1, 2),
        "max_runtime": st.sampled_from([20, 300]),
        "retries": st.integers(0, 2),
        "leader": st.booleans(),
        "min": st.integers(1, 3),
        "preemptible": st.booleans(),
        "grace_period": st.just(0),
    },
)


def fits_empty(executors, node):
    """Worked out here, apart from the core's masks."""
    ports = [port for fields in executors for port in fields.get("ports", {}).values()]
    fixed = list(filter(None, ports))
    offered = [port for low, high in node.ports for port in range(low, high + 1)]
    shares = sorted((fields["gpu"] for fields in executors if 0 < fields["gpu"] < 1), reverse=True)
    devices = []
    for share in shares:
        place = next((n for n, used in enumerate(devices) if used + share <= 1), len(devices))
        devices[place : place + 1] = [sum(devices[place : place + 1]) + share]
    return (
        sum(fields["cpu"] for fields in executors) * 1000 <= node.resources["cpu"]
        and (sum(int(fields["gpu"]) for fields in executors) + len(devices)) * 1000
        <= node.resources.get("gpu", 0)
        and len(executors) <= node.resources.get("pods", 99)
        and all(
            fields.get("node_selector", {}).items() <= node.labels.items() for fields in executors
        )
        and all(
            sum(other is fields for other in executors) <= fields.get("max_per_node", 99)
            for fields in executors
        )
        and len(ports) <= len(offered)
        and len(set(fixed) & set(offered)) == len(fixed)
    )


class Scheduling(RuleBasedStateMachine):
    world = None

    @initialize(
        exclusive=st.booleans(),
        faults=faults,
        policy=st.sampled_from(["binpack", "spread", "usable-gpu"]),
        fraction=st.sampled_from([0.1, 0.5]),
    )
    def start(self, exclusive, faults, policy, fraction):
        self.world = World(
            NODES,
            exclusive=exclusive,
            faults=faults,
            queues=QUEUES,
            preemption={"delay": 5},
            scoring={"policy": policy},
            reservations={"max_fraction": fraction, "timeout": 150},
        )
        self.cluster = self.world.cluster
        self.fields = {}
        self.checker = Checker(self.world, calm=faults == Faults())

    def live_names(self):
        return sorted(self.world.inside.runs.by_name)

    @rule(
        listed=st.lists(groups, min_size=1, max_size=2),
        priority=st.sampled_from([0, 0, 1, 2]),
        queue=st.sampled_from(["a", "a", "b.x", "b.y"]),
    )
    def submit(self, listed, priority, queue):
        listed = [fields | {"min": min(fields.get("min", 0), fields["count"])} for fields in listed]
        name = f"a{self.world.driver.submitted}"
        self.fields |= {(name, f"g{n}"): fields for n, fields in enumerate(listed)}
        entries = [group(f"g{n}", **fields) for n, fields in enumerate(listed)]
        self.world.submit(app(name, *entries, priority=priority, queue=queue))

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
        self.world.wait(0)
        inside = self.world.inside
        if self.world.core.view.ready:
            for ask in inside.pending.asks():
                blocked = inside.gates.blocked(ask, by_quota=False)
                assert blocked or not inside.gangs.plan(needs_of(ask)), ask.id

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
        for name in self.live_names():
            asks = self.world.inside.runs.by_name[name].asks
            waiting = [[self.fields[name, key]] for key, ask in asks.items() if ask.pending]
            gang = [
                self.fields[name, key]
                for key, ask in asks.items()
                for _ in range(ask.group.min - ask.finished)
            ]
            for executors in [gang] if gang else waiting:
                assert not self.could_start(name, executors), self.world.why(name)
        assert self.world.reserved() == {}
        self.checker.finish()

    def could_start(self, name, executors):
        """By trying every way to put them on the empty nodes."""
        limits = {} if self.world.run(name).application.queue == "a" else QUEUES[1]["max"]
        if any(sum(fields[key] for fields in executors) > most for key, most in limits.items()):
            return False
        if "running applications" in self.world.why(name):
            return False  # Those are scaled to nothing, or can never start their other groups.
        return any(
            all(
                fits_empty([f for f, at in zip(executors, choice, strict=True) if at is node], node)
                for node in NODES
            )
            for choice in product(NODES, repeat=len(executors))
        )


TestScheduling = Scheduling.TestCase
TestScheduling.settings = settings(max_examples=150, stateful_step_count=40)
