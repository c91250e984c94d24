"""Slurm's accounting records, as `sacct -P` prints them."""

import math
import re
from functools import lru_cache

from msgspec.structs import replace

from offerkit.files.cells import is_blank, read_limit
from offerkit.files.jobs import Job, JobHistory, Part, cell, read_id
from offerkit.files.limits import MAX_GROUPS
from offerkit.files.moments import Moments
from offerkit.files.tables import Row, Table
from offerkit.model.applications import MAX_EXECUTORS
from offerkit.model.durations import MAX_DURATION
from offerkit.model.errors import FieldError, quote
from offerkit.model.explanations import counted
from offerkit.model.resources import MAX_AMOUNT, MILLI

FORMAT = "sacct"
REQUIRED = ("JobID", "Submit", "Start", "End", "AllocTRES")
OPTIONAL = ("Account", "Timelimit")
COMMAND = f"sacct -P -a -X -S START -o {','.join(REQUIRED + OPTIONAL)}"

# The columns whose text may hold the delimiter, likeliest first.
_FREE_TEXT = (
    *("jobname", "constraints", "comment", "submitline", "workdir"),
    *("admincomment", "systemcomment", "extra", "alloctres"),
)
_STEP = re.compile(r"\d+(?:[_+]\d+)?\.(?:\d+(?:\+\d+)?|[A-Za-z]+)", re.A)
_COMPONENT = re.compile(r"(\d+)\+\d+", re.A)
_TASKS = re.compile(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?", re.A)
_AMOUNT = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)([KMGTP]?)", re.A | re.I)
_TIME = re.compile(r"\s*(?:\d{4}-\d\d-\d\d.*|\d{9,10}|Unknown|None)\s*")
_TRES = re.compile(r"\s*(?:[\w/:.-]+=[\w.]+(?:,[\w/:.-]+=[\w.]+)*)?\s*")
_LOOKS = {"jobid": re.compile(r"\s*\d.*\s*"), "alloctres": _TRES}
_LOOKS |= dict.fromkeys(("submit", "start", "end"), _TIME)


def mend(keys: list[str], cells: list[str]) -> list[str]:
    """Gives a row's surplus cells back to the column that they came from, such as `JobName`."""
    surplus = len(cells) - len(keys)
    for place in (keys.index(key) for key in _FREE_TEXT if key in keys):
        after = place + surplus + 1
        mended = [*cells[:place], ",".join(cells[place:after]), *cells[after:]]
        pairs = zip(keys, mended, strict=True)
        if all(_LOOKS[key].fullmatch(text) for key, text in pairs if key in _LOOKS):
            return mended
    return cells


def is_step(row: Row) -> bool:
    return _STEP.fullmatch(row["JobID"]) is not None


