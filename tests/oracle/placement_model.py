"""States for CP-SAT where a gang's minimum may go, with some of what runs gone."""

from itertools import combinations_with_replacement

from ortools.sat.python import cp_model

from tests.oracle.placing import clash, overload, ports_of, spread_over, suits
from tests.oracle.scenario import ONE, Executor, by_app, inside, levels


class PlacementModel:
    """Leaves out affinity and spread, which depend on the order, until `add_order` is called."""

    def __init__(self, scenario, may_go=()):
        self.scenario, self.gang = scenario, scenario.gang
        self.model = model = cp_model.CpModel()
        self.gone = {each: model.new_bool_var("") for each in may_go}
        self.count, self.used = {}, {}  # Both by group and node.
        for group in self.gang.groups:
            most = group.count if self.gang.any_of else group.min
            for node in scenario.nodes:
                alone = [Executor(self.gang, group, 0, node)]
                if most and suits(group, node) and not overload(node, alone):
                    count = self.count[group, node] = model.new_int_var(0, most, "")
                    self.used[group, node] = self.whether(count, 1)
            model.add(self.members(group) <= most)
        model.add(sum(self.count.values()) == self.gang.minimum)
        for node in scenario.nodes:
            self._add_capacity(node)
            self._add_ports(node)
            self._add_devices(node)
        self._add_clashes()
        self._add_topology()
        self._add_limits()

    def whether(self, expression, least):
        """A literal that is true just when the expression is at least so much."""
        literal = self.model.new_bool_var("")
        self.model.add(expression >= least).only_enforce_if(literal)
        self.model.add(expression < least).only_enforce_if(~literal)
        return literal

    def members(self, group):
        return sum(count for (each, _), count in self.count.items() if each is group)

    def asked(self, resource, nodes=None):
        """What the gang takes on these nodes, or on all."""
        return sum(
            group.needs(resource) * count
            for (group, node), count in self.count.items()
            if nodes is None or node in nodes
        )

    def stays(self, executor):
        return 1 - self.gone.get(executor, 0)

    def kept(self, executors, resource):
        return sum(each.group.needs(resource) * self.stays(each) for each in executors)

    def running_on(self, node):
        return [each for each in self.scenario.running if each.node is node]

    def _newcomers(self, node):
        return [(group, count) for (group, at), count in self.count.items() if at is node]

    def _everyone(self, node):
        """Each group that is or may be on the node, with its ports and how many of it there are."""
        old = [(e.group, ports_of(e), self.stays(e)) for e in self.running_on(node)]
        return old + [(group, group.ports, count) for group, count in self._newcomers(node)]

    def _add_capacity(self, node):
        here = self._everyone(node)
        for name, total in node.resources.items():
            self.model.add(sum(group.needs(name) * count for group, _, count in here) <= total)
        for group, _ in self._newcomers(node):
            if group.max_per_node:
                same = sum(count for other, _, count in here if other is group)
                self.model.add(same <= group.max_per_node).only_enforce_if(self.used[group, node])

    def _add_ports(self, node):
        here = self._everyone(node)
        self.model.add(sum(len(ports) * count for _, ports, count in here) <= len(node.ports))
        for port in node.ports:
            self.model.add(sum(count for _, ports, count in here if port in ports) <= 1)

    def _add_devices(self, node):
        here, model = self._everyone(node), self.model
        if not any(group.share for group, _, _ in here):
            return
        loads = [0] * (node.resources["gpu"] // ONE)
        for each in self.running_on(node):
            if each.group.share:
                loads[each.device] += each.group.share * self.stays(each)
        for group, count in self._newcomers(node):
            if group.share:
                parts = [model.new_int_var(0, group.count, "") for _ in loads]
                model.add(sum(parts) == count)
                loads = [load + group.share * n for load, n in zip(loads, parts, strict=True)]
        shared = [model.new_bool_var("") for _ in loads]
        for load, is_shared in zip(loads, shared, strict=True):
            model.add(load <= ONE * is_shared)
        whole = sum(group.needs("gpu") // ONE * count for group, _, count in here)
        model.add(whole + sum(shared) <= len(loads))

    def _add_clashes(self):
        for one, other in combinations_with_replacement(self.count, 2):
            if clash(*one, *other):
                both = self.count[one] if one == other else self.used[one] + self.used[other]
                self.model.add(both <= 1)
        for place, used in self.used.items():
            for each in self.scenario.running:
                if clash(*place, each.group, each.node):
                    self.model.add(used + self.stays(each) <= 1)

    def _add_topology(self):
        if key := self.gang.within:
            chosen = {node.domain(key): self.model.new_bool_var("") for node in self.scenario.nodes}
            self.model.add_exactly_one(chosen.values())
            self.model.add(chosen.get(None, 0) == 0)
            for each in self.scenario.running:
                if each.app.name == self.gang.name:
                    self.model.add(chosen[each.node.domain(key)] == 1)
            for (_, node), used in self.used.items():
                self.model.add_implication(used, chosen[node.domain(key)])

    def amount_limits(self):
        """Yields each as its resource, its size, and the executors and nodes that it counts."""
        for level in levels(self.gang.queue):
            queue, running = self.scenario.queues[level], inside(level, self.scenario.running)
            for name, most in queue.max.items():
                yield name, most, running, None
            for model, most in queue.max_per_gpu_model.items():
                nodes = [node for node in self.scenario.nodes if node.model == model]
                yield "gpu", most, [each for each in running if each.node in nodes], nodes

    def _add_limits(self):
        for name, most, running, nodes in self.amount_limits():
            asked = self.asked(name, nodes)
            within = self.model.add(self.kept(running, name) + asked <= most)
            within.only_enforce_if(self.whether(asked, 1))
        for level in levels(self.gang.queue):
            most = self.scenario.queues[level].max_applications
            apps = by_app(inside(level, self.scenario.running))
            if most is not None and self.gang.name not in {app.name for app in apps}:
                live = (self.whether(sum(map(self.stays, own)), 1) for own in apps.values())
                self.model.add(sum(live) < most)

    def add_order(self):
        """Places one member in each turn, and applies affinity and spread as of that turn."""
        model, turns = self.model, []
        for _ in range(self.gang.minimum):
            turn = {place: model.new_bool_var("") for place in self.count}
            model.add_exactly_one(turn.values())
            for group in self.gang.groups:
                if group.near:
                    self._add_affinity(group, turn, turns)
                if group.spread:
                    self._add_spread(group, turn, turns)
            turns.append(turn)
        for place, count in self.count.items():
            model.add(count == sum(turn[place] for turn in turns))

    def _tagged(self, term, nodes, turns):
        """How many carry the term's tag after these turns, by domain."""
        found = {node.domain(term.key): [] for node in nodes}
        for each in self.scenario.running:
            if term.tag in each.group.tags and each.node in nodes:
                found[each.node.domain(term.key)].append(self.stays(each))
        for group, node in self.count:
            if term.tag in group.tags and node in nodes:
                found[node.domain(term.key)] += [turn[group, node] for turn in turns]
        return {domain: cp_model.LinearExpr.sum(parts) for domain, parts in found.items()}

    def _add_affinity(self, group, turn, earlier):
        tag, key = group.near
        labelled = [node for node in self.scenario.nodes if node.domain(key) is not None]
        tagged = self._tagged(group.near, labelled, earlier)
        has = {domain: self.whether(count, 1) for domain, count in tagged.items()}
        first = [~self.whether(sum(has.values()), 1)] if tag in group.tags else []
        for (each, node), chosen in turn.items():
            if each is group:
                self.model.add_bool_or([~chosen, has[node.domain(key)], *first])

    def _add_spread(self, group, turn, earlier):
        tag, key = group.spread
        tagged = self._tagged(group.spread, spread_over(group, self.scenario.nodes), earlier)
        least = self.model.new_int_var(0, len(self.scenario.running) + len(earlier), "")
        for count in tagged.values():
            self.model.add(least <= count)
        for (each, node), chosen in turn.items():
            if each is group:
                skew = tagged[node.domain(key)] + (tag in group.tags) - least
                self.model.add(skew <= group.skew).only_enforce_if(chosen)
