"""One cycle: review, allocate, preempt, reserve, report, and answer the offers."""

from offerkit.core.engine.allocate import Allocator
from offerkit.core.engine.wiring import Wiring
from offerkit.core.offers.declines import paused
from offerkit.core.pending.arrears import Arrears
from offerkit.core.state.asks import Ask
from offerkit.core.state.dirty import Change


class Cycle:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._cluster = wiring.cluster
        self._allocator = Allocator(wiring)
        self._arrears = Arrears(wiring.cluster, wiring.pending)
        self._followers = (
            wiring.efforts,
            wiring.pending,
            wiring.reservations,
            wiring.recall,
            wiring.preemption,
            wiring.offers,
            wiring.pace,
        )
        self._joined: list[Ask] = []  # Since the last cycle that could place.

    def run(self) -> None:
        wiring = self._wiring
        self._review()
        # Each phase can open room or unblock an ask, and allocating then comes first again.
        while True:
            self._protect_room()
            self._allocate()
            if wiring.offers.next_pools():
                continue
            self._hand_on()
            wiring.reservations.review(everything=False)
            if self._has_work():
                continue
            wiring.preemption.run(later=wiring.pace.puts_off)
            if self._has_work():
                continue
            later = wiring.pace.puts_off or wiring.preemption.is_unfinished
            wiring.reservations.reserve(self._joined, later)
            if not self._has_work():
                break
        wiring.pace.end_step()
        self._arrears.schedule()
        wiring.reports.send(self._joined)
        wiring.demand.show()
        self._joined = []
        wiring.offers.answer(wiring.judge, placing=True)

    def pause(self) -> None:
        """Reviews and declines, in place of a cycle, when nothing may be launched."""
        self._review()
        self._hand_on()
        self._wiring.offers.answer(paused, placing=False)

    def _hand_on(self) -> None:
        """Takes the record of what has changed, and tells each part that follows changes."""
        if self._cluster.dirty:
            dirty = self._cluster.dirty.take()
            self._joined += dirty.joined
            for follower in self._followers:
                follower.note(dirty)

    def _has_work(self) -> bool:
        self._hand_on()
        return self._wiring.pending.has_work()

    def _review(self) -> None:
        """Follows what the step's inputs have changed, and ends the holds that no longer stand."""
        wiring, cluster = self._wiring, self._cluster
        cluster.table.sync()
        cluster.occupancy.trim()
        wiring.scorer.policy.prepare()
        if cluster.outbox.has_records:
            cluster.dirty.changes.add(Change.RECORDS)
        if everything := Change.RULES in cluster.dirty.changes:
            self._follow_rules()
        if self._has_work():
            wiring.reservations.retry_unserved()
        wiring.reservations.review(everything)

    def _follow_rules(self) -> None:
        wiring, cluster = self._wiring, self._cluster
        runs = wiring.runs.by_id.values()
        if any(queue.by_model for queue in cluster.queues.by_path.values()):
            # An executor's GPUs may now be of another model than was counted.
            cluster.accounts.recount(cluster.settings.queues, runs)
            wiring.pending.regroup()
            wiring.reservations.limits.follow_queues()
        # Dominant shares are fractions of the cluster's totals, which may just have changed.
        cluster.dirty.reranked.update((run, None) for run in runs if run.queue.fair)
        wiring.external.review_sizes()
        wiring.pending.activate_all()
        wiring.nominations.review()

    def _protect_room(self) -> None:
        """Lets gangs and lenders have room that has come free, before small work takes it."""
        self._hand_on()
        self._wiring.reservations.follow_room()
        if self._cluster.accounts.borrowed:
            self._hand_on()
            self._wiring.recall.run()

    def _allocate(self) -> None:
        """Gives turns until nothing more fits. One that does not fit blocks nothing behind it."""
        wiring = self._wiring
        while True:
            if self._has_work():
                self._allocator.consider(wiring.sieve.sift(wiring.pending.due()))
            if not self._allocator.take_turn():
                break
            wiring.reservations.hand_over()
        wiring.offers.accept(wiring.attempts.take_launches())
