"""When each fault strikes: in a seeded order, at busy moments, and some during another."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from tests.soak.faults import within

PACE = 5.0  # Seconds for each fault. A run that is behind has no pauses, and more overlaps.
# For each moment, the work that brings it about and the count that shows it.
MOMENTS = {
    "a submission": ("job", "submissions sent"),
    "a gang's launch": ("gang", "launches of gangs"),
    "a preemption": ("urgent", "stops of live attempts"),
}


def deal(faults, count, dice):
    """Every kind once, and then shuffled decks that have each by its weight."""
    dealt = dice.sample(faults, len(faults))
    while len(dealt) < count:
        deck = [fault for fault in faults for _ in range(fault.weight)]
        dealt += dice.sample(deck, len(deck))
    return dealt[:count]


class Schedule:
    def __init__(self, diary, servers, load, mend, seed):
        """`mend` is called while no fault is under way, and says whether a server is ready."""
        self.diary, self.servers, self.load, self._mend = diary, servers, load, mend
        self._dice, self._struck, self._began = random.Random(seed), 0, time.monotonic()

    def run(self, faults, count, between):
        """`between` is called before each fault, and ends the run if it raises."""
        under_way = {}
        with ThreadPoolExecutor(3) as pool:
            for fault in deal(faults, count, self._dice):
                # Its own dice, so that timing does not change the later faults of a seed.
                dice = random.Random(self._dice.random())
                chance = 0.4 if self._spare() > 0 else 0.7
                overlaps = dice.random() < chance and fault.target not in under_way
                while under_way and not overlaps:
                    under_way.popitem()[1].result()
                between()
                if under_way:
                    time.sleep(dice.uniform(0, 1.5))
                    during = not all(each.done() for each in under_way.values())
                    moment = "another fault" if during else None
                else:
                    moment = self._choose_moment(fault, dice)
                under_way[fault.target] = pool.submit(self._strike, fault, dice, moment)
            for each in under_way.values():
                each.result()

    def _spare(self):
        return self._began + PACE * self._struck - time.monotonic()

    def _choose_moment(self, fault, dice):
        waits, pause, aim = dice.random() < 0.8, dice.uniform(0, 3), dice.choice([*MOMENTS, None])
        if not self._mend() and not waits:
            return "a recovery"
        assert within(180, self._mend), "no server has been ready for 180 s"
        if fault.target == "servers":  # A takeover is timed with a standby that is warm.
            within(10, lambda: all(member.word.ready for member in self.servers.members))
        spare = self._spare()
        time.sleep(max(min(pause, spare), 0))
        if not aim:
            return None
        kind, sign = MOMENTS[aim]
        self.load.ask_for(kind)
        if not self.diary.await_next(sign, 2 if spare > 0 else 1):
            return None
        time.sleep(random.uniform(0, 0.04) if aim == "a submission" else 0)
        return aim

    def _strike(self, fault, dice, moment):
        self._struck += 1
        since, counts = time.monotonic(), self.diary.counts
        self.diary.say(
            f"fault {self._struck}: {fault.name}{f', during {moment}' if moment else ''} "
            f"[{since - self._began:.0f} s, {counts['launches']} launches, "
            f"{len(self.diary.problems)} problems]"
        )
        if moment:
            self.diary.count(f"faults during {moment}")
        fault.strike(dice)
        self.diary.seconds[f"faults, {fault.name}"].append(time.monotonic() - since)