class Accounting:
    def __init__(self, table: Table, rows: list[Row]) -> None:
        self.history = JobHistory(FORMAT)
        self._delimiter = table.header.delimiter
        times = [row[column] for row in rows for column in ("Submit", "Start", "End")]
        self._moments = Moments(times, self._delimiter)
        self._latest = -math.inf
        self._repeated = 0
        # By id, submission and start, so that each run of a requeued job counts as a job.
        self._started: dict[tuple[str, float, float], tuple[Job, float | None]] = {}
        self._waiting: dict[tuple[str, float], int] = {}

    def add(self, row: Row, line: int) -> None:
        job_id = cell(row, "JobID", read_id)
        submitted = cell(row, "Submit", self._moments.read)
        start, end = (
            None if is_blank(row[column]) else cell(row, column, self._moments.read)
            for column in ("Start", "End")
        )
        self._latest = max(self._latest, submitted)
        # A job that was cancelled as it waited may have a Start, but was allocated nothing.
        if start is None or (is_blank(row["AllocTRES"]) and end in (None, start)):
            self._waiting[job_id, submitted] = _tasks(job_id)
            return
        self._latest = max(self._latest, start, start if end is None else end)
        duration = 0.0 if end is None else _duration(start, end)
        limit = cell(row, "Timelimit", read_limit, self._delimiter)
        part = Part(*cell(row, "AllocTRES", _resources), duration, limit)
        job = Job(job_id, line, submitted, (part,), row.get("Account", ""))
        earlier = self._started.get((job_id, submitted, start))
        if earlier:  # Exports that overlap both have it, and the later one may know its end.
            self._repeated += 1
        else:
            self.history.count(part)
        if not earlier or earlier[1] is None:
            self._started[job_id, submitted, start] = (job, end)

    def finish(self) -> JobHistory:
        history, running = self.history, 0
        leaders: dict[tuple[str, float], Job] = {}
        for (_, _, start), (job, end) in self._started.items():
            if end is None:
                running += 1
                job.parts = (replace(job.parts[0], duration=self._latest - start),)
            if component := _COMPONENT.fullmatch(job.id):
                job.id = component[1]
                leader = leaders.setdefault((job.id, job.submitted), job)
                if leader is not job:
                    leader.parts += job.parts
                    if len(leader.parts) > MAX_GROUPS:
                        raise ValueError(f"a job has at most {MAX_GROUPS:,} components")
                    continue
            history.jobs.append(job)
        started = {key[:2] for key in self._started}
        for (job_id, submitted), tasks in self._waiting.items():
            leader_id, _, offset = job_id.partition("+")
            if (job_id, submitted) not in started and offset in ("", "0"):
                history.never_started[leader_id] += tasks
        if running:
            history.notes.append(
                f"Still running at the export, so cut at the file's last time: "
                f"{counted(running, 'job')}."
            )
        if self._repeated:
            history.notes.append(f"Skipped {counted(self._repeated, 'row')} that repeat another.")
        return history


def _duration(start: float, end: float) -> float:
    # The times are local, so an end can precede its start in the night when clocks go back.
    if -3600 < end - start < 0 and end % 86400 < 4 * 3600:
        return end - start + 3600
    if end < start:
        raise FieldError("the job ends before it starts", "End")
    if end - start > MAX_DURATION:
        raise FieldError("the job runs for over 100 years", "End")
    return end - start


def _tasks(job_id: str) -> int:
    """How many jobs an id stands for: `12_[1-5,9%2]` for six."""
    listed = job_id.partition("_[")[2].partition("%")[0]
    spans = _TASKS.findall(listed)
    return sum(len(range(int(a), int(b or a) + 1, int(step or 1))) for a, b, step in spans) or 1


@lru_cache(4096)
def _resources(text: str) -> tuple[int, int, int, int | None]:
    """GPUs, CPUs, memory and nodes."""
    items = [item.strip().partition("=") for item in text.split(",")]
    if not all(equals for _, equals, _ in items):
        raise ValueError(f"{quote(text)} is not a list such as cpu=8,gres/gpu=1,mem=64G,node=1")
    tres = {name.lower(): amount for name, _, amount in items}
    # `gres/gpu` is the sum of those with a type, but a site may account for either alone.
    typed = [name for name in tres if name.startswith("gres/gpu:")]
    gpus = sum(_amount(tres, name) for name in (["gres/gpu"] if "gres/gpu" in tres else typed))
    nodes = _amount(tres, "node")
    if nodes > MAX_EXECUTORS:
        raise ValueError(f"a job has at most {MAX_EXECUTORS:,} nodes")
    return gpus * MILLI, _amount(tres, "cpu") * MILLI, _amount(tres, "mem", "M"), nodes or None


def _amount(tres: dict[str, str], name: str, unit: str = "") -> int:
    """Slurm's units are powers of 1,024, for counts too."""
    match = _AMOUNT.fullmatch(tres.get(name, "0"))
    if not match:
        raise ValueError(f"{quote(f'{name}={tres[name]}')} is not an amount")
    amount: int = round(float(match[1]) * 1024 ** " KMGTP".index(match[2].upper() or unit or " "))
    if amount > (MAX_AMOUNT if unit else MAX_AMOUNT // MILLI):
        raise ValueError(f"{quote(f'{name}={tres[name]}')} is too large")
    return amount
