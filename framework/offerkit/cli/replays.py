"""Reading a log again from its start, without showing anything twice."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

_PIECE = re.compile(rb"[^\r\n]*[\r\n]|[^\r\n]+")  # A line, a progress bar's redraw, or part of one.
_ENDS = b"\r\n"


class Shown:
    """What has been shown of one attempt's output.

    An offset would not do. Mesos keeps standard output and error apart, so each reading mixes them
    in another order, and a kubelet drops the start of a long log.
    """

    def __init__(self) -> None:
        self._hashes, self._lengths = array("q"), array("I")  # Of each piece.
        self._cuts: set[int] = set()  # The lengths of the pieces that were part of a line.

    def __len__(self) -> int:
        return len(self._hashes)

    def news(self, reading: Iterable[bytes]) -> Iterator[bytes]:
        """The part of one more reading that no earlier one had."""
        chunks = iter(reading)
        known, first = self._skip_in_order(chunks)
        awaited, cuts = Counter(self._hashes[known:]), sorted(self._cuts, reverse=True)
        rest = b""  # The start of a line that may yet turn out to be known.
        for chunk in chain([first], chunks):
            pieces, rest = _PIECE.findall(rest + chunk), b""
            if awaited:
                last = pieces.pop() if pieces and pieces[-1][-1] not in _ENDS else b""
                pieces = [_unknown(piece, awaited, cuts) for piece in pieces]
                pieces, rest = (pieces, last) if awaited else ([*pieces, last], b"")
            yield self._remember(pieces)
        yield self._remember([_unknown(rest, awaited, cuts)])

    def _skip_in_order(self, chunks: Iterator[bytes]) -> tuple[int, bytes]:
        """Returns how many pieces came just as before, and what was read beyond them."""
        data, start = b"", 0
        for place, length in enumerate(self._lengths):
            while len(data) < start + length and (chunk := next(chunks, None)) is not None:
                data, start = data[start:] + chunk, 0
            if hash(data[start : start + length]) != self._hashes[place]:
                return place, data[start:]
            start += length
        return len(self), data[start:]

    def _remember(self, pieces: list[bytes]) -> bytes:
        for piece in filter(None, pieces):
            self._hashes.append(hash(piece))
            self._lengths.append(len(piece))
            if piece[-1] not in _ENDS:
                self._cuts.add(len(piece))
        return b"".join(pieces)


def _unknown(line: bytes, awaited: Counter[int], cuts: list[int]) -> bytes:
    """Strikes off the awaited pieces that a line begins with, and returns what is left of it."""
    while line:
        lengths = (n for n in (len(line), *cuts) if n <= len(line) and hash(line[:n]) in awaited)
        if (length := next(lengths, None)) is None:
            break
        known, line = hash(line[:length]), line[length:]
        awaited[known] -= 1
        if not awaited[known]:
            del awaited[known]
    return line
