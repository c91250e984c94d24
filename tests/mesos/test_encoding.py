"""Launches as protobuf, read with the schema that the lab's master was compiled with."""

import json

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.internal.decoder import _DecodeVarint

from offerkit_mesos.encoding import encode
from offerkit_mesos.settings import MesosSettings
from offerkit_mesos.tasks import make_task
from tests.labs.mesos.fixtures import PROGRAMS
from tests.support.probe import make_launch
from tests.support.world import app

HELD = {"principal": "p", "labels": {"labels": [{"key": "k", "value": "v"}]}}
RESOURCES = [
    {"name": "cpus", "type": "SCALAR", "scalar": {"value": 0.5}, "role": "r", "reservation": HELD},
    {
        "name": "ports",
        "type": "RANGES",
        "ranges": {"range": [{"begin": 7, "end": 8}]},
        "allocation_info": {"role": "r/s"},
        "reservations": [{"type": "STATIC", "role": "r"}, {"type": "DYNAMIC", "role": "r/s"}],
    },
]
MOUNTS = [{"host": "/a", "path": "/b", "read_only": True}, {"host": "/c", "path": "/d"}]
IMAGE = {"image": "x:1", "command": ["run", "é"], "shm": "1Gi", "mounts": MOUNTS}


def accept(**fields):
    launch = make_launch(app("a", cpu=1, **fields), "n")
    task = make_task(launch, "agent", RESOURCES, MesosSettings(), "i")
    body = {
        "offer_ids": [{"value": "o"}],
        "operations": [{"type": "LAUNCH", "launch": {"task_infos": [task]}}],
        "filters": {"refuse_seconds": 0},
    }
    return {"type": "ACCEPT", "framework_id": {"value": "f"}, "accept": body}


@pytest.fixture
def real_call(mesos):
    library, pool = (PROGRAMS / "lib/libmesos.so").read_bytes(), descriptor_pool.DescriptorPool()
    for name in (b"mesos/v1/mesos.proto", b"mesos/v1/scheduler/scheduler.proto"):
        start = end = library.index(b"\n%c%s\x12" % (len(name), name))
        while library[end]:  # Each field has a length, and a zero follows the last.
            length, end = _DecodeVarint(library, end + 1)
            end += length
        pool.Add(descriptor_pb2.FileDescriptorProto.FromString(library[start:end]))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("mesos.v1.scheduler.Call"))


@pytest.mark.mesos
def test_a_launch_says_the_same_as_its_json(real_call):
    for call in (
        accept(command="true", mesos={"uris": ["http://x/y"]}),
        accept(**IMAGE),
        accept(**IMAGE, mesos={"containerizer": "docker"}),
    ):
        media_type, content = encode(call)
        assert media_type == "application/x-protobuf"
        assert real_call.FromString(content) == json_format.Parse(json.dumps(call), real_call())


@pytest.mark.parametrize(
    "block",
    [
        {"container": {"hostname": "h"}},
        {"container": {"volumes": [{"mode": "UNHEARD OF"}]}},
        {"container": {"volumes": [{"mode": "RW"}]}},
        {"uris": [{"value": 7}]},
    ],
)
def test_a_launch_with_anything_else_goes_whole_as_json(block):
    call = accept(command="true", mesos=block)
    media_type, content = encode(call)
    assert (media_type, json.loads(content)) == ("application/json", call)
