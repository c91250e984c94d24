"""A call as the body of a request: launches as protobuf, and all else as JSON.

The master, which does everything on one thread, spends longer on a task's JSON than on the task.
"""

import json
from contextlib import suppress
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import EncodeError

from offerkit_mesos.masters import Raw

# The part of Mesos's v1 API that launches use. A field is `NUMBER NAME TYPE`; `*` repeats it,
# and `!` marks a required one that a group's own block could leave out.
_MESSAGES = {
    "Call": "1 framework_id Id, 2 type CallType, 4 accept Accept",
    "Accept": "1 offer_ids *Id, 2 operations *Operation, 3 filters Filters",
    "Id": "1 value string",
    "Filters": "1 refuse_seconds double",
    "Operation": "1 type OperationType, 2 launch Launch",
    "Launch": "1 task_infos *Task",
    "Task": "1 name string, 2 task_id Id, 3 agent_id Id, 4 resources *Resource, 7 command Command, "
    "9 container Container, 10 labels Labels, 12 kill_policy KillPolicy",
    "Labels": "1 labels *Label",
    "Label": "1 key string, 2 value string",
    "KillPolicy": "1 grace_period Duration",
    "Duration": "1 nanoseconds int64",
    "Resource": "1 name string, 2 type ValueType, 3 scalar Scalar, 4 ranges Ranges, 6 role string, "
    "8 reservation Reservation, 11 allocation_info Allocation, 13 reservations *Reservation",
    "Scalar": "1 value double",
    "Ranges": "1 range *Range",
    "Range": "1 begin uint64, 2 end uint64",
    "Allocation": "1 role string",
    "Reservation": "1 principal string, 2 labels Labels, 3 role string, 4 type ReservationType",
    "Command": "1 uris *Uri, 2 environment Environment, 3 value string, 5 user string, "
    "6 shell bool, 7 arguments *string",
    "Uri": "1 value !string",
    "Environment": "1 variables *Variable",
    "Variable": "1 name string, 2 value string",
    "Container": "1 type ContainerType, 2 volumes *Volume, 3 docker Docker, 5 mesos Mesos, "
    "8 linux_info Linux",
    "Volume": "1 container_path !string, 2 host_path string, 3 mode !VolumeMode",
    "Docker": "1 image !string, 5 parameters *Parameter",
    "Parameter": "1 key !string, 2 value !string",
    "Mesos": "1 image Image",
    "Image": "1 type !ImageType, 3 docker DockerImage",
    "DockerImage": "1 name !string",
    "Linux": "6 ipc_mode IpcMode, 7 shm_size uint32",
}
_ENUMS = {
    "CallType": {"ACCEPT": 3},
    "OperationType": {"LAUNCH": 1},
    "ValueType": {"SCALAR": 0, "RANGES": 1},
    "ReservationType": {"STATIC": 1, "DYNAMIC": 2},
    "ContainerType": {"DOCKER": 1, "MESOS": 2},
    "VolumeMode": {"RW": 1, "RO": 2},
    "ImageType": {"DOCKER": 2},
    "IpcMode": {"PRIVATE": 1},
}


def _field(text: str) -> Raw:
    number, name, kind = text.split()
    label = {"*": "LABEL_REPEATED", "!": "LABEL_REQUIRED"}.get(kind[0], "LABEL_OPTIONAL")
    field, kind = {"number": int(number), "name": name, "label": label}, kind.lstrip("*!")
    if kind in _MESSAGES:
        return field | {"type": "TYPE_MESSAGE", "type_name": f".{kind}"}
    if kind in _ENUMS:
        return field | {"type": "TYPE_ENUM", "type_name": f".{kind}.Enum"}
    return field | {"type": f"TYPE_{kind.upper()}"}


def _call_class() -> Any:
    messages: list[Raw] = [
        {"name": name, "field": [_field(text) for text in fields.split(",")]}
        for name, fields in _MESSAGES.items()
    ]
    for name, numbers in _ENUMS.items():  # Each in a message, or their values' names would clash.
        values = [{"name": value, "number": number} for value, number in numbers.items()]
        messages.append({"name": name, "enum_type": [{"name": "Enum", "value": values}]})
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorProto(name="launch.proto", message_type=messages))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Call"))


_Call = _call_class()


def encode(call: Raw) -> tuple[str, bytes]:
    """Its media type and its bytes."""
    if call["type"] == "ACCEPT":
        # A group's own block, or an offer, may have other fields. And only of JSON does the master
        # say what is wrong with it.
        with suppress(EncodeError, TypeError, ValueError):
            return "application/x-protobuf", _Call(**call).SerializeToString()
    return "application/json", json.dumps(call).encode()
