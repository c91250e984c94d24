"""Executors' output on standard output, written by several threads."""

import errno
import json
import os
import select
import sys
import threading

_LONGEST_LINE = 1 << 20  # A longer one is cut, so that memory stays bounded.
_WRITING = threading.Lock()


def _write(data: bytes) -> None:
    # Past Python's buffer, whose lock a thread that is stuck on a full pipe would hold at exit.
    with _WRITING:
        left = memoryview(data)
        while left:
            select.select([], [sys.stdout], [])  # Whoever shares it may have made it non-blocking.
            left = left[os.write(sys.stdout.fileno(), left) :]


def check_reader() -> None:
    """Raises as a write would if the pipe is closed, since a quiet job may never write."""
    poller = select.poll()
    poller.register(sys.stdout, select.POLLERR)
    if any(events & select.POLLERR for _, events in poller.poll(0)):
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))


class Lines:
    """One attempt's output. With a prefix or as JSON it goes in whole lines, else as it comes."""

    def __init__(self, executor: str | None, as_json: bool) -> None:
        self._executor = executor
        self._as_json = as_json
        self._rest = b""

    def add(self, chunk: bytes) -> None:
        if not (self._executor or self._as_json):
            _write(chunk)
            return
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        _write(b"".join(map(self._format, lines)))
        if len(self._rest) > _LONGEST_LINE:
            self.end()

    def end(self) -> None:
        if self._rest:
            _write(self._format(self._rest))
            self._rest = b""

    def _format(self, line: bytes) -> bytes:
        if not self._as_json:
            return f"{self._executor}: ".encode() + line + b"\n"
        who = {"executor": self._executor} if self._executor else {}
        texts = line.decode(errors="replace").splitlines() or [""]
        return "".join(json.dumps(who | {"line": text}) + "\n" for text in texts).encode()
