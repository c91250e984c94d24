"""The commands with their flags, and the keys of the three kinds of file."""

import json
from enum import EnumType

import typer

from offerkit.cli.main import app
from tests.release.pinning import check, members, type_name
from tests.support.commands import offerkit


def usage(command):
    required, optional, flags = [], [], {}
    for parameter in command.params:
        kind = parameter.type_descriptor.annotation
        choice = isinstance(kind, EnumType)
        text = "choice" if choice else type_name(kind)
        if parameter.param_type_name == "argument":
            (required if parameter.required else optional).append(f"{parameter.name} {text}")
        elif parameter.required:
            required.append(f"{parameter.opts[0]} {text}")
        else:
            default = getattr(parameter.default, "value", parameter.default)
            spellings = (*parameter.opts, *parameter.secondary_opts)
            flags |= dict.fromkeys(spellings, f"{text} = {default}")
        if choice:
            flags[f"{parameter.name} choices"] = members(member.value for member in kind)
    return {"required": ", ".join(required)} | ({"optional": optional} if optional else {}) | flags


def test_commands_keep_their_arguments_and_flags():
    main = typer.main.get_command(app)
    commands = {"offerkit": main, **main.commands}
    check("commands", {name: usage(command) for name, command in commands.items()})


def keys(schema, definitions, within=()):
    """Each key with its default. A section that holds itself, as a queue does, is shown once."""
    if reference := schema.get("$ref"):
        section = definitions[reference.rpartition("/")[2]]
        return {} if reference in within else keys(section, definitions, (*within, reference))
    found = {}
    for inner in (*schema.get("anyOf", ()), schema.get("items", {})):
        found |= keys(inner, definitions, within) if inner else {}
    for name, inner in schema.get("properties", {}).items():
        default = "required" if name in schema.get("required", ()) else inner.get("default")
        found[name] = keys(inner, definitions, within) or default
    return found


def test_files_keep_their_keys_and_defaults():
    kinds = ("cluster", "workload", "settings")
    schemas = {kind: json.loads(offerkit("schema", kind).stdout) for kind in kinds}
    check("files", {kind: keys(schema, schema["$defs"]) for kind, schema in schemas.items()})
