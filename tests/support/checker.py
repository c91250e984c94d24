"""Promises about sharing a cluster, checked at every step from launches and the fake's tasks."""

from collections import Counter

from offerkit.model.commands import Accept, Kill


class Checker:
    def __init__(self, world, calm):
        self.world = world
        self.calm = calm  # No fault, and no other scheduler, has intervened.
        self.launches = {}
        self.evicted_for = {}  # When each preemptor last evicted, until it starts.
        self.evictions = Counter()
        self.met_by = {}
        check = world.driver.on_step
        world.driver.on_step = lambda step: (check(step), self.check(step))

    def disturb(self):
        self.calm = False

    def excuse(self, name):
        self.evicted_for.pop(name, None)

    def check(self, step):
        launches = [each for c in step.commands if isinstance(c, Accept) for each in c.launches]
        self.launches.update((launch.attempt.id, launch) for launch in launches)
        self.no_queue_is_over_its_max()
        for name in {launch.application.name for launch in launches}:
            self.no_gang_is_partial(name)
            self.evicted_for.pop(name, None)
        for kill in step.commands:
            # A kill is repeated when it may have overtaken its launch.
            if isinstance(kill, Kill) and kill.preempted and kill.attempt not in self.evictions:
                name = kill.preempted.removeprefix("preempted for ")
                self.evicted_for[name] = self.world.now
                self.evictions[kill.attempt] = 1
        if self.calm:
            self.evictions_are_followed_by_starts()
            self.backfill_delays_no_reservation(launches)

    def on_nodes(self):
        return [launch for launch in self.launches.values() if launch.attempt.end is None]

    def no_queue_is_over_its_max(self):
        for queue in self.world.settings.queues:
            inside = [
                each for each in self.on_nodes() if each.application.queue.startswith(queue.name)
            ]
            for name, most in queue.max.items():
                assert sum(dict(each.group.shape.resources).get(name, 0) for each in inside) <= most

    def no_gang_is_partial(self, name):
        run = self.world.inside.runs.by_name[name]
        up = Counter(
            e.group.name
            for e in self.on_nodes()
            if e.application.name == name and not e.attempt.stop
        )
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

    def finish(self):
        """Each executor can be evicted about once for each other that is submitted."""
        executors = sum(run.size for run in self.world.history.runs.values())
        assert len(self.evictions) <= executors**2
