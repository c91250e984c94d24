"""The servers of a soak through all their lives, and who says that it leads."""

import re
import signal
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import httpx

from tests.labs.postgres.lab import PASSWORD, Cable
from tests.soak.work import SETTINGS
from tests.support.server import TOKEN, Server

LEASE = 3
_FORBIDDEN = ("Traceback", "invariant:", PASSWORD, TOKEN)
_GAUGE = re.compile(r"^offerkit_(leader|ready|terms_total) (\S+)$", re.M)


class Word(NamedTuple):
    """What a server says of itself."""

    term: tuple | None = None  # Set while it leads, and never the same for two terms.
    ready: bool = False


class Member:
    """One server. Each of its lives leaves a log."""

    def __init__(self, name, diary, flags, settings, cable=None):
        self.name, self.diary, self.cable = name, diary, cable
        own = {"check_invariants_every": "500ms", "lease_seconds": LEASE}
        self.server = Server(diary.folder / name, *flags, server=own, **SETTINGS, **settings)
        self.server.env["PYTHONDONTWRITEBYTECODE"] = ""  # Or each life compiles offerkit anew.
        self.lives, self.up, self.frozen, self.word = 0, False, False, Word()
        self.http = None
        self._lock = threading.Lock()

    def start(self):
        for tries_left in reversed(range(10)):
            self.lives += 1
            if self._listens():
                break
            exited = self.server.process.poll() is not None
            self.server.crash()
            # Any outgoing connection of this machine may have its port for a while.
            if "in use" not in self._keep_log() and exited:
                self.diary.problem(f"{self.name} exited at the start of its life {self.lives}")
            self.diary.hiccup(f"{self.name} did not start its life {self.lives}")
            assert tries_left, f"{self.name} does not start"
            time.sleep(1)
        self.http = self.http or self.server.client(TOKEN)
        self.up = True

    def _listens(self):
        with suppress(AssertionError):
            return self.server.start(ready=False)
        # A busy machine needs longer. Only the first life has to learn its address from `start`.
        deadline = time.monotonic() + 300
        while self.http and self.server.process.poll() is None and time.monotonic() < deadline:
            if "listening on" in self.server.log:
                return True
            time.sleep(0.2)
        return False

    def end(self, how=signal.SIGKILL):
        with self._lock:
            self._note_exit()
            self.up, self.word = False, Word()
        try:
            if self.server.stop(how) and how == signal.SIGTERM:
                self.diary.problem(f"{self.name} failed on SIGTERM in its life {self.lives}")
        finally:
            self.server.crash()
            self._keep_log()

    def freeze(self, frozen):
        self.frozen = frozen
        self.server.process.send_signal(signal.SIGSTOP if frozen else signal.SIGCONT)

    def _note_exit(self):
        if self.up and (status := self.server.process.poll()) is not None:
            self.diary.problem(f"{self.name} exited unasked ({status}) in its life {self.lives}")
            return True
        return False

    def revive(self):
        with self._lock:
            exited = self._note_exit()
        if exited:
            self.end()
            self.start()

    def _keep_log(self):
        path = (self.server.folder / "log").rename(self.server.folder / f"life-{self.lives}.log")
        log = path.read_text()
        for text in _FORBIDDEN:
            if text in log + (self.server.folder / "out").read_text():
                self.diary.problem(f"{path} has {text!r}")
        return log

    def ask(self):
        life, gauges = self.lives, {}
        if self.up and not self.frozen:
            with suppress(httpx.TransportError):
                text = self.http.get("/metrics", timeout=1).text
                gauges = {name: float(value) for name, value in _GAUGE.findall(text)}
        term = (self.name, life, gauges["terms_total"]) if gauges.get("leader") else None
        self.word = Word(term, bool(gauges.get("ready")))
        return self.word


class Servers:
    def __init__(self, diary, cluster, postgres=None, databases=()):
        """With `postgres`, one server for each of the `databases`. Without, one on SQLite."""
        self.diary, self.postgres, self.members = diary, postgres, []
        for number, database in enumerate(databases):
            cable = Cable(postgres.port)
            flags = (*cluster.flags, "--database", postgres.url(database, cable.port))
            self.members.append(Member(f"server-{number}", diary, flags, cluster.settings, cable))
        if not postgres:
            self.members.append(Member("server", diary, cluster.flags, cluster.settings))
        self._term = self._struck = None

    def start(self):
        for member in self.members:
            member.start()

    def close(self):
        for member in self.members:
            if member.up:
                member.end()
            if member.cable:
                member.cable.close()

    @property
    def leader(self):
        return next((each for each in self.members if each.word.term), None)

    def other(self, member):
        return next(each for each in self.members if each is not member)

    def serving(self):
        """The leader, if it is ready."""
        leader = self.leader
        return leader if leader and leader.word.ready else None

    def time_takeover(self, cause):
        self._struck = (cause, time.monotonic(), self._term)

    def look(self):
        """Asks each. Two lead at once if one does between two answers of the other's one term."""
        terms = [member.ask().term for member in self.members]
        self.diary.count("looks at who leads")
        if len(terms) > 1 and all(terms) and self.members[0].ask().term == terms[0]:
            self.diary.problem(f"two servers say that they lead: {terms}")
        elif (term := next(filter(None, terms), None)) and term != self._term:
            self._term = term
            self.diary.count("terms")
            self.diary.say("  {} leads, in life {} and term {:.0f}".format(*term))
            if self._struck and self._struck[2] != term:
                (cause, since, _), self._struck = self._struck, None
                self.diary.seconds[f"takeovers after {cause}"].append(time.monotonic() - since)
