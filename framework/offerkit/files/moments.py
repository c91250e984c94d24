"""A table's points in time: seconds, Unix times or dates."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from offerkit.files.cells import is_blank, number_in
from offerkit.model.errors import quote

_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)", re.A)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)", re.A)
_TIME = re.compile(
    r"(?:[-T, ]+(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s?([AP]M)?)? ?(Z|UTC|GMT|[-+][\d:]{2,5})?",
    re.I,
)
# A spreadsheet's date without its format: days since 1900, here from 2009 to 2064.
_DAY_NUMBER = re.compile(r"[45]\d{4}([.,]\d+)?", re.A)
_IN_WORDS = [
    "%a %b %d %H:%M:%S %Y",
    *(
        day.replace("%b", month) + time
        for day in ("%d %b %Y", "%b %d %Y", "%d-%b-%Y", "%d-%b-%y")
        for month in ("%b", "%B")
        for time in (" %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", "")
    ),
]
_MILLISECONDS_FROM = 10**11  # As seconds, that would be after the year 5000.


class Moments:
    """Reads the times of one file, which must be of one kind to be comparable."""

    def __init__(self, cells: Sequence[str], delimiter: str) -> None:
        """`cells` has them all, since one `25/03/2021` tells how to read every `03/04/2021`."""
        self._delimiter = delimiter
        self._kind: str | None = None
        self._in_words = list(_IN_WORDS)
        given = [text for text in cells if not is_blank(text)]
        self._day_numbers = all(map(_DAY_NUMBER.fullmatch, given)) and any(
            len(text) > len("44269.25") for text in given
        )
        dates = [date for date in map(_YEAR_LAST.match, cells) if date]
        self._day_first = any(int(date[1]) > 12 for date in dates)
        self._month_first = any(int(date[3]) > 12 for date in dates)

    def read(self, text: str) -> float:
        """Seconds since some moment that is the same for the whole file."""
        if self._day_numbers:
            raise ValueError(
                f"{quote(text)} is ambiguous: it looks like a spreadsheet's day number; "
                "format the column as dates, or count seconds from 0"
            )
        seconds = number_in(text, self._delimiter)
        if seconds is None:
            date = self._date(text)
            kind = f"a date {'with' if date.tzinfo else 'without'} a time zone"
            seconds = (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()
        elif seconds >= _MILLISECONDS_FROM:
            kind, seconds = "a Unix time in milliseconds", seconds / 1000
        else:
            kind = "a number of seconds"
        self._kind = self._kind or kind
        if kind != self._kind:
            raise ValueError(f"{quote(text)} is {kind}, but the first time is {self._kind}")
        return seconds

    def _date(self, text: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        if date := _YEAR_FIRST.match(text):
            iso = _iso(int(date[1]), int(date[2]), int(date[3]), text[date.end() :])
        elif date := _YEAR_LAST.match(text):
            year = int(date[4]) + 2000 * (len(date[4]) == 2)
            iso = _iso(year, *self._month_and_day(date), text[date.end() :])
        else:
            iso = self._from_words(text)
        with suppress(ValueError):
            return datetime.fromisoformat(iso)
        raise ValueError(f"{quote(text)} is not seconds, nor a date such as 2021-03-04 09:30:00")

    def _month_and_day(self, date: re.Match[str]) -> tuple[int, int]:
        first, second = int(date[1]), int(date[3])
        # Nobody who writes dates with points puts the month first.
        if date[2] != "." and self._day_first == self._month_first:
            cause = "no date in the file shows whether the day or the month comes first"
            if self._day_first:
                cause = "the file has dates with the day first, and others with the month first"
            raise ValueError(f"{quote(date.string)} is ambiguous: {cause}; write YYYY-MM-DD")
        return (second, first) if self._day_first or date[2] == "." else (first, second)

    def _from_words(self, text: str) -> str:
        for place, layout in enumerate(self._in_words):
            with suppress(ValueError):
                date = datetime.strptime(text.replace(",", ""), layout)
                # The next row will have this layout too, and each miss is slow.
                self._in_words.insert(0, self._in_words.pop(place))
                return date.isoformat()
        return ""


def _iso(year: int, month: int, day: int, rest: str) -> str:
    """A date and the time that follows it in ISO's spelling, or "" if that is no time."""
    time = _TIME.fullmatch(rest)
    if not time:
        return ""
    hours, minutes, seconds, half, zone = time.groups("")
    hour = int(hours or 0)
    if half and hour <= 12:
        hour = hour % 12 + 12 * (half.upper() == "PM")
    zone = "Z" if zone.isalpha() else zone
    return f"{year:04}-{month:02}-{day:02}T{hour:02}:{minutes or '00'}:{seconds or '00'}{zone}"
