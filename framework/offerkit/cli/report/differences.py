"""What differs between the settings, and between the clusters, of the runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from offerkit.cli.report.names import natural
from offerkit.files.settings import SettingsFile
from offerkit.model.device_use import counted_total
from offerkit.model.fields import Amounts, Duration, GpusByModel, Period, as_text
from offerkit.model.gpu_equivalents import GpuEquivalents
from offerkit.model.nodes import Node
from offerkit.model.queues import QueueSettings
from offerkit.model.resources import GPU, MILLI, add_amounts, format_amount, say_amount
from offerkit.model.settings import DEFAULT_WEIGHTS, ScoringSettings, Settings
from offerkit.simulation.start import Start

Row = tuple[str, list[str]]  # A key, and its value in each run.
Pairs = Iterator[tuple[str, str]]

_UNSET = "not set"
_NO_QUEUE = "no such queue"
_PLAIN_QUEUE = QueueSettings("plain")


def settings_rows(settings: Sequence[Settings]) -> list[Row]:
    """The keys whose values differ, as a settings file would spell both."""
    rows = _differing([dict(_section("", each)) for each in settings], _UNSET)
    sections = [field.name for field in fields(Settings)]
    rows.sort(key=lambda row: sections.index(row[0].partition(".")[0]))
    queues = [dict(_queues("", each.queues)) for each in settings]
    for path in dict.fromkeys(path for each in queues for path in each):
        rows += _queue_rows(f"queues[{path}]", [each.get(path) for each in queues])
    common = [[path for path in each if all(path in other for other in queues)] for each in queues]
    return rows + _differing([{"order of queues": _value(tuple(each))} for each in common], "")


def withheld_keys(files: Sequence[SettingsFile]) -> list[str]:
    """The keys of the server and the backends that differ. Their values may be secret."""
    sections = [{"server": file.server} | file.backends for file in files]
    return [
        f"{name}.{field.name}"
        for name, first in sections[0].items()
        for field in fields(first)
        if any(getattr(each[name], field.name) != getattr(first, field.name) for each in sections)
    ]


def cluster_rows(starts: Sequence[Start]) -> list[Row]:
    """The totals that differ."""
    kinds = zip(*map(_totals, starts), strict=True)
    return [
        row
        for columns in kinds
        for row in sorted(_differing(columns, "0"), key=lambda row: natural(row[0]))
    ]


def _differing(columns: Sequence[dict[str, str]], missing: str) -> list[Row]:
    keys = dict.fromkeys(key for column in columns for key in column)
    rows = ((key, [column.get(key, missing) for column in columns]) for key in keys)
    return [(key, values) for key, values in rows if len(set(values)) > 1]


def _queue_rows(key: str, queues: list[QueueSettings | None]) -> Iterator[Row]:
    """Where a run lacks the queue, the rows are what the others set of it."""
    if None in queues:
        yield key, ["listed" if queue else _NO_QUEUE for queue in queues]
    columns = [dict(_section(f"{key}.", queue or _PLAIN_QUEUE)) for queue in queues]
    for name, values in _differing(columns, _UNSET):
        pairs = zip(values, queues, strict=True)
        yield name, [value if queue else _NO_QUEUE for value, queue in pairs]


def _queues(prefix: str, queues: Sequence[QueueSettings]) -> Iterator[tuple[str, QueueSettings]]:
    for queue in queues:
        yield prefix + queue.name, queue
        yield from _queues(f"{prefix}{queue.name}.", queue.queues)


def _section(prefix: str, section: Any) -> Pairs:
    for field in fields(section):
        key, value = prefix + field.name, getattr(section, field.name)
        if field.name in ("name", "queues") or value is None:
            continue
        if isinstance(section, ScoringSettings) and field.name == "weights":
            value = DEFAULT_WEIGHTS | value
        if isinstance(value, GpuEquivalents):
            yield from ((f"{key}.{name}", _part(worth)) for name, worth in value.worth.items())
        elif is_dataclass(value):
            yield from _section(f"{key}.", value)
        elif isinstance(value, dict):
            yield from ((f"{key}.{k}", _entry(field.type, k, each)) for k, each in value.items())
        elif field.type is Duration or field.type is Period:
            yield key, _duration(value)
        elif value != () or field.default is None:
            yield key, _value(value)


def _entry(kind: object, name: str, value: Any) -> str:
    if kind is Amounts or kind is GpusByModel:
        return format_amount(name if kind is Amounts else GPU, value)
    return _value(value)


def _value(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_value, value))}]"
    return as_text(value).removesuffix(".0" if isinstance(value, float) else "")


def _duration(seconds: float) -> str:
    """Exact, since a rounded one could hide the difference."""
    rest, text = Decimal(repr(round(seconds, 9))), ""
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        count, rest = divmod(rest, length)
        text += f"{count}{unit}" if count else ""
    return f"{text}{rest.normalize():f}s" if rest or not text else text


def _part(worth: int) -> str:
    """A seventh of a GPU is kept as 142 thousandths."""
    simple = Fraction(worth, MILLI).limit_denominator(16)
    was_rounded = int(simple * MILLI) == worth != simple * MILLI
    return str(simple) if was_rounded else format_amount(GPU, worth)


def _totals(start: Start) -> Iterator[dict[str, str]]:
    """Those of nodes, of GPUs, and of the other resources."""
    totals: dict[str, int] = {}
    nodes, gpus = Counter(nodes=len(start.nodes)), Counter[str]()
    for node in start.nodes:
        add_amounts(totals, own := counted_total(node, start.settings.gpu_equivalents))
        size, model = own.get(GPU, 0), gpu_model(node)
        nodes[f"nodes with {say_amount(GPU, size) if size else 'no GPU'}"] += 1
        nodes["unschedulable nodes"] += not node.schedulable
        gpus[f"{GPU}, {model}" if model else GPU] += size
    gpus[GPU] = totals.pop(GPU, 0)
    yield {key: f"{count:,}" for key, count in nodes.items()}
    yield {key: format_amount(GPU, amount) for key, amount in gpus.items()}
    yield {name: format_amount(name, amount) for name, amount in totals.items()}


def gpu_model(node: Node) -> str:
    """What its GPUs are called, whether it counts or lists them."""
    listed = (device.models[0] for device in node.devices if device.gpu and device.models)
    return node.gpu_model or next(listed, "")
