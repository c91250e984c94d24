"""Mesos resources as amounts, and amounts as pieces of the entries that were offered."""

from collections.abc import Iterable

from msgspec import Struct

from offerkit.model.ports import MAX_PORT, Ranges, has_port, merge_ranges
from offerkit.model.resources import (
    CPU,
    GPU,
    MAX_AMOUNT,
    MAX_DEVICES,
    MEMORY,
    MILLI,
    Amounts,
    can_be_asked_for,
)
from offerkit_mesos.masters import Raw

MEBIBYTE = 1 << 20
PORTS = "ports"

_NAMES = {"cpus": CPU, "mem": MEMORY, "gpus": GPU}
# What one of Mesos's units is in ours. Except for CPUs, only whole units are counted.
_UNITS = {CPU: MILLI, GPU: MILLI, MEMORY: MEBIBYTE, "disk": MEBIBYTE}
# These could be taken away again, or are somebody's volume.
_UNUSABLE = ("revocable", "disk", "shared")


class Entry(Struct):
    """One resource of one reservation. `raw` says whose it is, and goes back with each piece."""

    name: str
    raw: Raw
    amount: int = 0
    ports: Ranges = ()

    @property
    def role(self) -> str:
        refined = self.raw.get("reservations")
        return str(refined[-1]["role"] if refined else self.raw.get("role", "*"))


def round_up(name: str, amount: int) -> int:
    unit = 1 if name == CPU else _UNITS.get(name, 1)
    return -(-amount // unit) * unit


def _can_be_asked_for(name: str) -> bool:
    """An agent may name a resource anyhow. In a file, `vendor/gpu` means its `gpus`."""
    return can_be_asked_for(name) and not name.endswith("/gpu")


def read_entries(resources: Iterable[Raw]) -> list[Entry]:
    entries = []
    for raw in resources:
        name: str = _NAMES.get(raw["name"]) or raw["name"]
        if any(key in raw for key in _UNUSABLE) or not _can_be_asked_for(name):
            continue
        if raw["type"] == "SCALAR":
            value = min(max(raw["scalar"]["value"], 0), MAX_AMOUNT)
            thousandths = round(value * MILLI)  # Mesos keeps three decimals.
            amount = thousandths if name == CPU else thousandths // MILLI * _UNITS.get(name, 1)
            entries.append(Entry(name, raw, amount))
        elif name == PORTS:
            ranges = (
                (max(int(span["begin"]), 1), min(int(span["end"]), MAX_PORT))
                for span in raw["ranges"].get("range", ())
            )
            ports = merge_ranges((low, high) for low, high in ranges if low <= high)
            entries.append(Entry(name, raw, ports=ports))
    return entries


def total(entries: list[Entry]) -> tuple[dict[str, int], Ranges]:
    amounts: dict[str, int] = {}
    for entry in entries:
        if entry.amount:
            most = MAX_DEVICES * MILLI if entry.name == GPU else MAX_AMOUNT
            amounts[entry.name] = min(amounts.get(entry.name, 0) + entry.amount, most)
    return amounts, merge_ranges(span for entry in entries for span in entry.ports)


def take(entries: list[Entry], amounts: Amounts, ports: Iterable[int]) -> list[Raw]:
    """Spends first what the fewest roles can use. `entries` keeps the rest."""
    pieces, in_order = [], sorted(entries, key=lambda e: (e.role == "*", -e.role.count("/")))
    for name, wanted in amounts.items():
        for entry in (e for e in in_order if e.name == name):
            if part := min(wanted, entry.amount):
                entry.amount, wanted = entry.amount - part, wanted - part
                pieces.append(entry.raw | {"scalar": {"value": part / _UNITS.get(name, 1)}})
        if wanted:
            raise ValueError(f"the offers lack {name}")
    for port in ports:
        holder = next((entry for entry in entries if has_port(entry.ports, port)), None)
        if holder is None:
            raise ValueError(f"the offers lack port {port}")
        pieces.append(holder.raw | {"ranges": {"range": [{"begin": port, "end": port}]}})
    return pieces
