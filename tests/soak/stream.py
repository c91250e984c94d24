"""A steady stream of work through a real server, while a schedule of faults strikes."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import psutil

from tests.support.server import TOKEN
from tests.support.waiting import eventually
from tests.support.world import app_document

FAULTS = 60
CALM_SERVER_FOR = 15  # The last faults spare the server, so that its memory can be followed.
MOST_LIVE = 12


class Soak:
    """`cluster` has `process(seconds)`, `check()`, `faults`, `finishes` and `leftovers()`."""

    def __init__(self, server, cluster, seed):
        self.server, self.cluster, self.seed = server, cluster, seed
        self.acknowledged, self.killed, self.checks = {}, set(), 0
        self.stopping = threading.Event()

    def feed(self):
        dice, http = random.Random(self.seed), self.server.client(TOKEN)
        for number in count():
            if self.stopping.wait(0.3):
                return
            size = dice.choice([1, 1, 2, 3])
            fields = {
                "count": size,
                "min": dice.choice([0, 0, size]),
                "gpu": dice.choice([0, 0, 1]),
            }
            fields |= self.cluster.process(dice.choice([0.2, 1, 3])) | {"retries": 100}
            document = app_document(f"a{number}", cpu=dice.choice([0.5, 1]), **fields)
            with suppress(httpx.TransportError):
                if len(self.live(http)) < MOST_LIVE:
                    response = http.post("/v1/applications", json=document)
                    assert response.status_code in (201, 503), response.text
                    if response.is_success:
                        self.acknowledged[document["name"]] = (response.json()["id"], fields)
                    if dice.random() < 0.1:
                        self.killed.add(document["name"])
                        http.delete(f"/v1/applications/{document['name']}")

    def live(self, http):
        pages = (http.get("/v1/applications", params={"state": s}) for s in ("pending", "running"))
        return [run["name"] for page in pages for run in page.json()["applications"]]

    def watch(self, done):
        while not done.wait(0.2):
            with suppress(httpx.TransportError):
                self.cluster.check()
                self.checks += 1

    def crash_server(self):
        self.server.crash()
        assert "Traceback" not in self.server.log and "invariant:" not in self.server.log, (
            self.server.log
        )
        self.server.start(ready=False)

    def strike(self, *threads):
        dice, struck, sizes = random.Random(self.seed), Counter(), []
        for left in range(FAULTS, 0, -1):
            faults = dict(self.cluster.faults)
            if left > CALM_SERVER_FOR:
                faults["offerkit"] = lambda dice: self.crash_server()
            for thread in threads:
                assert not thread.done(), thread.exception()
            faults[name := dice.choice(sorted(faults))](dice)
            struck[name] += 1
            if dice.random() < 0.7:  # Otherwise the next fault strikes during the recovery.
                eventually(self.server.ready, 120)
            time.sleep(dice.uniform(0, 3))
            if left < CALM_SERVER_FOR - 3:
                sizes.append(psutil.Process(self.server.process.pid).memory_info().rss / 1e6)
        return struck, sizes

    def run(self):
        done = threading.Event()
        with ThreadPoolExecutor(2) as pool:
            feeding, watching = pool.submit(self.feed), pool.submit(self.watch, done)
            try:
                struck, sizes = self.strike(feeding, watching)
                self.stopping.set()
                feeding.result()
                eventually(lambda: watching.done() or not self.live(self.server.http), 400)
                eventually(lambda: watching.done() or not self.cluster.leftovers(), 120)
            finally:
                self.stopping.set()
                done.set()
            watching.result()
        self.check_the_end(sizes)
        print(f"{dict(struck)}; {len(self.acknowledged)} applications; {self.checks} checks")
        print(f"memory from {sizes[0]:.1f} to {sizes[-1]:.1f} MB")

    def check_the_end(self, sizes):
        assert len(self.acknowledged) > FAULTS and self.checks > FAULTS
        finishes = self.cluster.finishes()
        for name, (run_id, fields) in self.acknowledged.items():
            status = self.server.status(name)
            assert status["id"] == run_id
            if name not in self.killed:
                assert status["state"] == "finished", status
                counts = {finishes[name, index] for index in range(fields["count"])}
                # A gang that restarts runs its finished members again.
                assert counts == {1} or (fields["min"] and 0 not in counts), (counts, status)
        for gauge in ("live_executors", "unknown_executors", "reservations", "pending_asks"):
            eventually(lambda gauge=gauge: self.server.metric(f"offerkit_{gauge}") == 0)
        assert sizes[-1] < 1.1 * sizes[0]
