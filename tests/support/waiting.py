import time


def eventually(look, timeout=30):
    """Polls a real process until `look` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (found := look()):
        assert time.monotonic() < deadline, f"still {found!r} after {timeout} s"
        time.sleep(0.02)
    return found
