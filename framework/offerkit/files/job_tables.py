"""Job tables: a row for each job, with its submission, duration and GPUs."""

import math
import re
from functools import lru_cache

from offerkit.files.cells import is_blank, number_in, read_limit, read_number, read_span, read_whole
from offerkit.files.jobs import Job, JobHistory, Part, cell, read_id
from offerkit.files.moments import Moments
from offerkit.files.tables import Row, Table
from offerkit.model.applications import MAX_EXECUTORS
from offerkit.model.errors import FieldError, quote
from offerkit.model.resources import MAX_DEVICES, MEMORY, MILLI, check_gpu_ask, parse_amount

FORMAT = "job table"
REQUIRED = ("job_id", "submission_time", "duration", "num_gpu")
OPTIONAL = ("queue", "num_nodes", "num_cpu", "memory", "time_limit", "priority")

_MOST = MAX_EXECUTORS * MAX_DEVICES  # GPUs or CPUs of one job.
_TOTALS = ("total", "totals", "sum", "grand total")
_MEMORY = re.compile(r"(.*?)\s?(?:([kmgtp])(i?)b?)?", re.I | re.S)


class JobTable:
    def __init__(self, table: Table, rows: list[Row]) -> None:
        self.history = JobHistory(FORMAT)
        self._last = rows[-1] if rows else None
        self._delimiter = table.header.delimiter
        self._moments = Moments([row["submission_time"] for row in rows], self._delimiter)

    def add(self, row: Row, line: int) -> None:
        if row is self._last and row["job_id"].lower().rstrip(":") in _TOTALS:
            raise FieldError("this looks like a row of totals, not a job; remove it", "job_id")
        job_id = cell(row, "job_id", read_id)
        submitted = cell(row, "submission_time", self._moments.read)
        if is_blank(row["duration"]):
            self.history.never_started[job_id] += 1
            return
        given = {column: text for column, text in row.items() if not is_blank(text)}
        job = Job(job_id, line, submitted, (self._part(row, given),), row.get("queue", ""))
        if "priority" in given:
            job.priority = cell(row, "priority", read_whole, self._delimiter, 2**31 - 1, -(2**31))
        self.history.add(job)

    def _part(self, row: Row, given: Row) -> Part:
        delimiter = self._delimiter
        gpu = cpu = memory = nodes = 0
        if "num_cpu" in given:
            cpu = cell(row, "num_cpu", _thousandths, delimiter)
        if "num_gpu" in given or not cpu:
            gpu = cell(row, "num_gpu", _gpus, delimiter)
        if "memory" in given:
            memory = cell(row, "memory", _memory, delimiter)
        if "num_nodes" in given:
            nodes = cell(row, "num_nodes", read_whole, delimiter, MAX_EXECUTORS)
        if nodes > 1 and gpu % MILLI:
            raise FieldError(f"a share of one GPU cannot span {nodes:,} nodes", "num_gpu")
        duration = cell(row, "duration", read_span, delimiter)
        limit = cell(row, "time_limit", read_limit, delimiter)
        return Part(gpu, cpu, memory, nodes or None, duration, limit)

    def finish(self) -> JobHistory:
        return self.history


@lru_cache(1024)
def _thousandths(text: str, delimiter: str) -> int:
    return math.ceil(round(read_number(text, delimiter, _MOST) * MILLI, 6))


def _gpus(text: str, delimiter: str) -> int:
    check_gpu_ask(amount := _thousandths(text, delimiter))
    return amount


@lru_cache(1024)
def _memory(text: str, delimiter: str) -> int:
    """A Kubernetes quantity, which may also be spelt `16 GB` or `16GiB`."""
    match = _MEMORY.fullmatch(text)
    assert match is not None
    digits, unit, binary = match.groups("")
    if (number := number_in(digits, delimiter)) is None:
        raise ValueError(f"{quote(text)} is not an amount such as 512Mi or 16Gi")
    if not unit and 0 < number < 2**22:
        raise ValueError(f"{quote(text)} is ambiguous; add a unit, as in {digits}Mi or {digits}Gi")
    suffix = f"{unit.upper()}i" if binary else unit.upper().replace("K", "k")
    return parse_amount(MEMORY, f"{number:f}".rstrip("0").rstrip(".") + suffix)
