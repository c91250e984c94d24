"""Textbook batch policies on nodes of 8 GPUs. Each is best-fit, with at most one reservation.

skip         by age; a job that does not fit gets nothing, as in Kubernetes' batch schedulers
hold         by age; the first job that does not fit holds the emptiest nodes
easy         by age; it holds the nodes that free soonest, and others backfill, as in Slurm
short-first  as easy, but by (wait + a minute) / time limit
"""

import csv
import heapq
import math
from typing import NamedTuple

GPUS_A_NODE = 8
LIMITS = [3600 * hours for hours in (1, 4, 12, 24, 72, 168, 504)]


class Job(NamedTuple):
    submitted: int
    number: int
    duration: int
    gpus: int

    @property
    def limit(self):
        """Its duration, rounded up as a user would set it."""
        return next(seconds for seconds in LIMITS if seconds >= self.duration)

    @property
    def nodes(self):
        return max(self.gpus // GPUS_A_NODE, 1)

    @property
    def each(self):
        """The GPUs that it takes on each of its nodes."""
        return min(self.gpus, GPUS_A_NODE)


def read_jobs(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return sorted(
            Job(int(float(r["submission_time"])), n, int(float(r["duration"])), int(r["num_gpu"]))
            for n, r in enumerate(csv.DictReader(file))
        )


class _Cluster:
    def __init__(self, nodes, rack):
        self.racks = [range(first, first + rack) for first in range(0, nodes, rack)]
        self.free = [GPUS_A_NODE] * nodes
        self.tenants = [{} for _ in range(nodes)]  # When each job reaches its limit.

    def best_fit(self, job, barred):
        fits = []
        for rack in self.racks:
            room = sum(self.free[node] for node in rack)
            roomy = [node for node in rack if self.free[node] >= job.each and node not in barred]
            if job.gpus < GPUS_A_NODE:
                fits += [(self.free[node], room, [node]) for node in roomy]
            elif len(roomy) >= job.nodes:
                fits.append((room, roomy[: job.nodes]))
        return min(fits)[-1] if fits else None

    def free_by(self, node, gpus):
        room, time = self.free[node], 0
        for end, taken in sorted((end, job.each) for job, end in self.tenants[node].items()):
            if room < gpus:
                room, time = room + taken, end
        return time

    def reserve(self, job, by_limits):
        """The nodes to hold, and by when they will have room."""

        def cost(node):
            return self.free_by(node, job.each) if by_limits else GPUS_A_NODE - self.free[node]

        total = max if by_limits else sum
        choices = (sorted(rack, key=cost)[: job.nodes] for rack in self.racks)
        held = min(choices, key=lambda nodes: total(map(cost, nodes)))
        return set(held), max(self.free_by(node, job.each) for node in held)

    def start(self, job, nodes, now):
        for node in nodes:
            self.free[node] -= job.each
            self.tenants[node][job] = now + job.limit

    def end(self, job, nodes):
        for node in nodes:
            self.free[node] += job.each
            del self.tenants[node][job]


def _serve(cluster, waiting, policy, now):
    """Starts what the policy lets start, and yields each with its nodes."""
    backfills = policy in ("easy", "short-first")
    held, met_by, hopeless = set(), 0, set()
    for job in waiting:
        if not any(cluster.free):
            return
        in_time = backfills and now + job.limit <= met_by
        kind = (job.gpus, in_time)
        if kind not in hopeless and (nodes := cluster.best_fit(job, () if in_time else held)):
            cluster.start(job, nodes, now)
            yield job, nodes
            continue
        hopeless.add(kind)
        if not held and policy != "skip":
            held, met_by = cluster.reserve(job, backfills)


def schedule(jobs, policy, nodes, rack=None):
    """Each job's start. With `rack`, a job's nodes lie in one rack of so many."""
    cluster, coming = _Cluster(nodes, rack or nodes), jobs[::-1]
    ends, waiting, starts = [], [], {}
    while coming or ends:
        now = min(coming[-1].submitted if coming else math.inf, ends[0][0] if ends else math.inf)
        while ends and ends[0][0] == now:
            cluster.end(*heapq.heappop(ends)[1:])
        while coming and coming[-1].submitted == now:
            waiting.append(coming.pop())
        if policy == "short-first":
            waiting.sort(key=lambda job, now=now: -(now - job.submitted + 60) / job.limit)
        for job, taken in _serve(cluster, waiting, policy, now):
            starts[job] = now
            heapq.heappush(ends, (now + job.duration, job, taken))
        waiting = [job for job in waiting if job not in starts]
    return starts
