"""Job histories: knowing one by its header, and reading it."""

import re

from offerkit.files import job_tables, sacct
from offerkit.files.jobs import JobHistory
from offerkit.files.limits import MAX_WORKLOAD_EXECUTORS
from offerkit.files.source import Kept, mistake
from offerkit.files.tables import Header, Table, key_of, possible_headers
from offerkit.model.durations import MAX_DURATION
from offerkit.model.errors import FieldError
from offerkit.model.explanations import counted

_HEAD = 1 << 17  # The bytes in which the header must lie.
# A workload file may quote a header, in a comment or a command.
_DOCUMENT = re.compile(r"""(?m)(?:^[- ]*|[{,]\s*)["']?(?:executors|apiVersion)["']?\s*:""")
_TABLE_KEYS = frozenset(map(key_of, job_tables.REQUIRED))
_SACCT_KEYS = frozenset(map(key_of, sacct.REQUIRED))
# Those of an export without `--format` too, which then hears what it lacks.
_SIGNS_OF_SACCT = _SACCT_KEYS | {"jobidraw", "jobname", "alloccpus", "exitcode"}


def find_history(file: Kept) -> Header | None:
    """The header, if the file is a history or is meant as one."""
    head = file.content[:_HEAD].decode("utf-8-sig", "replace")
    if _DOCUMENT.search(head):
        return None
    best, best_rank = None, (0, False)
    for header in possible_headers(head):
        if "cpumilli" in header.keys:  # A trace of pods.
            return None
        if "sacct " in header.text:  # The command, as a title.
            continue
        if header.delimiter not in header.text:
            header = header._replace(delimiter=" ", keys=list(map(key_of, header.text.split())))
            if header.keys[:1] != ["jobid"]:
                continue
        keys = set(header.keys)
        if len(keys & _TABLE_KEYS) > 1 or len(keys & _SIGNS_OF_SACCT) > 1:
            # A title may name columns too. The header lacks fewest, and is seldom a comment.
            lacking = min(len(_TABLE_KEYS - keys), len(_SACCT_KEYS - keys))
            rank = (len(_SACCT_KEYS) + 1 - lacking, not header.text.lstrip().startswith("#"))
            if rank > best_rank:
                best, best_rank = header, rank
    return best


def read_history(file: Kept, header: Header) -> JobHistory:
    """Its jobs in the order of their submission, which counts from the first."""
    table, slurm = _table(file, header)
    lines, rows = [], []
    for row in table:
        if not (slurm and sacct.is_step(row)):
            lines.append(table.line)
            rows.append(row)
            if len(rows) > MAX_WORKLOAD_EXECUTORS:
                raise mistake(file, table.line, f"over the limit of {len(rows) - 1:,} jobs")
    reader = (sacct.Accounting if slurm else job_tables.JobTable)(table, rows)
    line = None
    try:
        for line, row in zip(lines, rows, strict=True):
            reader.add(row, line)
        line = None
        history = reader.finish()
    except FieldError as error:
        raise mistake(file, line, str(error), str(error.location[0])) from None
    except ValueError as error:
        raise mistake(file, line, str(error)) from None
    if table.commented_out:
        history.notes.append(f"Skipped as comments: {counted(table.commented_out, 'row')}.")
    _count_from_the_first(file, history)
    return history


def _table(file: Kept, header: Header) -> tuple[Table, bool]:
    """The table, and whether it is Slurm's."""
    keys = set(header.keys)
    slurm = not keys >= _TABLE_KEYS and len(keys & _SIGNS_OF_SACCT) > len(keys & _TABLE_KEYS)
    if not slurm:
        table = Table(file, header, job_tables.REQUIRED + job_tables.OPTIONAL)
        table.require(job_tables.REQUIRED)
        return table, False
    hint = f"; export with: {sacct.COMMAND}"
    if header.delimiter == " ":
        raise mistake(file, header.line, f"without -P, sacct cuts long values short{hint}")
    if "jobid" not in keys:
        header = header._replace(keys=["jobid" if k == "jobidraw" else k for k in header.keys])
    table = Table(file, header, sacct.REQUIRED + sacct.OPTIONAL, sacct.mend)
    table.require(sacct.REQUIRED, hint)
    return table, True


def _count_from_the_first(file: Kept, history: JobHistory) -> None:
    jobs = history.jobs
    if not jobs:
        cause = "none of its jobs ever started" if history.never_started else "it holds no job"
        raise mistake(file, None, ". ".join([cause, *history.notes]))
    jobs.sort(key=lambda job: job.submitted)
    first = jobs[0].submitted
    if jobs[-1].submitted - first > MAX_DURATION:
        cause = f"the job is submitted over 100 years after the one on line {jobs[0].line}"
        raise mistake(file, jobs[-1].line, cause)
    for job in jobs:
        job.submitted = round(job.submitted - first, 6)
