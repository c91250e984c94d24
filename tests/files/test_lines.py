"""A message has the line of the key to blame. In these files, that line ends in `# here`."""

import io
import json
import re

import pytest

from offerkit import InputError, simulate
from offerkit.files.clusters import read_cluster
from offerkit.files.settings import read_settings
from offerkit.files.workloads import read_submissions, read_workload
from tests.support.commands import CONFIG

GROUP = "executors:\n- name: w\n  resources: {cpu: 1}\n"


def run(path):
    return simulate(CONFIG / "cluster.yaml", path)


def line_in(message):
    return int(re.search(r":(\d+): ", str(message))[1])


MISTAKES = {
    "the core's": (run, f"name: a\n{GROUP}queue: none # here"),
    "in a list of documents": (run, "- name: a\n  executors:\n  - text # here"),
    "a document that is no mapping": (run, f"name: a\n{GROUP}---\ntext # here"),
    "an item": (run, f"name: a\n{GROUP}  gpu_models:\n  - a\n  - [b] # here"),
    "an unknown after": (run, f"name: a\n{GROUP}---\nname: b\n{GROUP}after:\n- a\n- c # here"),
    "a bad after": (run, f"name: a\n{GROUP}after:\n- b\n- c d # here"),
    "a bad when": (run, f"name: a\n{GROUP}after:\n- application: b\n  when: done # here"),
    "too long an after": (run, f"name: a\n{GROUP}after: # here\n" + "- b\n" * 1001),
    "a cycle": (run, f"name: a\n{GROUP}after: b # here\n---\nname: b\n{GROUP}after: a"),
    "a merged key": (
        run,
        f"name: a\n{GROUP}  mesos: &m\n    min: 2 # here\n"
        f"- name: v\n  resources: {{cpu: 1}}\n  <<: *m",
    ),
    "under an alias": (
        run,
        "name: a\nlabels: &r\n  cpu: 1\n  gpu: x # here\nexecutors:\n- {name: w, resources: *r}",
    ),
    "bytes that are no text": (run, "name: a\nqueue: \x01 # here\n"),
    "a queue's name": (read_settings, "queues:\n- weight: 1\n  name: a b # here"),
    "a guarantee": (
        read_settings,
        "queues:\n- name: a\n  max: {cpu: 1}\n  guaranteed:\n    gpu: 1\n    cpu: 2 # here",
    ),
    "too many nodes": (
        read_cluster,
        "nodes:\n- {name: a, resources: {}}\n- name: b\n  resources: {}\n  count: 100000 # here",
    ),
    "kubectl's": (
        run,
        "apiVersion: v1\nkind: List\nitems:\n- {kind: Node, metadata: {name: n}}\n"
        "- {kind: Secret, metadata: {name: s}} # here",
    ),
}


@pytest.mark.parametrize("kind", MISTAKES)
def test_a_mistake_has_its_keys_line(save, kind):
    read, text = MISTAKES[kind]
    with pytest.raises(InputError) as error:
        read(save(text))
    assert line_in(error.value) == text[: text.index("# here")].count("\n") + 1, error.value


@pytest.mark.parametrize("wrong", ['"count": "x"', '"cont": 1', '"name": "v"'])
def test_json_has_lines_too(save, wrong):
    group = '{"name": "w", "env": {"count": "]}, \\""},\n"resources": {"cpu": 1}'
    text = f'[{{"name": "a", "executors": [{group}}}]}},\n{{"name": "b", "executors": [{group},\n'
    with pytest.raises(InputError) as error:
        read_workload(save(f"{text}\t{wrong}\n}}]}}]", "w.json"))
    assert line_in(error.value) == 5


@pytest.mark.parametrize(
    ("field", "line"),
    [
        ("executors[0].resources.gpu", 5),
        ("executors[0].env.a.b", 8),
        ("executors[0].mesos.user", 3),
        (None, 1),
    ],
)
def test_a_servers_refusal_gets_the_line_of_its_field(save, field, line):
    text = "name: a\nexecutors:\n- name: w\n  resources:\n    amd.com/gpu: 1\n"
    [each] = read_submissions(path := save(f"{text}  env:\n    a: 1\n    a.b: 2\n"))
    told = f"{field}: no" if field else "no"
    assert str(each.refused(InputError(told, field))) == f"{path}:{line}: {told}"


def test_standard_input_takes_json_as_python_writes_it(monkeypatch):
    executors = [{"name": "w", "resources": {"memory": 512}, "env": {"A": "\N{ROCKET}"}}]
    documents = [{"name": "b", "after": "a"}, {"name": "a"}]
    text = json.dumps([each | {"executors": executors} for each in documents], indent="\t")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    warnings = []
    a, b = (each.document for each in read_submissions("-", warnings.append))
    assert (a["name"], b["after"], b["executors"][0]["env"]) == ("a", ["a"], {"A": "\N{ROCKET}"})
    assert [text.splitlines()[line_in(w) - 1].strip() for w in warnings] == ['"memory": 512'] * 2
    assert warnings[0].startswith("<stdin>:")


def test_a_key_of_the_application_in_a_group_is_told_its_place(tmp_path):
    (path := tmp_path / "w.yaml").write_text(f"name: a\n{GROUP}  on_failure: continue")
    with pytest.raises(InputError, match=r":5: .*on_failure: .*belongs at the top level"):
        read_workload(path)
