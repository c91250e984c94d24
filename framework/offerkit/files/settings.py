"""Settings files: the core's sections, the server's, and one for each installed backend."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, make_dataclass
from functools import cache
from typing import Any, NamedTuple

from offerkit.backend import load_plugin, plugin_names
from offerkit.files.doubts import Warnings, queue_doubts
from offerkit.files.origins import Origin, read_origin
from offerkit.files.source import FilePath
from offerkit.files.validation import validate_at
from offerkit.model.errors import InputError
from offerkit.model.server_settings import ServerSettings
from offerkit.model.settings import Settings


class SettingsFile(NamedTuple):
    core: Settings
    server: ServerSettings
    backends: dict[str, Any]
    path: FilePath | None
    origin: Origin
    warnings: list[str]

    @contextmanager
    def naming_lines(self) -> Iterator[None]:
        """Gives the file and line to a refusal whose `field` is a setting."""
        try:
            yield
        except InputError as error:
            if (error.field or "").partition(".")[0] not in self.origin.value:
                raise
            raise self.origin.mistake(str(error), error.field) from None


@cache
def settings_schema() -> Any:
    kinds = {name: load_plugin(name).settings for name in sorted(plugin_names())}
    sections = [(name, kind, kind()) for name, kind in ({"server": ServerSettings} | kinds).items()]
    return make_dataclass("SettingsEntry", sections, bases=(Settings,), frozen=True)


def _document(path: FilePath | None) -> Origin:
    documents = [] if path is None else list(read_origin(path).items())
    if len(documents) > 1:
        raise documents[1].mistake("a settings file has one document")
    return documents[0] if documents else Origin(path or "the settings", {})


def read_settings(path: FilePath | None) -> SettingsFile:
    origin = _document(path)
    sections = dict(vars(validate_at(settings_schema(), origin)))
    core = Settings(**{field.name: sections.pop(field.name) for field in fields(Settings)})
    warnings: list[str] = []
    Warnings(warnings.append).add(origin, queue_doubts(core.queues))
    return SettingsFile(core, sections.pop("server"), sections, path, origin, warnings)
