import pytest

from offerkit import InputError
from offerkit.files.histories import find_history, read_history
from offerkit.files.jobs import Part
from offerkit.files.source import Kept
from offerkit.files.workloads import read_workload

HEADER = "job_id,submission_time,duration,num_gpu"
TABLE = f"{HEADER}\nb,1090,5400,8\nmy job,1000,60,1\n"
SLURM = "JobID|Submit|Start|End|AllocTRES|Account|Timelimit\n"
TIMES = "2024-03-01T10:00:00|2024-03-01T10:30:00|2024-03-01T12:30:00"
ONE_GPU = "cpu=4,gres/gpu=1,mem=2G,node=1"
SACCT = f"{SLURM}7|{TIMES}|{ONE_GPU}|lab|1-00:00:00\n"
GI = 2**30


@pytest.fixture
def read(save):
    def history(content, name="jobs"):
        file = Kept(save(content, name))
        return read_history(file, find_history(file))

    return history


def brief(history):
    return [(j.id, j.submitted, j.parts[0].duration, j.parts[0].gpu) for j in history.jobs]


def dated(first, second):
    return TABLE.replace("1000", first).replace("1090", second)


SAME = {
    "clean": TABLE,
    "bom and crlf": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "old mac line ends": TABLE.replace("\n", "\r"),
    "sep": "sep=;\n" + TABLE.replace(",", ";"),
    "another sep": "sep=~\n" + TABLE.replace(",", "~"),
    "tabs": TABLE.replace(",", "\t"),
    "titles": 'Jobs, "March\n\nExported: today,,,\n# job_id,duration,num_gpu\n' + TABLE,
    "comments": TABLE.replace("my job", '# a "remark\nmy job'),
    "a header as a comment": "# " + TABLE,
    "names with spaces": TABLE.replace(HEADER, "Job ID, Submission Time, Duration, Num GPU"),
    "joined exports": TABLE.replace("my job", f"{HEADER}\nmy job"),
    "a database shell": TABLE.replace(",", " | ").replace("gpu\n", "gpu\n--+--\n") + "(2 rows)\n",
    "other columns": f'{HEADER},note\nb,1090,5400,8,"two\n# lines"\nmy job,1000,60,1\n',
    "thousands": TABLE.replace("5400", '"5,400"').replace("1090", "1 090"),
    "decimal commas": TABLE.replace(",", ";").replace("5400", "5400,0"),
    "clock durations": TABLE.replace("5400", "1:30:00").replace(",60,", ",01:00,"),
    "durations in words": TABLE.replace("5400", "1h30m").replace(",60,", ",0 days 00:01:00,"),
    "unix times": dated("1614850200", "1614850290"),
    "milliseconds": dated("1614850200000", "1614850290000"),
    "iso": dated("2021-03-04 09:30:00", "2021-03-04T09:31:30"),
    "zones": dated("2021-03-04 09:30:00 UTC", "2021-03-04T11:31:30+02:00"),
    "day first": dated("12/03/2021 23:59", "13/03/2021 00:00:30"),
    "month first": dated("3/12/21 11:59 PM", "3/13/21 12:00:30 AM"),
    "points": dated("31.03.2021 23:59", "01.04.2021 00:00:30"),
    "months in words": dated("4 Mar 2021 09:30", '"March 4, 2021 09:31:30"'),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_table_as_people_export_it(read, content):
    assert brief(read(content)) == [("my job", 0, 60, 1000), ("b", 90, 5400, 8000)]


def test_a_tables_optional_columns(read):
    header = f"{HEADER},queue,num_nodes,num_cpu,memory,time_limit,priority"
    a, b = read(f"{header}\na,0,5,4,lab,2,2.5,16 GiB,2-01:00:00,-3\nb,0,5,,,,1,2GB,UNLIMITED").jobs
    assert (a.queue, a.priority) == ("lab", -3)
    assert a.parts == (Part(4000, 2500, 16 * GI, 2, 5, 49 * 3600),)
    assert b.parts == (Part(0, 1000, 2 * 10**9, None, 5, None),)


def test_rows_that_are_left_out_are_counted(read):
    history = read(TABLE + "c,5,,1\n#d,5,5,1\n")
    assert history.never_started == {"c": 1}
    assert history.notes == ["Skipped as comments: 1 row."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (dated("03/04/2021", "04/04/2021"), ":2: submission_time: .*the day or the month"),
        (dated("13/04/2021", "04/14/2021"), "the day first, and others with the month first"),
        (dated("44269.375", "44269.5"), "a spreadsheet's day number"),
        (dated("2021-03-04", "5"), ":3: .* is a date without a time zone, but the first"),
        (dated("2021-02-30", "2021-03-01"), ":3: submission_time: '2021-02-30' is not"),
        (dated("0", "9999999999"), ":2: .* over 100 years after the one on line 3"),
        (TABLE.replace(",", ";").replace("5400", "5.400"), ":2: duration: '5.400' is ambiguous"),
        ("title\n" + TABLE + "c,0,-1,1", ":5: duration: '-1' is negative"),
        (TABLE + "c,0,1,1.5", ":4: num_gpu: 1.5 GPUs is neither"),
        (TABLE + "c,0,1,", ":4: num_gpu: '' is not a number"),
        (TABLE + "c,0,1,1,1", ":4: the row has 5 cells"),
        (TABLE + ",0,1,1", ":4: job_id: the job has no id"),
        (TABLE + "Total,0,1,1", "a row of totals"),
        (TABLE + '"c,0', ":4: unexpected end of data"),
        (TABLE + "c" * 1001 + ",0,1,1", "over the limit of 1,000 characters"),
        (f"{HEADER},memory\na,0,1,1,64", ":2: memory: '64' is ambiguous; add a unit"),
        (f"{HEADER},num_nodes\n" + "a,0,1,0,100000\n" * 11, ":12: over the limit of 1,000,000"),
        (TABLE + "\n" * 2_000_001, "over the limit of 1,000,000 rows"),
        (TABLE.replace("duration", "length"), ":1: the header .* lacks duration"),
        (f"{HEADER},Job ID\n", "'job_id' is repeated"),
        (HEADER, "it holds no job"),
        (TABLE.encode("utf-16"), "save it as UTF-8"),
        (SACCT.replace("|AllocTRES", "|State"), "lacks AllocTRES; export with: sacct -P"),
        ("JobID   JobName  Partition\n------ ------ ------\n", ":1: without -P"),
        (SACCT.replace("T12:30", "T10:20"), ":2: End: the job ends before it starts"),
        (SACCT.replace("mem=2G", "mem=lots"), ":2: AllocTRES: 'mem=lots' is not an amount"),
        (SACCT.replace("1-00:00:00", "soon"), ":2: Timelimit: 'soon' is not a duration"),
        (SACCT + "8|2024-03-01T10:00:00|2024-03-01T10:00:00", ":3: the row has 3 cells"),
        (f"{SLURM}7|2024-03-01T10:00:00|None|None|||", "none of its jobs ever started"),
    ],
    ids=range(29),
)
def test_a_mistake_gets_its_line_and_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def named(name):
    return SACCT.replace("JobID|", "JobID|JobName|").replace("7|", f"7|{name}|")


