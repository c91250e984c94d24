"""Finds the asks that wait in a running world though they fit, from the core's stored records."""

from collections import Counter
from dataclasses import replace
from itertools import product

from tests.oracle import placing, solver
from tests.oracle.scenario import Executor, Scenario, levels

_ON_NODE = ("starting", "running")


class Standstill:
    """A world between two steps. `nodes`, `queues` and `apps` are its plain data."""

    def __init__(self, world, nodes, queues, apps):
        self.now, self.queues = world.now, queues
        self.state = state = world.core.view.state(world.now)
        self.runs = {run.id: (run, apps[run.application.name]) for run in state.runs}
        self.records = {(each.run, each.group, each.index): each for each in state.executors}
        machines = world.cluster.machines
        self.nodes = [self._as_it_is(n, machines[n.name]) for n in nodes if n.name in machines]
        self.open = [n for n in nodes if n.name in machines and machines[n.name].node.schedulable]
        self.placed = {e.attempts[-1].id: e for e in state.executors if e.state in _ON_NODE}
        # Otherwise the core may be waiting for news, or keeping room for a preemptor.
        self.settled = (
            world.core.view.ready
            and self.placed.keys() == world.cluster.tasks.keys()
            and not any(record.attempts[-1].stop for record in self.placed.values())
            and not state.promises
        )

    def _as_it_is(self, node, machine):
        taken = machine.tasks["theirs"].amounts if "theirs" in machine.tasks else {}
        resources = {name: total - taken.get(name, 0) for name, total in node.resources.items()}
        closed = not machine.node.schedulable or node.name in self.state.set_aside
        return replace(node, resources=resources, closed=closed)

    def _census(self, run, group):
        """How many of the group's executors are ready for a node, and how many need none."""
        counts = Counter()
        for index in range(run.sizes[group.name]):
            record = self.records.get((run.id, group.name, index))
            if record is None:
                counts["pending"] += 1
            elif not record.removed and (record.not_before or 0) <= self.now:
                counts[str(record.state)] += 1
        return counts["pending"], counts["starting"] + counts["running"] + counts["finished"]

    def _asks(self, run, app):
        """What may start next: the rest of its gang, or else one executor of any group."""
        census = {group: self._census(run, group) for group in app.groups}
        missing = {g: g.min - placed for g, (_, placed) in census.items() if placed < g.min}
        if run.ended is not None or run.restarting or (run.not_before or 0) > self.now:
            return []
        if missing:
            return [missing] if all(census[g][0] >= n for g, n in missing.items()) else []
        return [{group: 1} for group, (pending, _) in census.items() if pending]

    def _queues_for(self, run, holders):
        """The limits, less the places that others may hold under them."""
        queues = {path: replace(queue) for path, queue in self.queues.items()}
        on_nodes = {record.run for record in self.placed.values()}
        for other, app in self.runs.values():
            asks = holders.get(other.id, ())
            has_place = other.id not in on_nodes and (asks or other.state == "running")
            held = Counter()
            for group, count in (item for ask in asks for item in ask.items()):
                held.update({name: amount * count for name, amount in group.resources.items()})
            for queue in map(queues.get, levels(app.queue) if other is not run else ()):
                queue.max = {name: most - held[name] for name, most in queue.max.items()}
                by_model = queue.max_per_gpu_model.items()
                queue.max_per_gpu_model = {model: most - held["gpu"] for model, most in by_model}
                if has_place and queue.max_applications:
                    queue.max_applications -= 1
        return queues

    def _kept_clear(self, run, groups):
        """The nodes on which these would clash with a first gang's reserved places."""
        by_name, names = {node.name: node for node in self.nodes}, set()
        for held in self.state.reservations:
            if held.first and held.run != run.id and held.node in by_name:
                for theirs, own, node in product(self.runs[held.run][1].groups, groups, self.nodes):
                    if placing.clash(own, node, theirs, by_name[held.node]):
                        names.add(node.name)
        return names

    def _in_unable_domains(self, run, app):
        """A run that has yet to choose passes over the domains that lack a node for some group."""
        if not app.within or any(record.run == run.id for record in self.placed.values()):
            return set()
        able = {node.domain(app.within) for node in self.open}
        for group in (group for group in app.groups if self._census(run, group)[0]):
            able &= {
                node.domain(app.within)
                for node in self.open
                if placing.suits(group, node)
                and not placing.overload(node, [Executor(app, group, 0, node)])
            }
        return {node.name for node in self.nodes if able and node.domain(app.within) not in able}

    def _scenario(self, run, app, ask, queues):
        reserved = {each.node for each in self.state.reservations if each.run != run.id}
        reserved |= {
            each.node for each in self.state.reservations if each.group not in {g.name for g in ask}
        }
        reserved |= self._kept_clear(run, ask) | self._in_unable_domains(run, app)
        reserved |= {b.node for b in self.state.blames.values() if b.banned and b.run == run.id}
        nodes = {n.name: replace(n, closed=n.closed or n.name in reserved) for n in self.nodes}
        groups = {group: replace(group, count=count, min=count) for group, count in ask.items()}
        gang, running = replace(app, groups=list(groups.values())), []
        for record in self.placed.values():
            owner, attempt = self.runs[record.run][1], record.attempts[-1]
            group = next(group for group in owner.groups if group.name == record.group)
            who = (gang if owner is app else owner, groups.get(group, group), record.index)
            ports = tuple(port for _, port in attempt.ports)
            device = attempt.gpus[0] if group.share else None
            running.append(Executor(*who, nodes[attempt.node], ports, device))
        return Scenario(list(nodes.values()), gang, running, queues)

    def asks_that_fit(self, holding=True):
        """A placement for each, by name. With `holding`, others may keep places under limits."""
        if not self.settled:
            return {}
        waiting = {run.id: self._asks(run, app) for run, app in self.runs.values()}
        found = {}
        for run, app in self.runs.values():
            for ask in waiting[run.id]:
                queues = self._queues_for(run, waiting if holding else {})
                if members := _placement(self._scenario(run, app, ask, queues)):
                    found[app.name, *(group.name for group in ask)] = members
        return found


def _placement(scenario):
    """Spares the solver the asks that plainly do not fit, which are nearly all."""
    gang, running = scenario.gang, scenario.running
    here = {node: [each for each in running if each.node is node] for node in scenario.nodes}
    members = []
    for group in gang.groups:
        room = []
        for node in filter(lambda node, group=group: placing.suits(group, node), scenario.nodes):
            more = [Executor(gang, group, index, node) for index in range(group.min)]
            while more and placing.overload(node, here[node] + more):
                more.pop()
            room += more
        if len(room) < group.min:
            return None
        members += room[: group.min]
    if gang.minimum == 1:
        return next(([e] for e in room if not placing.fault(scenario, running, [e])), None)
    if any(what != "gpu" for _, what in placing.passed_limits(scenario.queues, running, members)):
        return None
    witness = solver.fit(scenario)
    return witness and witness.members
