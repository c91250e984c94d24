"""Promises about sharing a cluster, checked at every step from launches and the fake's tasks."""

from collections import Counter, defaultdict

from offerkit.model.commands import Accept, Kill
from offerkit.model.runs import ExecutorState

PROTECTED_FOR = 60  # Seconds, for what starts after its application has suffered an eviction.


def _levels(queues, parent=""):
    for queue in queues:
        yield f"{parent}{queue.name}.", queue
        yield from _levels(queue.queues, f"{parent}{queue.name}.")


def _use(launches, resource):
    return sum(dict(each.group.shape.resources).get(resource, 0) for each in launches)


def _evicts(command):
    return isinstance(command, Kill) and command.preempted


class Checker:
    def __init__(self, world, calm):
        self.world = world
        self.calm = calm  # No fault, and no other scheduler, has intervened.
        self.launches = {}
        self.evicted_for = {}  # When each preemptor last evicted, until it starts.
        self.evictions = {}  # The preemptor's name, by attempt.
        self.has_suffered = set()  # These are runs.
        self.protected_until = {}  # By attempt.
        self.upsets = 0  # Each may cost a preemptor the room that it has freed.
        self.models = {name: m.node.gpu_model for name, m in world.cluster.machines.items()}
        self.met_by = {}
        check = world.driver.on_step
        world.driver.on_step = lambda step: (check(step), self.check(step))

    def disturb(self):
        self.calm = False
        self.upsets += 1

    def excuse(self, name):
        self.upsets += 1
        self.evicted_for.pop(name, None)

    def check(self, step):
        launches = [each for c in step.commands if isinstance(c, Accept) for each in c.launches]
        self.launches.update((launch.attempt.id, launch) for launch in launches)
        self.no_queue_is_over_its_max()
        for name in {launch.application.name for launch in launches}:
            self.no_gang_is_partial(name)
        for launch in launches:
            if launch.run in self.has_suffered:
                self.protected_until[launch.attempt.id] = self.world.now + PROTECTED_FOR
        # A kill is repeated when it may have overtaken its launch.
        known = len(self.evictions)
        for command in step.commands:
            if isinstance(command, Accept):
                for launch in command.launches:
                    self.evicted_for.pop(launch.application.name, None)
            elif _evicts(command) and command.attempt not in self.evictions:
                self.note_eviction(command)
        if len(self.evictions) > known:
            self.evictions_are_bounded()  # Here too, as a world that churns never settles.
        if self.calm:
            self.evictions_are_followed_by_starts()
            self.backfill_delays_no_reservation(launches)

    def note_eviction(self, kill):
        name = kill.preempted.removeprefix("preempted for ")
        self.evicted_for[name], self.evictions[kill.attempt] = self.world.now, name
        self.has_suffered.add(self.launches[kill.attempt].run)
        lender = self.world.history.runs.get(self.launches[kill.attempt].attempt.borrowed)
        if lender and lender.application.name == name:
            return  # Nothing protects a borrower from its lender.
        assert self.world.now >= self.protected_until.get(kill.attempt, 0), kill

    def on_nodes(self):
        return [launch for launch in self.launches.values() if launch.attempt.end is None]

    def no_queue_is_over_its_max(self):
        on_nodes = self.on_nodes()
        for path, queue in _levels(self.world.settings.queues):
            inside = [each for each in on_nodes if f"{each.application.queue}.".startswith(path)]
            for name, most in queue.max.items():
                assert _use(inside, name) <= most, (path, name)
            for model, most in queue.max_per_gpu_model.items():
                of_model = (each for each in inside if self.models[each.attempt.node] == model)
                assert _use(of_model, "gpu") <= most, (path, model)
            if most := queue.max_applications:
                assert len({each.run for each in inside if not each.attempt.stop}) <= most, path

    def no_gang_is_partial(self, name):
        run = self.world.inside.runs.by_name[name]
        own = [each for each in self.on_nodes() if each.application.name == name]
        # A search for victims follows the placing, so it may evict what the step has launched.
        evicted = [
            e
            for e in own
            if e.attempt.stop
            and e.attempt.stop.preemptor
            and e.attempt.stop.asked == self.world.now
        ]
        up = Counter(each.group.name for each in own if not each.attempt.stop or each in evicted)
        assert all(up[group] + ask.finished >= ask.group.min for group, ask in run.asks.items())

    def evictions_are_followed_by_starts(self):
        live = self.world.inside.runs.by_name
        late = [
            name
            for name, at in self.evicted_for.items()
            if self.world.now > at + 10 and name in live
        ]
        assert late == []

    def backfill_delays_no_reservation(self, launches):
        """The time by which a reservation is met never moves back, but for a higher priority."""
        now, known = self.world.now, {}
        for held in self.world.inside.cluster.holds.reservations.values():
            nodes = held.members
            taken = (e for e in launches if e.attempt.node in {node.name for node in nodes})
            outranked = any(e.application.priority > held.lead.priority for e in taken)
            known[held] = held.met_by(now)
            if any(node.nominated for node in nodes) or outranked or self.evicted_for:
                known[held] = None
            elif (earlier := self.met_by.get(held)) is not None:
                assert known[held] is not None
                assert known[held] <= max(earlier, now) + 1
        self.met_by = known

    def evictions_are_bounded(self):
        """An application evicts an executor at most once for each start that it needs.

        It needs one for each of its executors, and another whenever an attempt is cut short.
        Being evicted in return earns none, so two that take turns fail. So do more in a ring, by
        the sum over all preemptors, in which no eviction earns a start.
        """
        starts, regained = Counter(), Counter()
        for run in self.world.history.runs.values():
            starts[run.application.name] += run.size
        for attempt, launch in self.launches.items():
            if attempt in self.evictions:
                regained[launch.application.name, self.evictions[attempt]] += 1
            elif launch.attempt.end is not None:
                # A gang that restarts needs its finished members again.
                cut_short = launch.attempt.state is not ExecutorState.FINISHED
                starts[launch.application.name] += cut_short or launch.application.is_gang
        suffered = defaultdict(Counter)
        for attempt, preemptor in self.evictions.items():
            launch = self.launches[attempt]
            suffered[launch.application.name, launch.group.name, launch.index][preemptor] += 1
        for (name, *_), by in suffered.items():
            assert by.total() <= starts.total() - starts[name] + self.upsets, (name, by)
            for preemptor, times in by.items():
                again = sum(n for (v, p), n in regained.items() if v == preemptor and p != name)
                assert times <= starts[preemptor] + again + self.upsets, (name, by)

    def finish(self):
        self.evictions_are_bounded()
