"""Reading a log again from its start, without showing anything twice."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator

_PIECE = re.compile(rb"[^\r\n]*[\r\n]|[^\r\n]+")  # A line, a progress bar's redraw, or part of one.
_ENDS = b"\r\n"


class Shown:
    """What has been shown of one attempt's output.

    An offset would not do. Mesos keeps standard output and error apart, so each reading mixes them
    in another order, and a kubelet drops the start of a long log.
    """

    def __init__(self) -> None:
        self._hashes = array("q")  # Of each piece.
        self._cuts: set[int] = set()  # The lengths of the pieces that were part of a line.

    def __len__(self) -> int:
        return len(self._hashes)

    def news(self, reading: Iterable[bytes]) -> Iterator[bytes]:
        """The part of one more reading that no earlier one had."""
        awaited, cuts = Counter(self._hashes), sorted(self._cuts, reverse=True)
        rest = b""  # The start of a line that may yet turn out to be known.
        for chunk in reading:
            pieces, rest = _PIECE.findall(rest + chunk), b""
            if awaited:
                last = pieces.pop() if pieces and pieces[-1][-1] not in _ENDS else b""
                pieces = [_unknown(piece, awaited, cuts) for piece in pieces]
                pieces, rest = (pieces, last) if awaited else ([*pieces, last], b"")
            yield self._remember(pieces)
        yield self._remember([_unknown(rest, awaited, cuts)])

    def _remember(self, pieces: list[bytes]) -> bytes:
        for piece in filter(None, pieces):
            self._hashes.append(hash(piece))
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
