"""The public Python names: where they are imported from, and how they are called."""

import inspect
from enum import Enum
from importlib import import_module
from importlib.metadata import entry_points
from typing import Literal, get_args, get_origin

import msgspec

from offerkit.model.commands import Command
from offerkit.model.events import Event
from tests.release.pinning import check, members, type_name

PUBLIC = {
    "offerkit": "InputError simulate",
    "offerkit_fake": "Faults",
    "offerkit.backend": """Backend Bounds Emit Logs Plugin Store VirtualCluster
        each_group instance_id load_plugin plugin_names start_thread""",
    "offerkit.model.applications": "Application Group Mount OnFailure Process",
    "offerkit.model.capabilities": "Capabilities",
    "offerkit.model.commands": """Accept Acknowledge Command DeclineOffers Kill Launch Reconcile
        Report Revive Suppress TearDown""",
    "offerkit.model.constraints": "Constraint",
    "offerkit.model.errors": "InputError NotFoundError OperationError",
    "offerkit.model.events": """BudgetChanged BudgetRemoved Connected Disconnected Event
        ExecutorChanged NodeChanged NodeRemoved OccupantChanged OccupantRemoved OfferRescinded
        VolumeChanged VolumeRemoved WorkloadSeen WorkloadWithdrawn""",
    "offerkit.model.fields": "Section",
    "offerkit.model.neighbours": "HostPort Identity Nearby Presence Selector Spread",
    "offerkit.model.nodes": "Node Offer",
    "offerkit.model.outside": "Workload",
    "offerkit.model.runs": "Attempt ExecutorState Stop",
    "offerkit.model.selectors": "Preference Requirement Taint Toleration",
    "offerkit.model.shapes": "Rules Shape",
    "offerkit.model.state": "Taken",
}


def default_text(value):
    if isinstance(value, msgspec.Struct) and value == type(value)():
        return f"{type(value).__name__}()"
    return repr(value.value if isinstance(value, Enum) else value)


def call(function, factories=()):
    """Anything that a caller must pass is one text, so that nothing can be added to it."""
    required, optional, keywords, choices = [], [], {}, {}
    signature = inspect.signature(function, eval_str=True)
    for name, parameter in signature.parameters.items():
        if name == "self":
            continue
        text = type_name(parameter.annotation)
        if get_origin(parameter.annotation) is Literal:
            choices[name] = members(get_args(parameter.annotation))
        named = parameter.kind is parameter.KEYWORD_ONLY
        if parameter.default is parameter.empty:
            required.append(f"{'*' * named}{name} {text}")
            continue
        text += f" = {default_text(factories[name]() if name in factories else parameter.default)}"
        keywords.update({name: text}) if named else optional.append(f"{name} {text}")
    found = {"optional": optional, "keywords": keywords, "choices": choices}
    if inspect.isfunction(function):
        found["returns"] = type_name(signature.return_annotation)
    return {"required": ", ".join(required)} | {key: value for key, value in found.items() if value}


def methods(kind):
    public = {name: value for name, value in vars(kind).items() if not name.startswith("_")}
    return {
        f"{name}()": call(value) if inspect.isfunction(value) else "property"
        for name, value in public.items()
        if inspect.isfunction(value) or isinstance(value, property)
    }


def describe_class(kind):
    if issubclass(kind, Enum):
        return {member.name: member.value for member in kind}
    if issubclass(kind, Exception):
        own = call(kind.__init__) if "__init__" in vars(kind) else {}
        return {"is": members(base.__name__ for base in kind.__mro__[1:-2])} | own
    if issubclass(kind, msgspec.Struct):
        fields = msgspec.structs.fields(kind)
        factories = {f.name: f.default_factory for f in fields if callable(f.default_factory)}
        return call(kind, factories) | methods(kind)
    if hasattr(kind, "__abstractmethods__"):
        return {"abstract": " ".join(sorted(kind.__abstractmethods__))} | methods(kind)
    return call(kind)


def describe(value):
    if value in (Event, Command):
        return members(member.__name__ for member in get_args(value))
    if inspect.isclass(value):
        return describe_class(value)
    return call(value) if inspect.isfunction(value) else type_name(value)


def test_public_names_keep_their_paths_fields_and_signatures():
    check(
        "python",
        {
            module: {name: describe(getattr(import_module(module), name)) for name in names.split()}
            for module, names in PUBLIC.items()
        },
    )


def test_the_backend_module_keeps_the_types_that_it_names():
    backend = import_module("offerkit.backend")
    named = "Application Attempt Capabilities Command Event Group InputError Launch Node Taken"
    assert [name for name in named.split() if not hasattr(backend, name)] == []


def test_backends_are_found_in_their_entry_point_group():
    backend = import_module("offerkit.backend")
    assert backend.ENTRY_POINTS == "offerkit.backends"
    for name in ("fake", "kubernetes", "mesos"):
        assert entry_points(group="offerkit.backends")[name].load() is backend.load_plugin(name)
