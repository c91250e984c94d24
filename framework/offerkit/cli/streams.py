"""The output of many attempts of one run, over a bounded number of streams."""

import threading
import time
from collections.abc import Iterator
from functools import partial
from queue import SimpleQueue

from offerkit.cli.attempt_log import AttemptLog
from offerkit.cli.lines import Lines, check_reader
from offerkit.cli.output import note, printable
from offerkit.cli.status_report import name_of
from offerkit.client.client import Client
from offerkit.client.patience import POLL_SECONDS, patiently
from offerkit.responses import Attempt, Executor, Status

_MOST_FOLLOWED = 64
_MOST_READ = 8  # Without following, when each stream is soon over.
_SLOWEST_POLL = 10.0  # Seconds.


def _has_stopped(run: Status) -> bool:
    on_nodes = (e for e in run["executors"] if e["state"] in ("starting", "running"))
    return run["ended"] is not None and all(each["unreachable"] for each in on_nodes)


class Streams:
    """Prints the output of each attempt that it is shown, in threads of its own."""

    def __init__(
        self, client: Client, run: Status, follow: bool, prefixed: bool, as_json: bool
    ) -> None:
        self._client = client
        self._run = run
        self._follow = follow
        self._prefixed = prefixed
        self._as_json = as_json
        self._most = _MOST_FOLLOWED if follow else _MOST_READ
        self._seen: set[tuple[str, int]] = set()
        self._open: dict[tuple[str, int], AttemptLog] = {}
        self._latest: dict[str | None, threading.Event] = {}  # The `done` of the last in each turn.
        self._waiting: SimpleQueue[AttemptLog] = SimpleQueue()
        self._threads = 0
        self._crowded = False
        self._failure: Exception | None = None
        self.incomplete = False  # Some output could not be read.

    @property
    def is_empty(self) -> bool:
        return not self._seen

    def statuses(self) -> Iterator[Status]:
        """The run as it changes, until it has stopped and all that was shown is printed."""
        pause = POLL_SECONDS
        while True:
            yield self._run
            self._review()
            if not self._follow or _has_stopped(self._run):
                break
            check_reader()
            time.sleep(pause)
            began = time.monotonic()
            self._run = patiently(partial(self._client.status, self._run))
            # The status of a large sweep is slow to make, and must not keep the server busy.
            pause = min(max(POLL_SECONDS, 4 * (time.monotonic() - began)), _SLOWEST_POLL)
        while self._open:
            next(reversed(self._open.values())).done.wait(POLL_SECONDS)
            self._review()

    def show(self, executor: Executor, attempt: Attempt, tail: int | None = None) -> None:
        """Takes up an attempt once it has begun, or notes what has become of it."""
        name, number = key = (name_of(executor), attempt["number"])
        is_new = key not in self._seen
        if is_new and (attempt["running_since"] or attempt["end"]):
            self._seen.add(key)
            chunks = partial(
                self._client.stream_logs,
                *(self._run, executor["group"], executor["index"]),
                attempt=number,
                tail=tail,
            )
            lines = Lines(printable(name) if self._prefixed else None, self._as_json)
            turn = name if self._follow else None  # Followed executors print side by side.
            self._open[key] = AttemptLog(chunks, lines, self._latest.get(turn))
            self._latest[turn] = self._open[key].done
        if log := self._open.get(key):
            abandoned = executor["unreachable"] and self._run["ended"] is not None
            log.update(attempt, self._follow, abandoned)
            if is_new:
                self._waiting.put(log)

    def _review(self) -> None:
        """Lets go of the logs that are done, and raises whatever has stopped the printing."""
        if self._failure:
            raise self._failure
        for (name, number), log in list(self._open.items()):
            if log.give_up_if_stuck():
                self._threads -= 1
            if log.done.is_set():
                del self._open[name, number]
                if log.trouble:
                    self.incomplete = True
                    note(f"{name}: output of attempt {number} is missing: {log.trouble}")
        while self._threads < min(len(self._open), self._most):
            self._threads += 1
            threading.Thread(target=self._work, daemon=True).start()
        if not self._crowded and sum(log.goes_on for log in self._open.values()) > self._most:
            self._crowded = True
            note(f"following {self._most} executors at once; the others' output comes as those end")

    def _work(self) -> None:
        try:
            while True:
                self._waiting.get().print()
        except Exception as error:
            self._failure = error
