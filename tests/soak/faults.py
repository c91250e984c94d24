"""The faults of the servers and their database. Each has mended what it broke when it returns."""

import signal
import time
from collections.abc import Callable
from typing import NamedTuple

import tenacity

from tests.soak.servers import LEASE


class Fault(NamedTuple):
    """Two faults overlap only if their targets differ."""

    name: str
    target: str
    strike: Callable  # It takes the dice.
    weight: int = 1


def insist(diary, action, *arguments, tries=6):
    """Now and then the lab's own processes do not come back at the first try."""

    def note(state):
        diary.hiccup(f"{state.outcome.exception()!r:.300}")

    stop, wait = tenacity.stop_after_attempt(tries), tenacity.wait_exponential(0.5, max=15)
    return tenacity.Retrying(stop=stop, wait=wait, before_sleep=note, reraise=True)(
        action, *arguments
    )


def within(seconds, look):
    deadline = time.monotonic() + seconds
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return found


class ServerFaults:
    def __init__(self, diary, servers, load):
        self.diary, self.servers, self.load = diary, servers, load

    def all(self):
        if not self.servers.postgres:
            return [Fault("server killed", "servers", self.kill_leader, 3)]
        return [
            Fault("leader killed", "servers", self.kill_leader, 3),
            Fault("leader terminated", "servers", self.terminate_leader, 2),
            Fault("leader frozen until replaced", "servers", self.freeze_long, 2),
            Fault("leader frozen for about its lease", "servers", self.freeze_short, 2),
            Fault("leader cut off until replaced", "servers", self.cut_long, 2),
            Fault("leader cut off briefly", "servers", self.cut_short, 2),
            Fault("standby killed", "servers", self.kill_standby),
            Fault("database restarted", "database", self.restart_database),
            Fault(
                "database crashed", "database", lambda dice: self.restart_database(dice, True), 2
            ),
        ]

    def _leader(self):
        leader = within(120, lambda: self.servers.leader)
        assert leader, "no server has led for 120 s"
        return leader

    def _restart(self, how):
        leader = self._leader()
        self.servers.time_takeover(how.name)
        leader.end(how)
        leader.start()

    def kill_leader(self, dice):
        self._restart(signal.SIGKILL)

    def terminate_leader(self, dice):
        self._restart(signal.SIGTERM)

    def kill_standby(self, dice):
        standby = self.servers.other(self._leader())
        standby.end()
        standby.start()

    def _await_successor(self, leader, cause):
        """Waits until the other leads, and then for a launch, which a full cluster may not have."""
        since, other = time.monotonic(), self.servers.other(leader)
        self.servers.time_takeover(cause)
        if not within(120, lambda: other.word.term):
            self.diary.problem(f"{other.name} did not take over in 120 s after {cause}")
        self.load.ask_for("urgent")
        if self.diary.await_next("launches", 20):
            self.diary.seconds[f"first launches after {cause}"].append(time.monotonic() - since)

    def freeze_long(self, dice):
        (leader := self._leader()).freeze(True)
        self._await_successor(leader, "SIGSTOP")
        leader.freeze(False)

    def freeze_short(self, dice):
        (leader := self._leader()).freeze(True)
        time.sleep(LEASE * dice.uniform(0.7, 1.15))
        leader.freeze(False)

    def cut_long(self, dice):
        (leader := self._leader()).cable.cut = True
        self._await_successor(leader, "a cut")
        leader.cable.cut = False

    def cut_short(self, dice):
        (leader := self._leader()).cable.cut = True
        time.sleep(LEASE * dice.uniform(0.1, 1.1))
        leader.cable.cut = False

    def restart_database(self, dice, crash=False):
        def start():
            postgres.stop(crash=True)
            postgres.start()

        postgres = self.servers.postgres
        postgres.stop(crash)
        time.sleep(dice.choice([0, 0, 1, LEASE + 1]))
        insist(self.diary, start)
