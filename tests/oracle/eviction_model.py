"""Adds the rules of preemption to a `PlacementModel`."""

from itertools import combinations

from tests.oracle.evicting import claim, counted, is_one_piece, outranks, preempts_borrowers, side
from tests.oracle.scenario import by_app, inside, use


class EvictionModel:
    def __init__(self, placement):
        self.placement, self.scenario = placement, placement.scenario
        self.model, self.gone, self.gang = placement.model, placement.gone, placement.gang
        self.pieces = [([each], gone) for each, gone in self.gone.items()]
        self._over = {}
        for app, executors in by_app(self.scenario.running).items():
            if any(each in self.gone for each in executors):
                self._add_pieces(app, executors)
        self.short = {name: self._is_short(name) for name in self.scenario.resources}
        for queue in sorted({each.app.queue for each in self.gone}):
            self._add_grounds(queue)

    def _add_pieces(self, app, executors):
        model, stays = self.model, self.placement.stays
        whole = ~self.placement.whether(sum(map(stays, executors)), 1)
        if is_one_piece(self.scenario, app):
            self.pieces.append((executors, whole))
        model.add(sum(map(stays, executors)) >= app.any_of).only_enforce_if(~whole)
        for group in app.groups:
            own = [each for each in executors if each.group is group]
            least = len(own) if group.leader else group.min
            model.add(sum(map(stays, own)) >= least).only_enforce_if(~whole)

    def _is_short(self, name):
        placement = self.placement
        rooms = [
            ([node], node.resources.get(name, 0) - use(placement.running_on(node), name))
            for node in self.scenario.nodes
        ]
        for limited, most, running, nodes in placement.amount_limits():
            if limited == name:
                rooms.append((nodes, max(most - use(running, name), 0)))
        lacks = [placement.whether(placement.asked(name, at), room + 1) for at, room in rooms]
        return placement.whether(sum(lacks), 1)

    def _is_over(self, level, name):
        """A literal: with its largest piece in that resource back, the level is over."""
        if (level, name) not in self._over:
            running = inside(level, self.scenario.running)
            sizes = [use(own, name) * gone for own, gone in self.pieces if own[0] in running]
            largest = self.model.new_int_var(0, use(running, name), "")
            self.model.add_max_equality(largest, sizes)
            guaranteed = self.scenario.queues[level].guaranteed.get(name, 0)
            before_the_last = self.placement.kept(running, name) + largest
            self._over[level, name] = self.placement.whether(before_the_last, guaranteed + 1)
        return self._over[level, name]

    def _add_grounds(self, queue):
        model = self.model
        by_guarantee, by_rank = model.new_bool_var(""), model.new_bool_var("")
        for each, gone in self.gone.items():
            if each.app.queue == queue:
                model.add_bool_or([~gone, by_guarantee, *[by_rank] * outranks(self.gang, each)])
        if queue == self.gang.queue:
            model.add(by_guarantee == 0)
            return
        if not preempts_borrowers(self.scenario):
            model.add(by_rank == 0)
        for size in range(len(self.short) + 1):
            for short in map(set, combinations(self.short, size)):
                case = [is_so if name in short else ~is_so for name, is_so in self.short.items()]
                self._add_claim(queue, short, [by_guarantee, *case])
                self._add_all_over(queue, short, None, [by_rank, *case])

    def _add_claim(self, queue, short, when):
        claimed = claim(self.scenario, queue, short)
        if not claimed:
            self.model.add_bool_or([~literal for literal in when])
            return
        for name, level in sorted(claimed.items()):
            running = inside(level, self.scenario.running)
            after = self.placement.kept(running, name) + self.placement.asked(name)
            guaranteed = self.scenario.queues[level].guaranteed[name]
            self.model.add(after <= guaranteed).only_enforce_if(when)
        self._add_all_over(queue, short, set(claimed), when)

    def _add_all_over(self, queue, short, judged, when):
        for level in side(queue, self.gang.queue):
            names = sorted(counted(self.scenario, level, short, judged))
            self.model.add_bool_or([self._is_over(level, n) for n in names]).only_enforce_if(when)
