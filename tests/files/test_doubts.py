import pytest

from offerkit import simulate
from offerkit.files.doubts import doubts
from offerkit.files.workloads import read_submissions, read_workload
from tests.support.commands import CONFIG
from tests.support.world import app, group


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"memory": 16384}, "resources.memory: 16384 is that many bytes; did you mean 16384Mi?"),
        ({"shm": 16}, "shm: 16 is that many bytes; did you mean 16Gi?"),
        ({"resources": {"disk": 100000}}, "resources.disk: 100000 is that many bytes"),
        ({"cpu": 500}, "resources.cpu: 500 is that many whole CPUs; did you mean 500m?"),
        ({"cpu": 4000}, "did you mean 4000m?"),
        ({"submit_at": "1m"}, "submit_at: only simulate reads this"),
        ({"runs_for": "1h"}, "a limit is max_runtime"),
        ({"fake": {"exit_code": 1}}, "fake: only simulate and the fake backend"),
        ({"on_timeout": "fail"}, "nothing without max_runtime"),
        ({"command": ["python train.py"]}, "command[0]: a list is not split"),
        ({"cpu": 256, "memory": "1Mi", "shm": 2**30, "command": ["/my tools/run"]}, None),
    ],
)
def test_what_a_real_server_doubts(fields, expected):
    found = doubts(app("a", **{"cpu": 1} | fields), on_server=True, backend="mesos")
    assert [expected in str(doubt) for doubt in found] == ([True] if expected else [])


def test_the_fake_reads_its_own_keys():
    application = app("a", cpu=1, runs_for=1, count=2, fake={"exit_code": 1, "indexes": [1, 2]})
    [doubt] = doubts(application, on_server=True, backend="fake")
    assert doubt.field == "executors[0].fake.indexes"


def test_a_service_finishes_only_with_its_leader():
    service = group(cpu=1, restart="always")
    known = {"web": app("web", service), "job": app("job", service, group("l", cpu=1, leader=True))}
    after = ["job", {"application": "web", "when": "ended"}, "web"]
    found = doubts(app("a", cpu=1, after=after), on_server=False, find=known.get)
    assert [doubt.field for doubt in found] == ["after[2]"]


def test_a_simulation_doubts_each_of_its_files_and_still_runs(save):
    cluster = save("nodes:\n- name: n\n  resources:\n    cpu: 64000\n    memory: 512000", "c.yaml")
    config = save("queues:\n- name: default\n  max: {cpu: 4000, memory: 65536}", "s.yaml")
    job = "name: a{}\nsubmit_at: 1\nexecutors: [{{name: w, resources: {{memory: {}}}}}]\n"
    jobs = save("---\n".join([job.format("", "16Ki"), *(job.format(n, 16) for n in range(30))]))
    result = simulate(cluster, jobs, config)
    assert result["summary"]["placed"] == 31
    assert [warning.split(": ")[0] for warning in result["warnings"]] == [
        f"{config}:3",
        f"{cluster}:4",
        f"{cluster}:5",
        *(f"{jobs}:{7 + 4 * n}" for n in range(20)),
        str(jobs),
    ]


@pytest.mark.parametrize("name", ["dask", "torchrun", "sweep", "pipeline", "workload"])
def test_the_examples_raise_no_doubt(name):
    path = CONFIG / f"{name}.yaml"
    assert simulate(CONFIG / "cluster.yaml", path, CONFIG / "settings.yaml")["warnings"] == []
    if name != "workload":  # That one has no commands, and is only for the fake.
        assert not any(doubts(each, True, "mesos") for each in read_workload(path))


def test_a_servers_warnings_come_once_and_within_the_files_bound(save):
    job = "name: a{}\nexecutors:\n- name: w\n  resources: {{cpu: 500}}\n  runs_for: 1\n"
    path, shown = save("---\n".join(map(job.format, range(15)))), []
    for each in read_submissions(path, shown.append):
        shown += each.further(map(str, doubts(each.application, True, "mesos")))
    lines = [*range(4, 90, 6), *range(5, 30, 6)]
    assert [text.split(": ")[0] for text in shown] == [*(f"{path}:{n}" for n in lines), str(path)]
