"""Runs expressions in a child process, which dies if one takes too much time or memory.

The API server's estimate of cost is no guard: it takes a list that is doubled thirty times, which
is free in Go and gigabytes in this library. And an evaluation cannot be interrupted.
"""

import atexit
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec import json

from offerkit_kubernetes.dra.expressions.facts import Facts, SelectorError

CPU_SECONDS = 0.5
MEMORY = 512 << 20

_READY = b"ready\n"
_TOO_COSTLY = f"it needs more than {CPU_SECONDS} s or {MEMORY >> 20} MiB for one device"


class Evaluator:
    """The parent's side. The child starts when it is first needed, and ends with its input."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._spent = 0.0
        atexit.register(self._end)

    def cpu_time(self) -> float:
        """As `time.thread_time`, but with what evaluations have taken in the child."""
        return time.thread_time() + self._spent

    def selector(self, expression: str) -> Callable[[Facts], bool]:
        """Once the expression has killed a child, it is refused for every device."""
        fatal = False

        def select(facts: Facts) -> bool:
            nonlocal fatal
            answer = None if fatal else self._ask(json.encode((expression, facts)) + b"\n")
            fatal = answer is None
            if isinstance(answer, bool):
                return answer
            raise SelectorError(answer or _TOO_COSTLY)

        return select

    def _ask(self, question: bytes) -> bool | str | None:
        with self._lock:
            if self._child is None or self._child.poll() is not None:
                self._start()
            if not (line := self._exchange(question)):
                self._end()
                return None
            answer, seconds = json.decode(line, type=tuple[bool | str, float])
            self._spent += seconds
            return answer

    def _start(self) -> None:
        self._end()
        # -P keeps the working directory off its path. A session of its own keeps Ctrl-C from it.
        with suppress(OSError):
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,
            )
        if self._exchange(b"") != _READY:
            self._end()
            raise SelectorError("offerkit could not start the process that evaluates it")

    def _exchange(self, question: bytes) -> bytes:
        if self._child and self._child.stdin and self._child.stdout:
            with suppress(OSError):
                self._child.stdin.write(question)
                self._child.stdin.flush()
                return self._child.stdout.readline()
        return b""

    def _end(self) -> None:
        child, self._child = self._child, None
        if child:
            with suppress(OSError), child:
                child.kill()


def _serve() -> None:
    from offerkit_kubernetes.dra.expressions.engine import evaluate

    for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, MEMORY)):
        with suppress(ValueError):  # It is lower already.
            resource.setrlimit(limit, (most, most))
    os.write(1, _READY)
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # Nothing handles its signal.
        started = time.process_time()
        try:
            answer: bool | str = evaluate(*json.decode(line, type=tuple[str, Facts]))
        except SelectorError as error:
            answer = str(error)
        os.write(1, json.encode((answer, time.process_time() - started)) + b"\n")


if __name__ == "__main__":
    _serve()
