"""Keeping what one queue has had more than another from being forgotten while both wait.

Fading alone forgives each overshoot, so a queue of large or long jobs would keep a lead.
"""

import math

from offerkit.core.pending.queue import PendingQueue
from offerkit.core.state.cluster import ClusterState
from offerkit.core.state.queues import Queue, dominant_share

_TIMER = ("arrears", "")
_TIMES_A_HALF_LIFE, _SHORTEST_PERIOD = 24, 10.0
# As shares of the cluster. A queue that cannot use its turns must not save them up for ever.
_MOST, _LEAST = 0.25, 0.001


class Arrears:
    def __init__(self, cluster: ClusterState, pending: PendingQueue) -> None:
        self._cluster = cluster
        self._pending = pending

    def _period(self) -> float:
        return max(self._cluster.settings.fairness.half_life / _TIMES_A_HALF_LIFE, _SHORTEST_PERIOD)

    def schedule(self) -> None:
        """Sets the next reckoning, on a beat that a restart keeps, while there is any to make."""
        cluster, clock = self._cluster, self._cluster.clock
        contended = len(self._pending.queues) > 1 and cluster.settings.fairness.half_life
        if contended or cluster.fairness.leads:
            due = (clock.now // self._period() + 1) * self._period()
            if clock.now < due < clock.renewals.when(_TIMER):
                clock.renewals.set(_TIMER, due, self._reckon)

    def _reckon(self) -> None:
        cluster, fairness = self._cluster, self._cluster.fairness
        half_life = cluster.settings.fairness.half_life
        kept = math.exp2(-self._period() / half_life) if half_life else 0.0
        leads = {path: lead * kept for path, lead in fairness.leads.items()}
        for rivals in self._rivals() if half_life else ():
            totals = cluster.table.shared
            shares = [
                dominant_share(fairness.counted(q, q.usage, half_life), totals) for q in rivals
            ]
            for_each_weight = sum(shares) / sum(queue.settings.weight for queue in rivals)
            for queue, share in zip(rivals, shares, strict=True):
                forgotten = (share - for_each_weight * queue.settings.weight) * (1 - kept)
                lead = fairness.leads.get(queue.path, 0.0) + forgotten
                leads[queue.path] = min(max(lead, -_MOST), _MOST)
        for path, lead in sorted(leads.items()):
            fairness.set_lead(path, lead if abs(lead) >= _LEAST * (1 - kept) else 0.0)

    def _rivals(self) -> list[list[Queue]]:
        """Each set of siblings under which something waits that some node could take."""
        waiting = {each.queue for each in self._pending if each.possible and each.queue.known}
        by_parent: dict[Queue | None, list[Queue]] = {}
        for level in sorted({q for leaf in waiting for q in leaf.chain}, key=lambda q: q.number):
            by_parent.setdefault(level.parent, []).append(level)
        return [siblings for siblings in by_parent.values() if len(siblings) > 1]
