"""Files in a backend's own format, such as kubectl's, through the reader that it registers."""

from collections.abc import Callable, Mapping
from typing import Any

from offerkit.backend import load_plugin, plugin_names
from offerkit.files.documents import read_documents, typed
from offerkit.files.origins import Origin
from offerkit.files.source import FilePath
from offerkit.model.errors import InputError
from offerkit.model.events import Event

Sections = Mapping[str, Any]  # The backends' settings, by name.


def read_native(
    file: Origin, sections: Sections, cluster: FilePath | None = None
) -> list[Event] | None:
    """`None` for a file of offerkit's own, and for one that no backend knows.

    With `cluster`, it is also `None` unless one backend reads the two files together.
    A backend's refusal may have a `field` such as `[0].items[3]`, which gives the line.
    """
    first = file.value[0] if file.value else None
    if not isinstance(first, dict) or first.keys() & {"nodes", "name", "executors"}:
        return None
    for name in sorted(plugin_names()):
        plugin = load_plugin(name)
        read: Callable[..., list[Event] | None] | None
        if read := plugin.read_on_cluster if cluster else plugin.read_file:
            beside = [typed(read_documents(cluster))] if cluster else []
            try:
                events = read(sections.get(name) or plugin.settings(), typed(file.value), *beside)
            except InputError as error:
                raise file.mistake(str(error), at=error.field or "") from None
            if events is not None:
                return events
    return None
