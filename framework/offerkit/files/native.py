"""Files in a backend's own format, such as kubectl's, through the reader that it registers."""

from collections.abc import Mapping
from typing import Any

from offerkit.backend import load_plugin, plugin_names
from offerkit.files.documents import typed
from offerkit.files.source import FilePath, mistake
from offerkit.model.errors import InputError
from offerkit.model.events import Event

Sections = Mapping[str, Any]  # The backends' settings, by name.


def read_native(path: FilePath, documents: list[Any], sections: Sections) -> list[Event] | None:
    """`None` for a file of offerkit's own, and for one that no backend knows."""
    first = documents[0] if documents else None
    if not isinstance(first, dict) or first.keys() & {"nodes", "name", "executors"}:
        return None
    for name in sorted(plugin_names()):
        plugin = load_plugin(name)
        if plugin.read_file:
            try:
                events = plugin.read_file(sections.get(name) or plugin.settings(), typed(documents))
            except InputError as error:
                raise mistake(path, None, str(error)) from None
            if events is not None:
                return events
    return None
