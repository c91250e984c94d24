import pytest

from offerkit import InputError
from offerkit.files.clusters import read_cluster
from offerkit.files.workloads import read_workload

HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time"
CLEAN = f"{HEADER}\na,500,1024,1,460,T4|A10,7,17\nb,1000,0,2,1000,,3,\n"
SAME = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "header case": CLEAN.replace(HEADER, HEADER.upper()),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,\n \n"),
    "spaces and quotes": CLEAN.replace(",", " , ").replace("T4|A10 ", '"A10 | T4"'),
    "spreadsheet numbers": CLEAN.replace("500,", "500.0,").replace("1000,0", "1E+03,0"),
    "short last row": CLEAN.removesuffix(",\n"),
    "reordered, extra": "\n".join(
        ",".join(["x", *line.split(",")[::-1]]) for line in CLEAN.split()
    ),
}


def test_a_pod_row_is_an_application_with_one_executor(save):
    a, b = read_workload(save(CLEAN, "pods.csv"))
    assert (a.name, a.submit_at, a.groups[0].process.runs_for) == ("a", 7, 10)
    assert a.groups[0].shape.resources == (("cpu", 500), ("gpu", 460), ("memory", 2**30))
    assert a.groups[0].shape.rules.gpu_models == ("A10", "T4")
    assert (dict(b.groups[0].shape.resources)["gpu"], b.groups[0].process.runs_for) == (2000, None)


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_trace_as_people_save_it_reads_as_a_clean_one(save, content):
    assert read_workload(save(content, "saved.CSV")) == read_workload(save(CLEAN, "clean.csv"))


def test_without_times_pods_arrive_one_a_second_and_run_for_ever(save):
    text = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\na,1,1,0,0\n\nb,1,1,0,0\n"
    pods = read_workload(save(text, "pods.csv"))
    assert [(p.submit_at, p.groups[0].process.runs_for) for p in pods] == [(0, None), (1, None)]


def test_nodes(save):
    [node] = read_cluster(save("sn,cpu_milli,memory_mib,gpu,model\nn,64000,1,2,P100\n", "n.csv"))
    assert (node.resources, node.gpu_model) == (
        {"cpu": 64000, "memory": 2**20, "gpu": 2000},
        "P100",
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "c,-1,1,0,0,,0,1", ":4: cpu_milli: '-1' is negative"),
        (CLEAN + "c,lots,1,0,0,,0,1", ":4: cpu_milli: 'lots' is not a number"),
        (CLEAN + "c,1,1,2,500,,0,1", ":4: gpu_milli: 500 does not suit num_gpu 2"),
        (CLEAN + "c,1,1,0,0,,5,1", "deleted before it is created"),
        (CLEAN + "c,1,1", ":4: num_gpu: '' is not a number"),
        (CLEAN + "c,1,1,0,0,,0,1,2", "has 9 cells"),
        (CLEAN + "a,1,1,0,0,,0,1", ":4: name: the name 'a' is repeated"),
        (CLEAN + '"c,1', "unexpected end of data"),
        (CLEAN.replace("num_gpu", "gpus"), "lacks num_gpu"),
        (CLEAN.replace("gpu_spec", "Name"), "'name' is repeated"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        ("", "empty"),
    ],
    ids=range(12),
)
def test_a_mistake_gets_its_line_and_cause(save, content, message):
    with pytest.raises(InputError, match=message):
        read_workload(save(content, "pods.csv"))


def test_a_row_of_totals_is_not_taken_for_a_node(save):
    with pytest.raises(InputError, match=":3: sn: this looks like a row of totals"):
        read_cluster(save("sn,cpu_milli,memory_mib,gpu\nn,1,1,1\nTotal,1,1,1\n", "n.csv"))
