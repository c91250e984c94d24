"""The tables of a state, as both kinds of database have them at their latest schema."""

from collections.abc import Mapping
from typing import NamedTuple


class Table(NamedTuple):
    name: str
    columns: Mapping[str, type]
    key: tuple[str, ...]
    summed: bool = False  # A row is added to the one that has its key, and does not replace it.
    numbered: bool = False  # A row whose key is None gets the next number.

    def on_conflict(self) -> str:
        """What a row does to the one that has its key, in SQL."""
        return "DO UPDATE SET " + ", ".join(
            f"{column} = {f'{self.name}.{column} + ' * self.summed}excluded.{column}"
            for column in self.columns
            if column not in self.key
        )


RUNS = Table(
    "runs",
    {"sequence": int, "id": str, "name": str, "state": str, "ended": float, "record": str},
    ("id",),
)
EXECUTORS = Table(
    "executors",
    {"run": str, "grp": str, "idx": int, "state": str, "record": str, "ended": float},
    ("run", "grp", "idx"),
)
ENTRIES = Table("entries", {"kind": str, "key": str, "record": str}, ("kind", "key"))
USAGE = Table(
    "usage",
    {"period": int, "started": float, "ended": float}
    | dict.fromkeys(("queue", "owner", "application", "model"), str)
    | {"gpu_seconds": float, "cpu_seconds": float},
    ("period", "ended", "started", "queue", "owner", "application", "model"),
    summed=True,
)
EVENTS = Table(
    "events",
    {"sequence": int, "time": float}
    | dict.fromkeys(("application", "run", "preemptor", "preemptor_run", "nodes", "record"), str),
    ("sequence",),
    numbered=True,
)
TABLES = (RUNS, EXECUTORS, ENTRIES, USAGE, EVENTS)
