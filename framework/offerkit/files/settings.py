"""Settings files: the core's sections, the server's, and one for each installed backend."""

from dataclasses import fields, make_dataclass
from functools import cache
from typing import Any, NamedTuple

from offerkit.backend import load_plugin, plugin_names
from offerkit.files.documents import line_of, read_documents
from offerkit.files.source import FilePath, mistake
from offerkit.files.validation import validate
from offerkit.model.server_settings import ServerSettings
from offerkit.model.settings import Settings


class SettingsFile(NamedTuple):
    core: Settings
    server: ServerSettings
    backends: dict[str, Any]
    path: FilePath | None


@cache
def settings_schema() -> Any:
    kinds = {name: load_plugin(name).settings for name in sorted(plugin_names())}
    sections = [(name, kind, kind()) for name, kind in ({"server": ServerSettings} | kinds).items()]
    return make_dataclass("SettingsEntry", sections, bases=(Settings,), frozen=True)


def read_settings(path: FilePath | None) -> SettingsFile:
    documents = [] if path is None else read_documents(path)
    if path is not None and len(documents) > 1:
        raise mistake(path, line_of(documents[1], []), "a settings file has one document")
    sections = dict(vars(validate(settings_schema(), documents[0] if documents else {}, path)))
    core = Settings(**{field.name: sections.pop(field.name) for field in fields(Settings)})
    return SettingsFile(core, sections.pop("server"), sections, path)
