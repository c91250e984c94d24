"""Getting a file's bytes, and saying where in it a mistake is."""

import sys
from contextlib import AbstractContextManager, nullcontext
from os import PathLike, fspath
from pathlib import Path
from typing import IO

from offerkit.files.limits import MAX_FILE_BYTES
from offerkit.model.errors import InputError

FilePath = str | PathLike[str]


def mistake(path: FilePath, line: int | None, cause: str, field: str | None = None) -> InputError:
    place = fspath(path) if line is None else f"{fspath(path)}:{line}"
    return InputError(": ".join(filter(None, [place, field, cause])), field)


class Kept(PathLike[str]):
    """A file that is read once, however many readers look at it. A pipe cannot be read again."""

    def __init__(self, path: FilePath, most: int = MAX_FILE_BYTES) -> None:
        self._path = fspath(path)
        self.content = read_bytes(path, most)

    def __fspath__(self) -> str:
        return self._path


class StandardInput(PathLike[str]):
    def __fspath__(self) -> str:
        return "<stdin>"


def _open(path: FilePath) -> AbstractContextManager[IO[bytes]]:
    if not isinstance(path, StandardInput):
        return Path(path).open("rb")
    if sys.stdin is None:
        raise mistake(path, None, "standard input is closed")
    return nullcontext(sys.stdin.buffer)


def read_bytes(path: FilePath, most: int = MAX_FILE_BYTES) -> bytes:
    if isinstance(path, Kept):
        return path.content
    try:
        with _open(path) as file:
            # Not by its size on disk: a pipe has none.
            content = file.read(most + 1)
    except OSError as error:
        raise mistake(path, None, (error.strerror or "cannot be read").lower()) from None
    if len(content) > most:
        raise mistake(path, None, f"the file is over the limit of {most >> 20} MiB")
    return content


def read_text(path: FilePath) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise mistake(path, line, "the file is not UTF-8 text; save it as UTF-8") from None


def has_suffix(path: FilePath, suffix: str) -> bool:
    return Path(path).suffix.lower() == suffix
