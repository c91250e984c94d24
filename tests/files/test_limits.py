"""The limits on one application, and refusing a large mistake without reading all of it."""

import json
import tracemalloc

import pytest

from offerkit import InputError
from offerkit.files.applications import ApplicationEntry
from offerkit.files.clusters import ClusterEntry
from offerkit.files.documents import parse_json
from offerkit.files.settings import settings_schema
from offerkit.files.validation import validate
from offerkit.files.workloads import read_workload
from offerkit.service.api.applications import ScaleEntry
from offerkit.service.api.questions import DryRunEntry
from tests.extremes.odd import PREFERRED, REQUIRED, lacks, near, spread, toleration
from tests.support.world import app, app_document, group


def each(make, count):
    return [make(n) for n in range(count)]


def node_terms(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def among(count):
    return {"matchExpressions": [{"key": "k", "operator": "In", "values": each(str, count)}]}


LIMITS = [
    ("resources", 1024, lambda n: {"resources": {f"r{i}": 1 for i in range(n)}}),
    ("ports", 4096, lambda n: {"ports": {f"p{i}": 0 for i in range(n)}}),
    ("ports", 4096, lambda n: {"ports": {f"p{i}": i + 1 for i in range(n)}}),
    ("tolerations", 1024, lambda n: {"tolerations": each(toleration, n)}),
    ("conditions on nodes", 4096, lambda n: node_terms(*each(lacks, n))),
    ("conditions on nodes", 4096, lambda n: {"constraints": "k:" + ",".join(each(str, n))}),
    (
        "conditions on nodes",
        4096,
        lambda n: {
            "affinity": {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": lacks(0)}] * n}}
        },
    ),
    (
        "conditions that a node must meet together",
        256,
        lambda n: {"node_selector": {f"k{i}": "v" for i in range(n - 1)}, "constraints": "ssd:"},
    ),
    ("values in conditions on nodes", 100_000, lambda n: node_terms(among(n))),
    ("pod affinity terms", 256, lambda n: {"affinity": {"podAffinity": {REQUIRED: each(near, n)}}}),
    ("spread constraints", 32, lambda n: {"topology_spread_constraints": [spread(1)] * n}),
    (
        "conditions and values in pod selectors",
        4096,
        lambda n: {"topology_spread_constraints": [spread(1) | {"labelSelector": among(n - 1)}]},
    ),
]


@pytest.mark.parametrize(("what", "most", "make"), LIMITS, ids=[what for what, _, _ in LIMITS])
def test_a_group_may_reach_a_limit_and_not_pass_it(what, most, make):
    app("a", **{"resources": {"cpu": 1}} | make(most))
    with pytest.raises(InputError) as error:
        app("a", **{"resources": {"cpu": 1}} | make(most + 1))
    key = next(iter(make(1)))
    expected = f"executors[0].{key}: it has {most + 1:,} {what}, over the limit of {most:,}"
    assert str(error.value) == expected


def test_groups_have_a_limit_together():
    groups = [group(f"g{n}", cpu=1, ports={f"p{i}": 0 for i in range(4096)}) for n in range(5)]
    app("a", *groups[:4])
    with pytest.raises(InputError, match="executors: together they have 20,480 ports, over"):
        app("a", *groups)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tolerations": [toleration(10**30)]}, "tolerationSeconds: must be less than"),
        ({"topology_spread_constraints": [spread(2**31)]}, "maxSkew: must be less than"),
        ({"mesos": {"a": ["\ud800"]}}, "mesos: contains half of a Unicode surrogate pair"),
        ({"labels": {f"k{n}": "" for n in range(4097)}}, "labels: an application has at most"),
        (node_terms(*[{}] * 100_000), "over the limit of 100,000 entries"),
    ],
    ids=range(5),
)
def test_what_is_out_of_bounds_is_refused(save, fields, message):
    with pytest.raises(InputError, match=message):
        read_workload(save(json.dumps(app_document("a", cpu=1, **fields)), "w.json"))


def test_a_blocks_huge_and_endless_numbers_stay_text(save):
    text = json.dumps(app_document("a", cpu=1, mesos={"a": [10**30, float("nan"), float("inf")]}))
    [application] = read_workload(save(text, "w.json"))
    assert application.groups[0].process.blocks["mesos"]["a"] == [str(10**30), "NaN", "Infinity"]


BAD, KEYS = [{}] * 20_000, {f"k{n}": 1 for n in range(20_000)}
FLOODS = [
    (ApplicationEntry, app_document("a", cpu=1, mounts=BAD), "executors[0].mounts[0].host: req"),
    (ApplicationEntry, app_document("a", cpu=1, gpu_models=BAD), "gpu_models[0]: expected a sin"),
    (ApplicationEntry, app_document("a", cpu=1, cuont=1, **KEYS), "did you mean 'count'?"),
    (ApplicationEntry, app_document("a", cpu=1, **node_terms(KEYS)), "Terms[0].k0: unknown key"),
    (DryRunEntry, {"applications": [KEYS] * 5}, "applications[0].k0: unknown key"),
    (ScaleEntry, {"group": "w", "count": 1, "remove": BAD}, "remove[0]: expected a whole number"),
    (ClusterEntry, {"nodes": BAD}, "nodes[0].name: required"),
    (settings_schema(), {"queues": [{"name": "a", "queues": BAD}]}, "queues[0].name: required"),
    (settings_schema(), {"server": KEYS}, "server.k0: unknown key"),
]


@pytest.mark.parametrize(("schema", "document", "message"), FLOODS, ids=range(len(FLOODS)))
def test_only_the_first_of_many_mistakes_is_looked_at(schema, document, message):
    with pytest.raises(InputError) as error:
        validate(schema, document)
    assert message in str(error.value)
    assert error.value.__context__.error_count() < 40


@pytest.mark.parametrize("item", ["{}", "1"])
def test_a_long_list_of_small_items_takes_little_memory(item):
    text = f"[{','.join([item] * 100_000)}]"
    tracemalloc.start()
    try:
        assert len(parse_json(text)) == 100_000
        assert tracemalloc.get_traced_memory()[1] < 30 * 100_000
    finally:
        tracemalloc.stop()
