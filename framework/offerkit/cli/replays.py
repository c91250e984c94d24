"""Reading a log again from its start, without showing anything twice."""

import re
from array import array
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain

_PIECE = re.compile(rb"[^\r\n]*[\r\n]|[^\r\n]+")  # A line, a progress bar's redraw, or part of one.
_ENDS = b"\r\n"
_MOST_PARTS = 64  # Of one line, that are kept until it ends.


class Shown:
    """What has been shown of one attempt's output.

    An offset would not do. Mesos keeps standard output and error apart, so each reading mixes them
    in another order, and a kubelet drops the start of a long log.
    """

    def __init__(self) -> None:
        self._hashes, self._lengths = array("q"), array("I")  # Of each piece.
        self._cuts: set[int] = set()  # The lengths of the pieces that were part of a line.
        self._unended: deque[bytes] = deque(maxlen=_MOST_PARTS)
        self._joined: dict[int, list[int]] = {}  # The pieces of each line that came in several.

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
                pieces = [self._unknown(piece, awaited, cuts) for piece in pieces]
                pieces, rest = (pieces, last) if awaited else ([*pieces, last], b"")
            yield self._remember(pieces)
        yield self._remember([self._unknown(rest, awaited, cuts)])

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
                self._unended.append(piece)
            elif self._unended:
                parts = [*self._unended, piece]
                self._joined[hash(b"".join(parts))] = list(map(hash, parts))
                self._unended.clear()
        return b"".join(pieces)

    def _unknown(self, line: bytes, awaited: Counter[int], cuts: list[int]) -> bytes:
        """Strikes off the awaited pieces that a line begins with, and returns what is left."""
        # Piece by piece, a line could be taken for the start of one that looks alike.
        parts = self._joined.get(hash(line))
        if parts and all(part in awaited for part in parts):
            for part in parts:
                _strike_off(part, awaited)
            return b""
        while line:
            known = (n for n in (len(line), *cuts) if n <= len(line) and hash(line[:n]) in awaited)
            if (length := next(known, None)) is None:
                break
            _strike_off(hash(line[:length]), awaited)
            line = line[length:]
        return line


def _strike_off(piece: int, awaited: Counter[int]) -> None:
    awaited[piece] -= 1
    if awaited[piece] <= 0:
        del awaited[piece]
