"""Each attempt as the cluster records it, and the rules that must hold when one starts.

A check reads only what is live and the attempts of one application, so it never grows slower.
"""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field

from tests.soak.work import RACKS

# An attempt is forgotten while its node is deleted, or a Mesos master has no word of it.
LIVE, SUCCEEDED, ENDED, FORGOTTEN = "live", "succeeded", "ended", "forgotten"


@dataclass
class Attempt:
    name: str
    index: int
    number: int
    node: str
    amounts: dict
    state: str = FORGOTTEN
    seen: float = field(default_factory=time.time)

    def __str__(self):
        return f"{self.name}/{self.index} (attempt {self.number} on {self.node})"


class Ledger:
    def __init__(self, diary, capacities, ran_to_its_end=lambda attempt: False):
        """`ran_to_its_end` gives the process's own word, where the cluster's is missing."""
        self.diary, self.capacities, self._ran_to_its_end = diary, capacities, ran_to_its_end
        self.works, self.attempts, self.live = {}, {}, {}
        self.of = defaultdict(list)  # The attempts, by the name of their work.
        self._lock = threading.RLock()

    def record(self, key, attempt, state):
        """Takes the cluster's latest word on the attempt with that key. An end is final."""
        with self._lock:
            if is_new := key not in self.attempts:
                self.attempts[key] = attempt
                self._check_its_turn(attempt)
                self.of[attempt.name].append(attempt)
            attempt = self.attempts[key]
            if attempt.state in (SUCCEEDED, ENDED) or (attempt.state == state and not is_new):
                return
            self.diary.say(f"{attempt} is {state}: {key}", "attempts")
            attempt.state = state
            self.live.pop(key, None)
            if state == LIVE:
                self._check_its_place(attempt)
                self.live[key] = attempt
            elif state != FORGOTTEN:
                self.diary.count(
                    f"attempts that {state if state == SUCCEEDED else 'were cut short'}"
                )

    def successes(self, work, index):
        return [
            each
            for each in self.of[work.name]
            if each.index == index
            and (
                each.state == SUCCEEDED or (each.state == FORGOTTEN and self._ran_to_its_end(each))
            )
        ]

    def has_succeeded(self, work):
        with self._lock:
            return all(self.successes(work, index) for index in range(work.count))

    def is_over(self, work):
        """Nobody makes an outside pod again, so it is over at any end."""
        if work.kind == "outside":
            return any(each.state != LIVE for each in self.of[work.name])
        return work.killed or self.has_succeeded(work)

    def _check_its_turn(self, new):
        work, earlier = self.works[new.name], self.of[new.name]
        self.diary.count("launches")
        if work.kind == "gang" and all(each.number != new.number for each in earlier):
            self.diary.count("launches of gangs")
        if work.after and not self.has_succeeded(work.after):
            self.diary.problem(f"{new} starts before {work.after.name} has succeeded")
        if any((each.index, each.number) == (new.index, new.number) for each in earlier):
            self.diary.problem(f"{new} is launched a second time")
        succeeded = [each for each in earlier if each.state == SUCCEEDED]
        for old in (each for each in succeeded if each.index == new.index):
            # A gang restarts whole, unless all that started together have succeeded.
            if work.kind == "gang" and sum(s.number == old.number for s in succeeded) < work.count:
                self.diary.count("finished members that ran again as their gang restarted")
            else:
                self.diary.problem(f"{new} runs again after {old} has succeeded")

    def _check_its_place(self, new):
        is_gang = self.works[new.name].kind == "gang"
        if is_gang and new.node not in RACKS:
            self.diary.problem(f"{new} is in no rack")
        for other in (each for each in self.live.values() if each.name == new.name):
            if other.index == new.index:
                self.diary.problem(f"{new} is live at once with {other}")
            if is_gang and RACKS.get(other.node) != RACKS.get(new.node):
                self.diary.problem(f"{new} is in another rack than {other}")
        # A Mesos master frees a task's room at its end, but may not say so until the updates before
        # that have been acknowledged.
        there = [each for each in self.live.values() if each.node == new.node]
        there = [new, *(each for each in there if not self._ran_to_its_end(each))]
        for resource in new.amounts:
            used = sum(each.amounts.get(resource, 0) for each in there)
            if used > self.capacities[new.node].get(resource, 0):
                self.diary.problem(f"{resource} is over-committed by {', '.join(map(str, there))}")
