"""Tables as people export them: finding the header, and the rows below it."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from offerkit.files.limits import MAX_WORKLOAD_EXECUTORS
from offerkit.files.source import FilePath, mistake, read_text
from offerkit.model.errors import quote

Row = dict[str, str]
# Given the header's keys and a row with too many cells, returns it with the right number if it can.
Mend = Callable[[list[str], list[str]], list[str]]

_DELIMITERS = ",;\t|"
_MOST_LINES_ABOVE = 1000
_SEP = re.compile(r'\s*"?sep=(.)"?[,;\t ]*$', re.I)
_NOT_IN_A_KEY = re.compile(r"[^a-z0-9]")
# What database shells and Markdown draw around the rows.
_DECORATION = re.compile(r"[-+=:| ]{3,}|\(\d+ rows?\)|```\w*")


def key_of(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return _NOT_IN_A_KEY.sub("", name.lower())


class Header(NamedTuple):
    line: int
    text: str
    delimiter: str
    keys: list[str]


def possible_headers(head: str) -> Iterator[Header]:
    """Each of a file's first lines, split as if it were the header."""
    named = ""
    for line, text in enumerate(islice(io.StringIO(head, newline=None), _MOST_LINES_ABOVE), 1):
        if hint := _SEP.match(text):
            named = hint[1]
        elif text := text.strip("\n"):
            delimiter = named if named and named in text else max(_DELIMITERS, key=text.count)
            yield Header(line, text, delimiter, [key_of(cell) for cell in text.split(delimiter)])


class Table:
    """The rows below a header, with the cells of the columns that were asked for."""

    def __init__(
        self,
        path: FilePath,
        header: Header,
        columns: Collection[str],
        mend: Mend | None = None,
    ) -> None:
        """With `mend`, a table between bars is read as `sacct` prints it, which quotes nothing."""
        self.path = path
        self.header = header
        self.line = header.line  # Of the row that was read last.
        self.commented_out = 0
        self._mend = mend
        self._unquoted = mend is not None and header.delimiter == "|" and '"' not in header.text
        self._between_rows = True
        self._places: dict[str, int] = {}
        for name in columns:
            if header.keys.count(key := key_of(name)) > 1:
                raise mistake(path, header.line, f"the column {name!r} is repeated")
            if key in header.keys:
                self._places[name] = header.keys.index(key)

    def require(self, columns: Collection[str], hint: str = "") -> None:
        if missing := [name for name in columns if name not in self._places]:
            cause = f"the header {quote(self.header.text)} lacks {', '.join(missing)}{hint}"
            raise mistake(self.path, self.header.line, cause)

    def __iter__(self) -> Iterator[Row]:
        keys, places = self.header.keys, self._places.items()
        first = min(self._places.values())
        try:
            for cells in self._cells():
                self._between_rows = True
                if not "".join(cells).strip():
                    continue
                cells = cells if len(cells) == len(keys) else self._fitted(cells)
                # Exports that were joined have a header each.
                if key_of(cells[first]) != keys[first] or list(map(key_of, cells)) != keys:
                    yield {name: cells[place].strip() for name, place in places}
        except csv.Error as error:
            raise mistake(self.path, self.line, str(error)) from None

    def _cells(self) -> Iterator[list[str]]:
        if self._unquoted:
            return map(partial(str.split, sep="|"), self._lines())
        delimiter = self.header.delimiter
        return csv.reader(self._lines(), delimiter=delimiter, skipinitialspace=True, strict=True)

    def _lines(self) -> Iterator[str]:
        text = read_text(self.path)
        if max(text.count("\n"), text.count("\r")) > 2 * MAX_WORKLOAD_EXECUTORS:
            raise mistake(self.path, None, f"over the limit of {MAX_WORKLOAD_EXECUTORS:,} rows")
        header = self.header
        for number, line in islice(
            enumerate(io.StringIO(text, newline=None), 1), header.line, None
        ):
            if self._between_rows:  # Otherwise the line is part of a quoted cell.
                bare = line.strip()
                if bare.startswith("#"):
                    self.commented_out += bare.count(header.delimiter) == len(header.keys) - 1
                    continue
                if _DECORATION.fullmatch(bare):
                    continue
                self.line, self._between_rows = number, False
            # The reader refuses a space after a closing quote.
            yield line.rstrip() + "\n" if line.endswith(" \n") else line

    def _fitted(self, cells: list[str]) -> list[str]:
        keys = self.header.keys
        if len(cells) > len(keys) and self._mend:
            cells = self._mend(keys, cells)
        # Spreadsheets leave out a row's empty last cells. `sacct` does not, so its row was cut.
        cut = self._unquoted and len(cells) < max(self._places.values())
        if cut or any(map(str.strip, cells[len(keys) :])):
            cause = f"the row has {len(cells)} cells, and the header {len(keys)}"
            raise mistake(self.path, self.line, cause)
        return (cells + [""] * len(keys))[: len(keys)]