SAME_SACCT = {
    "clean": SACCT,
    "trailing bars": SACCT.replace("\n", "|\n"),
    "the command above": "$ sacct -P -o Account,JobID,Submit,Start,End,AllocTRES\n" + SACCT,
    "steps": SACCT + "".join(f"7.{s}|{TIMES}|cpu=4||\n" for s in ("batch", "extern", "0")),
    "bars in a name": named("a|b||c"),
    "a quote in a name": named('"unclosed'),
    "commas for bars": SACCT.replace("|", ","),
    "through a spreadsheet": SACCT.replace(ONE_GPU, f'"{ONE_GPU}"').replace("|", ","),
    "unix times": SACCT.replace(TIMES, "1709287200|1709289000|1709296200"),
    "raw ids": SACCT.replace("JobID", "JobIDRaw"),
    "typed GPUs too": SACCT.replace("gres/gpu=1", "billing=9,gres/gpu:a100=1,gres/gpu=1"),
    "typed GPUs alone": SACCT.replace("gres/gpu=1", "gres/gpu:a100=1,gres/gpumem=80G"),
    "megabytes": SACCT.replace("2G", "2048M"),
    "overlapping exports": SACCT.replace("2024-03-01T12:30:00", "Unknown") + SACCT,
    "pending in an earlier export": f"{SLURM}7|{TIMES[:19]}|Unknown|Unknown|||\n" + SACCT,
}


