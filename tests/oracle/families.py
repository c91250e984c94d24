"""Makes random scenarios from a family's name and a seed."""

import random
from dataclasses import replace

from tests.oracle import placing
from tests.oracle.scenario import (
    ANY_PORT,
    ONE,
    SYSTEM_CRITICAL,
    App,
    Executor,
    Group,
    Node,
    Queue,
    Scenario,
    Term,
    amounts,
    by_app,
    inside,
    levels,
    use,
)

PORTS = (31000, 31001, 31002)
HOST_PORTS = (80, 443)
MODELS = ("A100", "T4")
TAGS = ("red", "blue")  # Of what runs. The gang's members carry "gang" and their group's name.
TREES = (
    ("a", "b"),
    ("a", "b", "c"),
    ("a.x", "a.y", "b"),
    ("a.x", "a.y", "b.x", "b.y"),
    ("a.x.p", "a.x.q", "a.y", "b"),
    ("top.a.x", "top.a.y", "top.b"),
)


def _wanted(gang, resource):
    return sum(group.needs(resource) * group.count for group in gang.groups)


def _is_plausible(gang, nodes):
    def has_a_node(group):
        alone = [Executor(gang, group, 0, nodes[0])]
        return any(placing.suits(group, n) and not placing.overload(n, alone) for n in nodes)

    return sum(g.count for g in gang.groups if has_a_node(g)) >= gang.minimum and all(
        _wanted(gang, name) <= sum(node.resources.get(name, 0) for node in nodes)
        for name in ("cpu", "gpu")
    )


