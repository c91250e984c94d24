import json

import pytest

from offerkit.files.applications import ApplicationEntry
from offerkit.files.documents import parse_json
from offerkit.files.validation import validate
from offerkit.files.writing import application_document
from tests.core.test_placement import RULES
from tests.support.world import app

EVERYTHING = {
    "priority": -3,
    "labels": {"a": "True", "b": ""},
    "on_failure": "fail",
    "submit_at": "0.001s",
    "count": 3,
    "min": 2,
    "memory": "1.1Gi",
    "ports": {"ui": 0},
    "max_per_node": 2,
    "image": "x",
    "command": ["a", ""],
    "env": {"A": "null"},
    "mounts": [{"host": "/a", "path": "/b"}],
    "shm": "1G",
    "fake": {"exit_code": 0},
    "kubernetes": {"pod_template": {"a": 1, "b": "1", "c": 1.5, "d": True}},
    "leader": True,
    "retries": 0,
    "max_runtime": "100d",
    "grace_period": 0,
    "preemptible": False,
    "runs_for": 0,
    "working_dir": "/a b",
    "after": ["1", {"application": "null", "when": "ended"}],
}
SWEEP = {"parallelism": 2, "on_timeout": "fail", "fake": {"exit_code": 1, "indexes": [0]}}


@pytest.mark.parametrize(
    "fields", [EVERYTHING, SWEEP, {"restart": "always"}, *(fields for fields, _ in RULES.values())]
)
def test_an_application_reads_back_as_it_was_written(fields):
    application = app("a", cpu=0.5, **fields)
    text = json.dumps(application_document(application))
    read = validate(ApplicationEntry, parse_json(text)).to_application()
    assert application_document(read) == application_document(application)
    assert (read.groups, read.after) == (application.groups, application.after)