@pytest.mark.parametrize("content", SAME_SACCT.values(), ids=SAME_SACCT)
def test_sacct_as_people_export_it(read, content):
    history = read(content, "jobs.csv")
    [job] = history.jobs
    assert (job.id, job.queue, history.never_started) == ("7", "lab", {})
    assert job.parts == (Part(1000, 4000, 2 * GI, 1, 7200, 86400),)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("30:00", 1800), ("02:00:05", 7205), ("3-04:00:00", 273600), ("1-12", 129600)]
    + [(word, None) for word in ("UNLIMITED", "Partition_Limit", "INVALID", "")],
)
def test_slurms_time_limits(read, text, seconds):
    assert read(SACCT.replace("1-00:00:00", text)).jobs[0].parts[0].time_limit == seconds


def test_arrays_components_requeues_and_jobs_that_did_not_start_or_end(read):
    rows = [
        "1_3|10:00|10:00|10:10|gres/gpu=1",
        "1_[4-8,10-14:2%2]|10:00|Unknown|Unknown|",
        "2|10:00|None|10:05|",
        "3|10:00|10:05|10:05|",
        "4+0|10:01|10:01|10:02|cpu=1",
        "4+1|10:01|10:01|10:03|gres/gpu=8",
        "4+1.0|10:01|10:01|10:03|gres/gpu=8",
        "5|10:02|10:02|10:04|gres/gpu=2",
        "5|10:04|10:06|10:09|gres/gpu=2",
        "6|10:05|10:06|Unknown|gres/gpu=4",
    ]
    history = read(SLURM + "".join(row.replace("|10:", "|2024-03-01T10:") + "||\n" for row in rows))
    assert brief(history) == [
        ("1_3", 0, 600, 1000),
        ("4", 60, 60, 0),
        ("5", 120, 120, 2000),
        ("5", 240, 180, 2000),
        ("6", 300, 240, 4000),
    ]
    assert [(part.gpu, part.duration) for part in history.jobs[1].parts] == [(0, 60), (8000, 120)]
    assert history.never_started == {"1_[4-8,10-14:2%2]": 8, "2": 1, "3": 1}
    assert history.notes == ["Still running at the export, so cut at the file's last time: 1 job."]


def test_a_job_in_the_night_when_clocks_go_back(read):
    times = "2023-10-29T02:50:00|2023-10-29T02:50:00|2023-10-29T02:10:00"
    assert read(SACCT.replace(TIMES, times)).jobs[0].parts[0].duration == 20 * 60


def test_a_workload_that_quotes_a_header_is_no_history(save):
    text = f"# {HEADER}\nname: a\nexecutors: [{{name: w, resources: {{cpu: 1}}}}]\n"
    assert [each.name for each in read_workload(save(text))] == ["a"]


def test_a_history_cannot_be_submitted(save):
    with pytest.raises(InputError, match="a job history can only be simulated"):
        read_workload(save(TABLE, "jobs.csv"))
