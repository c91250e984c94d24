"""The end of a log that can only be read from its start."""

from collections import deque
from collections.abc import Iterable, Iterator


def last_lines(so_far: Iterable[bytes], lines: int, whole: Iterable[bytes]) -> Iterator[bytes]:
    """The last lines of `so_far`, and then what `whole` has beyond it. No chunk is empty."""
    kept: deque[bytes] = deque(maxlen=lines)
    unfinished, seen = bytearray(), 0
    for chunk in so_far:
        seen += len(chunk)
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            kept.append(bytes(unfinished) + end + b"\n")
            unfinished.clear()
        unfinished += rest
    if unfinished:
        kept.append(bytes(unfinished))
    if kept:
        yield b"".join(kept)
    for chunk in whole:
        if news := chunk[seen:]:
            yield news
        seen = max(seen - len(chunk), 0)
