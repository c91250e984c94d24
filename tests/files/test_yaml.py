import json

import pytest

from offerkit import InputError
from offerkit.files import limits
from offerkit.files.clusters import read_cluster
from offerkit.files.settings import read_settings
from offerkit.files.workloads import read_workload
from offerkit.model.settings import Settings

CLEAN = """\
name: train
labels: {tier: "true", version: "1.10", place: "Zürich 🚀"}
executors:
  - name: a
    resources: {cpu: 500m, memory: 16Gi}
    env: {A: "no", B: "007", C: "null", D: "", E: "1:30"}
    max_runtime: 1h30m
  - name: b
    resources: {cpu: 500m, memory: 16Gi}
"""
AS_JSON = {
    "name": "train",
    "labels": {"tier": True, "version": "1.10", "place": "Zürich 🚀"},
    "executors": [
        {
            "name": "a",
            "resources": {"cpu": 0.5, "memory": 16 * 2**30},
            "env": {"A": "no", "B": "007", "C": None, "D": "", "E": "1:30"},
            "max_runtime": 5400,
        },
        {"name": "b", "resources": {"cpu": "0.5", "memory": "16384Mi"}, "image": None},
    ],
}
SAME = {
    "bom.yaml": "\ufeff" + CLEAN,
    "crlf.yaml": CLEAN.replace("\n", "\r\n"),
    "utf16.yaml": CLEAN.encode("utf-16"),
    "empty-documents.yaml": f"---\n# nothing\n---\n{CLEAN}...\n---\n",
    "unquoted.yaml": CLEAN.replace('"1:30"', "'1:30'").replace('"', ""),
    "blank-keys.yaml": CLEAN + "    env:\n    count: ~\nqueue:\n",
    "anchors.yaml": CLEAN.replace("resources: {", "resources: &r {", 1).rsplit("{", 1)[0] + "*r\n",
    "merge.yaml": CLEAN.rsplit("resources", 1)[0]
    + "<<: {name: c, resources: {cpu: .5, memory: 16Gi}}\n",
    "tabs.json": "\ufeff" + json.dumps(AS_JSON, indent="\t").replace('"1.10"', "1.10"),
    "list.JSON": json.dumps([AS_JSON]),
    "json.yaml": json.dumps(AS_JSON, ensure_ascii=False),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_as_a_clean_one(save, name):
    [clean] = read_workload(save(CLEAN))
    assert clean.labels == {"tier": "true", "version": "1.10", "place": "Zürich 🚀"}
    assert clean.groups[0].shape.resources == (("cpu", 500), ("memory", 16 * 2**30))
    assert read_workload(save(SAME[name], name)) == [clean]


def workload(*lines, resources="{cpu: 1}"):
    return (
        "\n    ".join([f"name: a\nexecutors:\n  - name: w\n    resources: {resources}", *lines])
        + "\n"
    )


WORKLOAD_MISTAKES = [
    (workload("cuont: 2"), ":5: executors[0].cuont: unknown key; did you mean 'count'?"),
    (
        workload().replace("resources", "resorces"),
        ":4: executors[0].resorces: unknown key; did you mean 'resources'?",
    ),
    (workload("count: 2", "count: 3"), ":6: the key 'count' is repeated from line 5"),
    (workload("count: -1"), ":5: executors[0].count: must be greater than or equal to 0"),
    (workload("count: two"), ":5: executors[0].count: expected a whole number, not 'two'"),
    (workload("count: 100001"), "must be less than or equal to 100000"),
    (workload("min: 2"), ":5: executors[0].min: 2 is more than the count of 1"),
    (workload(resources="{cpu: -1}"), ":4: executors[0].resources.cpu: '-1' is negative"),
    (workload(resources="{memory: 512m}"), "did you mean 512Mi?"),
    (workload(resources="{gpu: 1.5}"), ":4: executors[0].resources.gpu: 1.5 GPUs is neither"),
    (workload(resources="{gpus: 1}"), "did you mean 'gpu'?"),
    (workload(resources="{cpu: 1, gpu: }"), "resources.gpu: '' is not a quantity"),
    (workload(resources="{}"), "must ask for something"),
    (workload("ports: {a: 80, b: 80}"), ":5: executors[0].ports.b: port 80 is already 'a'"),
    (workload("ports: {a-b: 0, a_b: 0}"), "also gives PORT_A_B"),
    (workload("gpu_models: [A100]"), "ask for no GPU"),
    (workload("env: {A: {{APP_ID}}}"), ":5: a key must be text; quote"),
    (workload("env: {A: !secret x}"), ":5: the tag '!secret' has no meaning"),
    (workload('env: {A: "\\0"}'), "NUL"),
    (workload("env: [A=1]"), "executors[0].env: expected a mapping"),
    (workload("affinity: {nodeAfinity: {}}"), "did you mean 'nodeAffinity'?"),
    (workload("max_runtime: 0"), "at least 1ms"),
    (
        workload() + "  - {name: w, resources: {cpu: 1}}",
        ":5: executors[1].name: the name 'w' is repeated",
    ),
    (workload() + "---\n" + workload(), ":6: name: the name 'a' is repeated"),
    (workload().replace("name: a", "name: my job"), ":1: name: 'my job' is not a name"),
    (workload().replace("    res", "\tres"), "indent with spaces, not tabs"),
    (workload().replace("name: a", "name:\xa0a"), "no-break space"),
    (workload("env: *missing"), ":5: the alias *missing"),
    ("name: a\n", ":1: executors: required, but missing"),
    ("# nothing\n", "holds no application"),
    ("just words", "expected a mapping"),
    ("name: Zürich".encode("latin-1"), "save the file as UTF-8"),
    ("a: " + "[" * 500, "nested more than 64 deep"),
    ("a: &a [*a]", "no finished anchor"),
]


@pytest.mark.parametrize(
    ("content", "message"), WORKLOAD_MISTAKES, ids=range(len(WORKLOAD_MISTAKES))
)
def test_a_mistake_gets_its_file_line_and_cause(save, content, message):
    path = save(content)
    with pytest.raises(InputError) as error:
        read_workload(path)
    assert str(error.value).startswith(str(path))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"name": "a", "name": "b"}', "'name' is repeated"),
        ('{\n"name": "a",}', ":2: not valid JSON"),
        ("[" * 100_000, "nested more than"),
        ("[" * 70 + "]" * 70, "nested more than"),
        ('{"name": "\\ud83d", "executors": []}', "surrogate"),
    ],
    ids=range(5),
)
def test_mistakes_in_json(save, content, message):
    with pytest.raises(InputError, match=message):
        read_workload(save(content, "w.json"))