class Maker(random.Random):
    """Draws the parts of one scenario. `rules` scales the chance of every placement rule."""

    def begin(self, rules):
        self.rules = rules
        self.exclusive = self.chance(0.35)
        self.memory = self.chance(0.25)
        return self

    def chance(self, chance):
        return self.random() < chance

    def rule(self, chance):
        return self.chance(chance * self.rules)

    def key(self):
        return self.choice(["rack", "host"])

    def size(self, cpu, gpu):
        return amounts(cpu=cpu, gpu=gpu, memory=self.memory and self.choice([2, 4, 8]))

    def cluster(self, most=8):
        racks, nodes = self.randint(1, 3), []
        for number in range(self.randint(2, most)):
            gpu = self.choice([0, 2, 4, 4, 8])
            resources = amounts(cpu=self.choice([8, 12, 16]), gpu=gpu, memory=self.memory and 24)
            labels = {"disk": self.choice(["ssd", "ssd", "hdd"])}
            if self.chance(0.95):
                labels["rack"] = f"r{self.randrange(racks)}"
            model = self.choice(MODELS) if gpu else None
            nodes.append(Node(f"n{number}", resources, labels, model, PORTS[: self.randint(2, 3)]))
        return nodes

    def gang(self, nodes, most, **fields):
        """Draws again a few times while the gang is plainly too much for the nodes."""
        for _ in range(4):
            gang = self._any_gang(most, **fields)
            if _is_plausible(gang, nodes):
                break
        return gang

    def _any_gang(self, most, **fields):
        shapes = self.choice([1, 2, 2, 3, 4])
        names = [f"g{number}" for number in range(shapes)]
        gang = App("gang", [], pods=not self.exclusive and self.chance(0.4), **fields)
        in_one_rack = self.rule(0.2)
        for name in names:
            size = self.size(self.choice([1, 2, 2, 4, 6]), self.choice([0, 0, 1, 1, 2, 4]))
            count = self.randint(1, max(most // shapes, 1))
            group = Group(name, size, count, 0 if gang.pods else count, ("gang", name))
            self._add_neighbour_rules(group, names, in_one_rack)
            self._add_node_rules(group, gang.pods)
            group.count += self.chance(0.3 if gang.pods else 0.1)
            gang.groups.append(group)
        if gang.pods:
            gang.any_of = max(sum(g.count for g in gang.groups) - self.choice([0, 1, 1, 2]), 1)
        return gang

    def _add_neighbour_rules(self, group, names, in_one_rack):
        if in_one_rack:
            group.near = Term("gang", "rack")
        elif self.rule(0.2):
            group.near = Term(self.choice([*names, *TAGS]), self.choice(["rack", "rack", "host"]))
        if self.rule(0.25):
            tag = self.choice([group.name, group.name, "gang", *TAGS])
            group.spread, group.skew = Term(tag, self.key()), self.choice([1, 1, 2])
        if self.rule(0.15):
            group.apart += (Term(self.choice(names), self.choice(["rack", "host", "host"])),)
        if self.rule(0.2):
            group.apart += (Term(self.choice(TAGS), self.key()),)
        if self.rule(0.15):
            group.tags += (self.choice(TAGS),)

    def _add_node_rules(self, group, pods):
        if self.rule(0.12):
            group.selector = self.choice([{"disk": "ssd"}, {"disk": "ssd"}, {"rack": "r0"}])
        # Whether a GPU model narrows the domains of a spread depends on the backend.
        if group.needs("gpu") and not group.spread and self.rule(0.15):
            group.models = (self.choice(MODELS),)
        if self.rule(0.12):
            group.host_ports = (self.choice(HOST_PORTS),)
        if not pods and self.rule(0.25):
            group.ports = self.choice([(ANY_PORT,), PORTS[:1], PORTS[1:2], (PORTS[0], ANY_PORT)])
        if not pods and self.rule(0.15):
            group.max_per_node = self.randint(1, 2)

    def fill(self, scenario, tries, leaves, priorities):
        for number in range(tries):
            app = App(f"a{number}", [], self.choice(leaves), self.choice(priorities))
            app.pods = not self.exclusive and self.chance(0.35)
            app.foreign = app.pods and self.chance(0.12)
            if app.pods and self.chance(0.1):
                app.priority = SYSTEM_CRITICAL
            kinds = ["plain"] if app.foreign else ["plain"] * 4 + ["gang", "gang", "led"]
            kind = self.choice(kinds)
            for _ in range(1 if kind == "plain" else self.randint(2, 3)):
                self._add_running_group(scenario, app, self.choice(scenario.nodes))
            if app.groups and kind == "led":
                app.groups[0].leader = True
            elif app.groups and kind == "gang" and app.pods:
                app.any_of = max(sum(group.count for group in app.groups) - self.randint(0, 1), 1)
            elif kind == "gang":
                for group in app.groups:
                    group.min = self.choice([group.count, group.count, 1])

    def _add_running_group(self, scenario, app, node):
        """Adds one that is tied to the node, so that every core starts from the same cluster."""
        gpu = self.choice([0, 1, 1, 2, 4]) if node.model and not app.foreign else 0
        group = Group(f"w{len(app.groups)}", self.size(self.choice([1, 2, 4, 6]), gpu))
        group.count, group.selector = self.choice([1, 1, 2]), {"host": node.name}
        group.preemptible = self.chance(0.9)
        if self.chance(0.4):
            group.tags = (self.choice(TAGS),)
        if self.rule(0.1):
            group.apart = (Term(self.choice(["gang", "g0", "g1", *TAGS]), self.key()),)
        if self.rule(0.2):
            group.host_ports = (self.choice(HOST_PORTS),)
        if not app.pods and self.rule(0.25):
            group.ports = (self.choice(PORTS),)
        executors = [Executor(app, group, index, node) for index in range(group.count)]
        if not placing.fault(scenario, scenario.running, executors):
            app.groups.append(group)
            scenario.running += executors

    def set_limits(self, scenario, chance):
        """Gives levels limits that what runs is within, and that the gang is often near."""
        for level, queue in scenario.queues.items():
            running = inside(level, scenario.running)
            for name in ("cpu", "gpu"):
                if self.chance(chance):
                    queue.max[name] = max(use(running, name) + self._slack(scenario, name), ONE)
            if self.chance(chance):
                model = self.choice(MODELS)
                used = use([each for each in running if each.node.model == model], "gpu")
                queue.max_per_gpu_model[model] = max(used + self.choice([0, 1, 2, 4]) * ONE, ONE)
            if self.chance(chance):
                queue.max_applications = max(len(by_app(running)) + self.choice([0, 0, 1]), 1)

    def _slack(self, scenario, name):
        wanted = _wanted(scenario.gang, name)
        return self.choice([0, wanted // ONE // 2 * ONE, max(wanted - ONE, 0), wanted, wanted])

    def set_guarantees(self, scenario, owed):
        """Sets them near each level's use. By the chance `owed`, they cover the gang too."""
        own = levels(scenario.gang.queue)
        for name in scenario.resources:
            wanted = _wanted(scenario.gang, name)
            promised = {}
            for level in sorted(scenario.queues, reverse=True):  # Inner levels come first.
                queue, used = scenario.queues[level], use(inside(level, scenario.running), name)
                inner = sum(n for path, n in promised.items() if path.rpartition(".")[0] == level)
                if level in own:
                    amount = used + wanted + self.choice([-2, -1, 0, 0, 0, 2, 8]) * ONE
                else:
                    amount = self.choice([used // ONE // 2 * ONE, used - 2 * ONE, used - ONE, used])
                if amount > 0 and self.chance(owed if level in own else 0.5):
                    queue.guaranteed[name] = max(amount, inner)
                promised[level] = queue.guaranteed.get(name, inner)
                if name in queue.max:
                    queue.max[name] = max(queue.max[name], promised[level])

    def played(self, scenario):
        return replace(
            scenario,
            exclusive=self.exclusive,
            policy=self.choice(["binpack", "binpack", "spread", "usable-gpu"]),
            restart=self.choice([1, 29, 31, "evicting", "evicting"]) if self.chance(0.12) else None,
        )


def packing(maker):
    """A gang cut from a tight packing, on an empty cluster."""
    maker.begin(rules=0)
    sizes = [(cpu, gpu) for cpu in (1, 2, 3, 4, 5, 7, 9) for gpu in (0, 1, 2, 3)]
    groups = [
        Group(f"g{number}", amounts(cpu=cpu, gpu=gpu), 0)
        for number, (cpu, gpu) in enumerate(maker.sample(sizes, maker.randint(2, 4)))
    ]
    nodes, count = [], maker.randint(2, 6)
    for number in range(count):
        here = maker.choices(groups, k=maker.randint(2, min(25 // count + 1, 6)))
        here = here[: 25 - sum(group.count for group in groups)]
        for group in here:
            group.count += 1
        cpu, gpu = (sum(group.needs(name) for group in here) // ONE for name in ("cpu", "gpu"))
        resources = amounts(cpu=cpu + maker.choice([0, 0, 1]), gpu=gpu + maker.chance(0.15))
        if here:
            nodes.append(Node(f"n{number}", resources, model="T4" if "gpu" in resources else None))
    gang = App("gang", [group for group in groups if group.count])
    gang.pods = not maker.exclusive and maker.chance(0.3)
    if gang.pods:
        gang.any_of = sum(group.count for group in groups)
        maker.choice(gang.groups).count += maker.randint(0, 2)
    for group in () if gang.pods else gang.groups:
        group.min = group.count
    return maker.played(Scenario(nodes, gang))


def rules(maker):
    """Many placement rules, on a cluster that is partly used by work of the same priority."""
    maker.begin(rules=1.2)
    nodes = maker.cluster()
    scenario = Scenario(nodes, maker.gang(nodes, 8))
    maker.fill(scenario, maker.randint(0, len(scenario.nodes)), ["default"], [0])
    maker.set_limits(scenario, 0.04)
    return maker.played(scenario)


def priorities(maker):
    """One queue on a full cluster, where the gang outranks much of what runs."""
    maker.begin(rules=0.8)
    rank = maker.choice([2, 3, 3, SYSTEM_CRITICAL + 1000])
    nodes = maker.cluster()
    scenario = Scenario(nodes, maker.gang(nodes, 6, priority=rank))
    maker.fill(scenario, 3 * len(scenario.nodes), ["default"], [0, 0, 1, 1, 2])
    maker.set_limits(scenario, 0.15)
    return maker.played(scenario)


def neighbours(maker):
    """One queue with room to spare, where lower priorities are in the way of the gang's rules."""
    maker.begin(rules=1.2)
    nodes = maker.cluster(5)
    scenario = Scenario(nodes, maker.gang(nodes, 4, priority=2))
    for group in scenario.gang.groups:
        group.resources |= amounts(cpu=1, gpu=bool(group.needs("gpu")))
        term = Term(maker.choice(TAGS), maker.key())
        if maker.chance(0.4):
            group.apart += (term,)
        elif not group.models and maker.chance(0.4):
            group.spread, group.tags = term, tuple(dict.fromkeys((*group.tags, term.tag)))
    maker.rules = 2.5
    maker.fill(scenario, 2 * len(nodes), ["default"], [0, 0, 1, 1, 1, 2])
    return maker.played(scenario)


def _in_a_tree(maker, most, owed, borrowers):
    leaves, nodes = maker.choice(TREES), maker.cluster(6)
    tree = {level: Queue() for leaf in leaves for level in levels(leaf)}
    gang = maker.gang(nodes, most, queue=maker.choice(leaves), priority=maker.choice([0, 1, 2, 2]))
    if maker.chance(borrowers):
        gang.priority = maker.choice([1, 2, 3, 3])
        tree[maker.choice(levels(gang.queue))].preempts_borrowers = True
    if maker.chance(borrowers):
        tree[maker.choice(list(tree))].preempts_borrowers = True
    scenario = Scenario(nodes, gang, queues=tree)
    others = [leaf for leaf in leaves if leaf != gang.queue]
    maker.fill(scenario, 4 * len(scenario.nodes), [*leaves, *others], [0, 0, 1, 2])
    maker.set_limits(scenario, 0.1)
    maker.set_guarantees(scenario, owed)
    return maker.played(scenario)


def queues(maker):
    """A tree of guarantees and limits on a full cluster, and no placement rules."""
    return _in_a_tree(maker.begin(rules=0), 4, owed=0.65, borrowers=0)


def borrowers(maker):
    """A tree in which the gang's queue is seldom owed anything but mostly preempts borrowers."""
    return _in_a_tree(maker.begin(rules=0.3), 3, owed=0.15, borrowers=0.9)


def everything(maker):
    """A tree of guarantees and limits on a full cluster, with placement rules."""
    return _in_a_tree(maker.begin(rules=0.7), 5, owed=0.65, borrowers=0.3)


def racks(maker):
    """One of three other families, whose gang is an application that requires one rack."""
    while True:
        scenario = maker.choice([rules, priorities, everything])(maker)
        if not scenario.gang.pods:
            scenario.gang.within = "rack"
            return scenario


FAMILIES = {
    family.__name__: family
    for family in (packing, rules, priorities, neighbours, queues, borrowers, everything, racks)
}


def make(family, seed):
    return FAMILIES[family](Maker(f"{family} {seed}"))
