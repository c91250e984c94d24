"""A task's standard output and error, read from its sandbox on the agent."""

import base64
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from offerkit.backend import Logs
from offerkit.model.errors import NotFoundError
from offerkit_mesos.masters import MesosError, Operator

_CHUNK = 1 << 16  # An agent sends no more at once.
_POLL = 0.25


def read_logs(
    operator: Operator, address: str, framework: str, task: str, goes_on: Callable[[], bool]
) -> Logs:
    closed = threading.Event()
    offsets = {"stdout": 0, "stderr": 0}

    def read(file: str, length: int) -> bytes:
        path = f"/frameworks/{framework}/executors/{task}/runs/latest/{file}"
        answer = operator.call(
            address, "READ_FILE", {"path": path, "offset": offsets[file], "length": length}
        )
        return base64.b64decode(answer.get("data", ""))

    def chunks() -> Iterator[bytes]:
        with suppress(MesosError):  # The agent has gone; what was sent stands.
            while True:
                more = goes_on()  # Asked first, so that the last words are not missed.
                for file in offsets:
                    while not closed.is_set() and (data := read(file, _CHUNK)):
                        offsets[file] += len(data)
                        yield data
                if not more or closed.wait(_POLL):
                    return

    try:
        read("stdout", 1)
    except MesosError as error:
        if error.status == 404:
            raise NotFoundError(
                "that attempt has no sandbox, or its agent has removed it"
            ) from None
        raise
    return Logs(chunks(), closed.set)