def test_gpus_may_be_spelt_as_on_kubernetes(save):
    [application] = read_workload(save(workload(resources="{amd.com/gpu: 2}")))
    shape = application.groups[0].shape
    assert (shape.resources, shape.rules.gpu_vendor) == ((("gpu", 2000),), "amd.com")


def test_a_backends_block_keeps_numbers_and_booleans(save):
    [application] = read_workload(save(workload("mesos: {a: 1, b: true, c: '1', d: 1.10, e: 007}")))
    expected = {"a": 1, "b": True, "c": "1", "d": "1.10", "e": "007"}
    assert application.groups[0].process.blocks == {"mesos": expected}


def test_an_alias_bomb_is_refused(save):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]
    with pytest.raises(InputError, match="with aliases expanded"):
        read_workload(save("\n".join(["a0: &a0 x", *levels])))


def test_a_file_past_the_size_limit_is_refused(save):
    with pytest.raises(InputError, match="over the limit of 64 MiB"):
        read_workload(save(b"#" * (limits.MAX_FILE_BYTES + 1)))


def test_too_many_executors_are_refused(save):
    documents = (workload("count: 100000").replace("name: a", f"name: a{n}") for n in range(11))
    with pytest.raises(InputError, match="1,000,000 executors"):
        read_workload(save("---\n".join(documents)))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(InputError, match=r"nope\.yaml: no such file"):
        read_cluster(tmp_path / "nope.yaml")
    with pytest.raises(InputError, match="is a directory"):
        read_cluster(tmp_path)


def test_a_count_numbers_the_nodes(save):
    text = "nodes:\n- {name: a, resources: {cpu: 1}}\n- "
    text += "{name: b, count: 2, resources: {}, ports: [80, 90-91]}"
    nodes = read_cluster(save(text))
    assert [node.name for node in nodes] == ["a", "b-0", "b-1"]
    assert nodes[1].ports == ((80, 80), (90, 91))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{name: a-0, resources: {}}", ":3: name: the node name 'a-0' is repeated"),
        ("{name: b, resources: {gpu: 0.5}}", "whole GPUs"),
        ("{name: b, resources: {gpu: 1e9}}", "at most 1024 GPUs"),
        ("{name: b, resources: {}, ports: 2-1}", "ends before it begins"),
        ("{name: b, resources: {}, count: 100000}", "limit of 100,000 nodes"),
        ("{name: b, resources: {}, taints: [{key: a, effect: No}]}", "must be 'NoSchedule'"),
    ],
)
def test_mistakes_in_a_cluster(save, entry, message):
    with pytest.raises(InputError, match=message):
        read_cluster(save(f"nodes:\n- {{name: a, count: 1, resources: {{}}}}\n- {entry}"))


def test_an_empty_settings_file_gives_the_defaults(save):
    assert read_settings(save("# nothing\nscoring:\n")).core == Settings()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("reservations:\n  dealy: 2s", ":2: reservations.dealy: unknown key; did you mean 'delay'"),
        ("reservations: {max_fraction: 2}", "less than or equal to 1"),
        ("reservations: {max_fraction: nan}", "finite"),
        ("reservations: {enabled: maybe}", "expected true or false"),
        ("fake: {ofers: mesos}", "fake.ofers: unknown key; did you mean 'offers'"),
        ("fak: {}", "did you mean 'fake'"),
        ("scoring: {policy: best}", "must be 'binpack'"),
        ("scoring: {}\n---\nscoring: {}", ":3: a settings file has one document"),
    ],
)
def test_mistakes_in_settings(save, content, message):
    with pytest.raises(InputError, match=message):
        read_settings(save(content))
