"""A task's standard output and error, read from its sandbox on the agent."""

import base64
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile

from offerkit.backend import Logs
from offerkit.model.errors import NotFoundError
from offerkit_mesos.masters import MesosError, Operator

_CHUNK = 1 << 16  # An agent sends no more at once.
_POLL = 0.25


class SandboxFile:
    def __init__(self, operator: Operator, address: str, path: str) -> None:
        self._operator = operator
        self._address = address
        self._path = path
        self._offset = 0

    def _read(self, offset: int, length: int) -> tuple[bytes, int]:
        """The data, and the file's size."""
        body = {"path": self._path, "offset": offset, "length": length}
        answer = self._operator.call(self._address, "READ_FILE", body)
        return base64.b64decode(answer.get("data", "")), int(answer.get("size", 0))

    def size(self) -> int:
        return self._read(0, 0)[1]

    def skip_to_last(self, lines: int) -> None:
        """Reads backwards, and no further than those lines reach."""
        self._offset = self.size()
        end = self._offset - 1  # A newline in the last byte starts no line.
        while lines and end > 0:
            start = max(end - _CHUNK, 0)
            data = self._read(start, end - start)[0]
            before, *found = data.rsplit(b"\n", lines)
            lines -= len(found)
            self._offset, end = start + len(before) + 1, start
        if lines:
            self._offset = 0

    def news(self) -> Iterator[bytes]:
        """Only up to its size now, or a busy task would keep the other file from its turn."""
        data, size = self._read(self._offset, _CHUNK)
        while data:
            self._offset += len(data)
            yield data
            data = self._read(self._offset, _CHUNK)[0] if self._offset < size else b""


def open_files(
    operator: Operator, address: str, framework: str, task: str, lines: int | None
) -> list[SandboxFile]:
    """Standard output and error: whole, or the last so many lines of each."""
    sandbox = f"/frameworks/{framework}/executors/{task}/runs/latest"
    files = [SandboxFile(operator, address, f"{sandbox}/{name}") for name in ("stdout", "stderr")]
    try:
        for file in files:
            file.size() if lines is None else file.skip_to_last(lines)
    except MesosError as error:
        if error.status == 404:
            cause = "that attempt has no sandbox, or its agent has removed it"
            raise NotFoundError(cause) from None
        raise
    return files


def read_logs(files: list[SandboxFile], goes_on: Callable[[], bool]) -> Logs:
    closed = threading.Event()

    def chunks() -> Iterator[bytes]:
        while True:
            more = goes_on()  # Asked first, so that the last words are not missed.
            with suppress(MesosError):  # An agent that restarts keeps its tasks.
                for file in files:
                    yield from takewhile(lambda _: not closed.is_set(), file.news())
            if not more or closed.wait(_POLL):
                return

    return Logs(chunks(), closed.set)
