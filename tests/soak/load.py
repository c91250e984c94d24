"""A careful user, who submits work all along and never sends blindly what may have been done."""

import queue
import random
import time
from contextlib import suppress
from itertools import count

import httpx

from tests.soak.work import make, service

MOST_OPEN = 12
_MIX = ("job", "job", "job", "gang", "gang", "urgent", "pipeline")


class Load:
    def __init__(self, diary, servers, cluster, seed):
        self.diary, self.servers, self.cluster = diary, servers, cluster
        self.ledger, self.kinds = cluster.ledger, (*_MIX, *cluster.more_work)
        self._dice, self._open, self._wanted = random.Random(seed), [], queue.SimpleQueue()
        self._numbers = count()
        self.service = service()
        self.patience = 300  # Seconds for which it repeats a request that no server takes.

    def ask_for(self, kind):
        """Has one of this kind submitted next, and at once."""
        if self._wanted.empty():
            self._wanted.put(kind)

    def open(self):
        self._open = [work for work in self._open if not self.ledger.is_over(work)]
        return self._open

    def feed(self):
        try:
            kind, most = self._wanted.get(timeout=0.7), 2 * MOST_OPEN
        except queue.Empty:
            kind, most = self._dice.choice(self.kinds), MOST_OPEN
        if len(self.open()) >= most:
            return
        for work in make(kind, f"{kind}{next(self._numbers)}", self._dice):
            self.submit(work)
            self._open.append(work)
        if kind in ("job", "gang") and self._dice.random() < 0.05:
            time.sleep(self._dice.random())
            self.kill(work)

    def submit(self, work):
        self.ledger.works[work.name] = work
        if work.kind == "outside":
            self.cluster.create_outside(work)
            return
        document, in_doubt = work.document(self.cluster.process(work.seconds)), False
        for _ in self._tries(f"the submission of {work.name}"):
            if in_doubt:
                status, answer = self._send("GET", f"/v1/applications/{work.name}")
                if status == 200:
                    self.diary.count("submissions in doubt that had been done")
                    break
                if status != 404:
                    continue
            self.diary.count("submissions sent")
            status, answer = self._send("POST", "/v1/applications", json=document)
            if status == 200 and not in_doubt:
                self.diary.problem(f"{work.name} was taken by a server that said it was not")
            if status in (200, 201):
                break
            self.diary.count("submissions refused" if status == 503 else "submissions in doubt")
            in_doubt |= status != 503
        work.run = answer["id"]

    def kill(self, work):
        work.killed = True
        for _ in self._tries(f"the kill of {work.name}"):
            if self._send("DELETE", f"/v1/applications/{work.name}")[0] in (200, 404):
                return

    def _tries(self, what):
        since = time.monotonic()
        while time.monotonic() - since < self.patience:
            yield
            time.sleep(0.2)
        raise AssertionError(f"no server took {what}")

    def _send(self, method, path, **options):
        """Gives 503 for what cannot have been done, and 504 for what may have been."""
        member = self.servers.leader
        if not member or random.random() < 0.1:  # Users also knock at the wrong door.
            member = random.choice(self.servers.members)
        if member.frozen:
            return 503, None
        status, answer = 504, None
        with suppress(httpx.TransportError):
            try:
                response = member.http.request(method, path, timeout=4, **options)
            except httpx.ConnectError:
                return 503, None
            status, answer = response.status_code, response.is_success and response.json()
            if status not in (200, 201, 503, 504, *((404,) if method == "GET" else ())):
                self.diary.problem(f"{member.name}: {method} {path} got {status} {response.text}")
        if method != "GET" and status != 503:
            self.diary.say(
                f"{member.name}: {method} {answer['id'] if answer else path} {status}", "requests"
            )
        return status, answer
