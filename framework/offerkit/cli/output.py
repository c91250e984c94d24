"""Results on standard output, as aligned tables or JSON, and notes on standard error."""

import json
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from offerkit.model import errors
from offerkit.model.durations import time_since

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]


def print_json(data: Any) -> None:
    print(json.dumps(data), flush=True)


def note(text: object) -> None:
    """One line on standard error, whose terminal may be gone."""
    with suppress(OSError):
        sys.stderr.write(f"offerkit: {printable(text)}\n")


def warn(warning: str) -> None:
    note(f"warning: {warning}")


def write_file(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise errors.OperationError(f"cannot write {path}: {error.strerror}") from None


def printable(value: object) -> str:
    """Names and reasons come from other users, and must not steer a terminal."""
    return errors.printable("-" if value is None or value == "" else str(value))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], upper: bool = True) -> str:
    """Never wrapped or cut, so that it can be piped to grep."""
    lines = [
        [name.upper() if upper else printable(name) for name in header],
        *([printable(cell) for cell in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def devices_header(placed: Iterable[Mapping[str, Any]]) -> str:
    return "devices" if any(each.get("devices") for each in placed) else "gpus"


def ports(by_name: dict[str, int]) -> str:
    return ",".join(f"{name}={port}" for name, port in by_name.items())


def ago(moment: float | None) -> str | None:
    return None if moment is None else time_since(moment, time.time())
