"""The list of queues, and the page of one."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal

from offerkit.core.scheduler import LineView, QueueView
from offerkit.model.phrases import gpus_first, say_amounts, say_use, show_hours, show_share
from offerkit.model.queues import is_within
from offerkit.model.resources import CPU, GPU, MEMORY, show_amount
from offerkit.model.usage import hours
from offerkit.service.dashboard.paging import Window
from offerkit.service.dashboard.runs import Finder
from offerkit.service.database import Database
from offerkit.service.usage import DAY, HOUR, read_gpu_series

Data = dict[str, Any]
Since = Literal["1h", "1d", "7d", "30d"]

# The bars of a chart: how many, and the seconds of each.
_BARS: dict[Since, tuple[int, int]] = {
    "1h": (30, 120),
    "1d": (24, HOUR),
    "7d": (28, 6 * HOUR),
    "30d": (30, DAY),
}


def queue_row(queue: QueueView, line: LineView) -> Data:
    full = [name for name, most in queue.settings.max.items() if queue.used.get(name, 0) >= most]
    remarks = [
        "" if queue.known else "not in the settings, so nothing more starts in it",
        f"at its max of {' and '.join(full)}" if full else "",
        f"{say_use(queue.kept)} of this kept for work that has yet to start" if queue.kept else "",
    ]
    return {
        "name": queue.path,
        "bar": (queue.share, queue.fair_share),
        "share": show_share(queue.share),
        "recent_share": show_share(queue.recent_share),
        "fair_share": show_share(queue.fair_share),
        "used": say_use(queue.used),
        "remark": "; ".join(filter(None, remarks)),
        "guaranteed": say_amounts(queue.settings.guaranteed),
        "max": say_amounts(queue.settings.max),
        "admitted": queue.running_applications,
        "waiting": queue.pending_executors,
        "held_back": sum(n for path, n in line.held_back.items() if is_within(path, queue.path)),
    }


def queue_page(queue: QueueView, queues: list[QueueView], finder: Finder, page: int) -> Data:
    """Its line is that of each queue in it, one after another."""
    in_line = finder.line.runs
    waiting = [run for run, each in in_line.items() if is_within(each.queue, queue.path)]
    window = Window.at(page, len(waiting))
    above = [each for each in queues if each is not queue and is_within(queue.path, each.path)]
    return queue_row(queue, finder.line) | {
        "weight": queue.settings.weight,
        "order": queue.settings.order or "fifo",
        "amounts": list(_amounts(queue)),
        "above": [
            {"name": each.path, "amounts": [row for row in _amounts(each) if row["max"]]}
            for each in above
        ],
        "inner": [
            queue_row(each, finder.line)
            for each in queues
            if each is not queue and is_within(each.path, queue.path)
        ],
        "line": [
            row | {"place": at.place, "executors": at.executors, "gpus": show_amount(GPU, at.gpu)}
            for run, row in finder.rows(waiting[window.rows]).items()
            for at in [in_line[run]]
        ],
        "paging": window.document(),
    }


def _amounts(queue: QueueView) -> Iterator[Data]:
    """What it uses of each resource, and of all else that it has a limit on."""
    settings = queue.settings
    used = {name for name, n in queue.used.items() if n or name in (GPU, CPU, MEMORY)}
    for name in sorted(used | {*settings.guaranteed, *settings.max}, key=gpus_first):
        bounds = (settings.guaranteed.get(name), settings.max.get(name))
        yield _amount(name, name, queue.used.get(name, 0), *bounds, queue.kept.get(name, 0))
    for model, most in settings.max_per_gpu_model.items():
        yield _amount(f"gpu of {model}", GPU, queue.gpus_by_model[model], None, most)
    if settings.max_applications:
        running = queue.running_applications
        yield _amount("admitted applications", "", running, None, settings.max_applications)


def _amount(
    label: str, resource: str, used: int, guaranteed: int | None, most: int | None, kept: int = 0
) -> Data:
    def show(amount: int | None) -> str | None:
        return None if amount is None else show_amount(resource, amount)

    remarks = []
    if guaranteed is not None and used > guaranteed:
        remarks.append(f"borrows {show(used - guaranteed)}")
    elif guaranteed is not None and used < guaranteed:
        remarks.append(f"{show(guaranteed - used)} left of its guarantee")
    if most is not None and used >= most:
        remarks.append("at its max" if used == most else f"{show(used - most)} over its max")
    elif most is not None:
        remarks.append(f"{show(most - used)} left under its max")
    scale = max(used, guaranteed or 0, most or 0)
    return {
        "name": label,
        "used": show(used),
        "kept": show(kept or None),
        "guaranteed": show(guaranteed),
        "max": show(most),
        "bar": (used / scale, (guaranteed or 0) / scale) if scale and remarks else None,
        "remark": "; ".join(remarks),
    }


def gpu_hours(database: Database, queue: str, since: Since, now: float) -> Data:
    """The last bar ends now, so the bars add up to what `offerkit usage --since` says."""
    count, width = _BARS[since]
    edges = [now - (count - place) * width for place in range(count)]
    series = read_gpu_series(database, queue, edges, now)
    after = [hours(each[place] for each in series.values()) for place in range(count)]
    bars = [max(earlier - later, 0) for earlier, later in pairwise([*after, 0])]
    owners = sorted(series, key=lambda owner: (-series[owner][0], owner))
    return {
        "bars": [
            {"start": start, "end": start + width, "height": each, "hours": show_hours(each)}
            for start, each in zip(edges, bars, strict=True)
        ],
        "total": show_hours(after[0]),
        "owners": [{"name": each, "hours": show_hours(hours(series[each][:1]))} for each in owners],
    }
