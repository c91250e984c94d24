import os
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

INSTALLED = Path(__file__).parents[2] / ".labs"


def unavailable(what):
    """CI must run the real systems, so there a skip is a failure."""
    if os.environ.get("CI") == "true":
        pytest.fail(what)
    pytest.skip(what)


def free_ports(count):
    """The first of `count` free ports in a row, below those that the kernel hands out."""
    for first in range(20000 + os.getpid() % 1000 * 10, 31000, count):
        with ExitStack() as stack:
            try:
                for port in range(first, first + count):
                    stack.enter_context(socket.create_server(("127.0.0.1", port)))
            except OSError:
                continue
            return first
    raise OSError("no free ports")
