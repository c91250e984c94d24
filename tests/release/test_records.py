"""The keys, types and defaults of stored JSON. Class names and field order are not stored."""

import ast

import msgspec
from msgspec import inspect

from offerkit.model.events import ExecutorChanged
from offerkit.model.runs import WrittenOff
from offerkit.model.state import VERSION, State
from offerkit_fake.machine import Task
from tests.release.pinning import check, members
from tests.support.commands import ROOT

# A snapshot's state holds every other record of the database.
ROOTS = {"state": State, "written off": WrittenOff, "fake task": Task, "fake end": ExecutorChanged}
GROUP = "state.runs.application.groups"
RULES = f"{GROUP}.shape.rules"
# One way to each record.
PATHS = [
    *ROOTS,
    *(f"state.{key}" for key in ("nodes", "nodes.taints", "others", "room_age", "occupants")),
    *(f"state.{key}" for key in ("occupants.presence", "volumes", "budgets", "cordons", "fit")),
    *(f"state.{key}" for key in ("reservations", "promises", "runs", "runs.application")),
    *(f"state.executors{key}" for key in ("", ".attempts", ".attempts.stop", ".workload")),
    "state.executors.workload.identity",
    *(f"{GROUP}{key}" for key in ("", ".process", ".process.mounts", ".shape", ".shape.rules")),
    *(f"{RULES}.{key}" for key in ("node_terms", "preferences", "tolerations", "constraints")),
    *(f"{RULES}.{key}" for key in ("affinity", "affinity.selector", "spread", "host_ports")),
]


def inner_types(kind):
    names = ("item_type", "value_type")
    single = [getattr(kind, name) for name in names if hasattr(kind, name)]
    return [*single, *getattr(kind, "item_types", ()), *getattr(kind, "types", ())]


def json_type(kind):
    inner = list(map(json_type, inner_types(kind)))
    match kind:
        case inspect.StructType():
            return "array" if kind.array_like else "record"
        case inspect.UnionType():
            return "|".join(inner)
        case inspect.DictType():
            return f"map({inner[0]})"
        case inspect.TupleType():
            return f"({' '.join(inner)})"
        case inspect.CollectionType():
            return f"list({inner[0]})"
        case inspect.EnumType():
            return "str"
    return type(kind).__name__.removesuffix("Type").lower().replace("none", "null")


def record_in(kind):
    while not isinstance(kind, inspect.StructType):
        kind = inner_types(kind)[0]
    return kind


def field_at(path):
    root, *keys = path.split(".")
    kind = inspect.type_info(ROOTS[root])
    for key in keys:
        kind = {field.encode_name: field.type for field in record_in(kind).fields}[key]
    return kind


def describe(field):
    if field.required:
        return json_type(field.type)
    value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    plain = isinstance(value, msgspec.Struct) and value == type(value)()
    return (
        f"{json_type(field.type)} = {'defaults' if plain else msgspec.json.encode(value).decode()}"
    )


def keys(record):
    """A new key without a default would keep every old record from being read."""
    required = sorted(field.encode_name for field in record.fields if field.required)
    return {"(required)": " ".join(required)} | {f.encode_name: describe(f) for f in record.fields}


def test_records_keep_their_keys_and_defaults():
    enums = ("state.runs.state", "state.executors.state")
    check(
        "records",
        {"version": VERSION}
        | {path: keys(record_in(field_at(path))) for path in PATHS}
        | {path: members(member.value for member in field_at(path).cls) for path in enums},
    )


def test_the_names_that_only_a_real_cluster_would_show_are_still_in_their_backends():
    for package, names in {
        "offerkit_kubernetes": {"lease holder", "offerkit/attempt-id"},
        "offerkit_mesos": {"framework id", "OFFERKIT_MESOS_SECRET"},
    }.items():
        trees = [ast.parse(p.read_text()) for p in (ROOT / "backends" / package).rglob("*.py")]
        nodes = [node for tree in trees for node in ast.walk(tree)]
        assert names - {node.value for node in nodes if isinstance(node, ast.Constant)} == set()
