"""The checks at the end of a soak, which hold offerkit's accounts against the cluster's."""

from collections import Counter

from tests.soak.faults import within
from tests.soak.ledger import SUCCEEDED
from tests.support.usage import hours_on_nodes

_CLOCKS = 0.1  # Seconds by which a server's clock may differ from this process's.
_GAUGES = ("live_executors", "unknown_executors", "reservations", "pending_asks")


class Ending:
    def __init__(self, diary, ledger, server):
        self.diary, self.ledger, self.server = diary, ledger, server

    def check(self):
        listed = Counter(run["name"] for run in self._pages("applications"))
        rows = self.server.get("/v1/usage", by="application")["usage"]
        usage = {row["application"]: row for row in rows}
        for work in self.ledger.works.values():
            if work.kind == "outside":
                self._check_outside(work)
            elif listed[work.name] != 1:
                self.diary.problem(f"{work.name} has {listed[work.name]} runs")
            else:
                status = self.server.status(work.name)
                self._check_result(work, status)
                self._check_attempts(work, status)
                self._check_usage(work, status, usage.get(work.name, {}))
        for event in self._pages("events"):
            if event["kind"] == "preempted":
                self.diary.count(f"preemptions by {event['cause']}")
        for gauge in _GAUGES:
            if not within(30, lambda gauge=gauge: self.server.metric(f"offerkit_{gauge}") == 0):
                self.diary.problem(f"offerkit_{gauge} is not 0 at the end")

    def _pages(self, what):
        query = {"limit": 1000}
        while True:
            page = self.server.get(f"/v1/{what}", **query)
            yield from page[what]
            if page["next"] is None:
                return
            query["before"] = page["next"]

    def _check_outside(self, work):
        if not self.ledger.is_over(work):
            self.diary.problem(f"the pod {work.name} never ran to an end")
        elif self.ledger.has_succeeded(work):
            self.diary.count("finished: outside")

    def _check_result(self, work, status):
        allowed = ("finished", "killed") if work.killed else ("finished",)
        if status["id"] != work.run or status["state"] not in allowed:
            self.diary.problem(f"{work.run} ends as {status['id']}, {status['state']}")
        self.diary.count(f"{status['state']}: {work.kind}")
        for index in range(work.count) if status["state"] == "finished" else ():
            successes = self.ledger.successes(work, index)
            sure = sum(each.state == SUCCEEDED for each in successes)
            # The ledger has judged each repeat of a gang's member as it began.
            if not successes or (sure > 1 and work.kind != "gang"):
                self.diary.problem(f"{work.name}/{index} has succeeded {sure} times")

    def _check_attempts(self, work, status):
        """offerkit knows each attempt that the cluster ran, and has counted all of its time."""
        known = {(e["index"], a["number"]): a for e in status["executors"] for a in e["attempts"]}
        for attempt in self.ledger.of[work.name]:
            own = known.get((attempt.index, attempt.number))
            if not own or own["node"] != attempt.node or own["start"] > attempt.seen + _CLOCKS:
                self.diary.problem(f"{attempt} was seen at {attempt.seen}, but offerkit has {own}")
            elif attempt.state == SUCCEEDED and (own["end"] or 0) < own["start"] + work.seconds:
                self.diary.problem(f"{attempt} ran {work.seconds} s, but offerkit has {own}")

    def _check_usage(self, work, status, row):
        if any(a["end"] is None for each in status["executors"] for a in each["attempts"]):
            self.diary.problem(f"{work.name} has an attempt that never ended")
            return
        hours = hours_on_nodes(status)
        for key, amount in (("cpu_hours", work.cpu), ("gpu_hours", work.gpu)):
            if abs(row.get(key, 0) - amount * hours) > 2e-6:  # Usage has six decimals.
                self.diary.problem(f"{work.name} used {amount * hours} {key}, but usage has {row}")
