"""One soak from first to last: the load, the watchers and the faults, and then the verdict."""

import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil

from tests.soak.ending import Ending
from tests.soak.faults import ServerFaults, within
from tests.soak.ledger import LIVE
from tests.soak.load import Load
from tests.soak.schedule import MOMENTS, Schedule

CALM_SERVER_FOR = 12  # So many more faults spare a lone server, so that its memory can be followed.


class Soak:
    """`cluster` is a `MesosCluster` or a `KubernetesCluster`."""

    def __init__(self, diary, cluster, servers, seed):
        self.diary, self.cluster, self.servers, self.seed = diary, cluster, servers, seed
        self.ledger, self.load = cluster.ledger, Load(diary, servers, cluster, seed)
        self.faults = [*ServerFaults(diary, servers, self.load).all(), *cluster.faults]
        self._threads = []

    @contextmanager
    def _repeating(self, *rounds):
        """Calls each again and again, in a thread of its own."""
        done = threading.Event()

        def repeat(one_round):
            while not done.wait(0.1):
                one_round()

        with ThreadPoolExecutor(len(rounds)) as pool:
            threads = [pool.submit(repeat, each) for each in rounds]
            self._threads += threads
            try:
                yield
            finally:
                done.set()
        self._check_threads()

    def _check_threads(self):
        for thread in self._threads:
            if thread.done():
                thread.result()

    @contextmanager
    def watched(self):
        """The servers run, and they and the cluster are watched."""
        with self._repeating(self.servers.look, *self.cluster.rounds):
            try:
                self.servers.start()
                assert within(120, self.servers.serving), "no server became ready"
                yield
            finally:
                self.cluster.stop_watching()
                self.servers.close()

    def run(self, count):
        self.diary.say(f"seed {self.seed}, {count} faults")
        try:
            with self.watched():
                self.load.submit(self.load.service)
                assert within(120, lambda: self.ledger.live), "the service did not start"
                with self._repeating(self.load.feed):
                    try:
                        self._strike(count)
                    except BaseException:
                        self.load.patience = 0
                        raise
                self._finish()
        except Exception:
            self.diary.problem(f"the run broke off: {traceback.format_exc()}")
        finally:
            report = f"seed {self.seed}, in {self.diary.folder}\n{self.diary.summary()}"
            self.diary.say(f"{len(self.diary.problems)} problems; {report}")
        print(report)
        assert not self.diary.problems, "\n".join([*self.diary.problems[:30], report])
        self.diary.passed = True

    def _mend(self):
        """Starts what has died by itself, and returns the leader if that is ready."""
        self.cluster.mend()
        for member in self.servers.members:
            member.revive()
        return self.servers.serving()

    def _strike(self, count):
        schedule = Schedule(self.diary, self.servers, self.load, self._mend, self.seed)
        schedule.run(self.faults, count, self._check_threads)
        if self.servers.postgres:
            return
        sizes, process = [], psutil.Process(self.servers.members[0].server.process.pid)
        schedule.run(
            self.cluster.faults, CALM_SERVER_FOR, lambda: sizes.append(process.memory_info().rss)
        )
        growth = f"the server's memory went from {sizes[3] / 1e6:.1f} to {sizes[-1] / 1e6:.1f} MB"
        (self.diary.say if sizes[-1] < 1.1 * sizes[3] else self.diary.problem)(growth)

    def _finish(self):
        def is_quiet():
            self._check_threads()
            self._mend()
            live = [attempt.name for attempt in list(self.ledger.live.values())]
            return not self.load.open() and live == ["service"]

        self.diary.say("the faults are over")
        # Longer than `failures.lost_after`, for which a lost attempt may keep others waiting.
        if not within(400, is_quiet):
            self.diary.problem(f"never ended: {[work.name for work in self.load.open()]}")
        if [each.state for each in self.ledger.of["service"]] != [LIVE]:
            self.diary.problem(f"the service was touched: {self.ledger.of['service']}")
        self.load.kill(self.load.service)
        if not within(120, lambda: not self.cluster.leftovers()):
            self.diary.problem(f"left over: {self.cluster.leftovers()}")
        self.cluster.check_the_end()
        Ending(self.diary, self.ledger, within(60, self.servers.serving).server).check()
        self._check_coverage()

    def _check_coverage(self):
        wanted = [f"finished: {kind}" for kind in self.load.kinds]
        wanted += ["preemptions by priority", "preemptions by guarantee", *self.cluster.must_see]
        wanted += [sign for _, sign in MOMENTS.values()]
        wanted += [f"faults, {fault.name}" for fault in self.faults]
        if self.servers.postgres:
            wanted += ["first launches after SIGSTOP", "first launches after a cut"]
        for what in wanted:
            if not (self.diary.counts[what] or self.diary.seconds.get(what)):
                self.diary.problem(f"the run saw no {what}")
