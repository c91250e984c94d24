"""What keeps a server that answers from being simply live."""

from collections.abc import Iterator

from offerkit.backend import Backend
from offerkit.model.durations import show_duration, time_since
from offerkit.model.errors import OperationError
from offerkit.model.explanations import PAUSED
from offerkit.service.inbox import StorageError
from offerkit.service.loop import Loop

_LATE = 4.0  # Seconds, as the page allows the server.


def notices(
    loop: Loop, backend: Backend, paused: bool, database_trouble: str | None, now: float
) -> Iterator[tuple[str, str]]:
    """Each in a word or two and in full, the gravest first."""
    if trouble := loop.store_trouble():
        kind = "cannot store" if isinstance(trouble, OperationError) else "out of disk"
        yield kind, f"Nothing is scheduled or recorded: {StorageError(trouble)}."
    elif database_trouble:
        yield "database trouble", f"The server may soon stop leading: {database_trouble}."
    if lost := loop.lost:
        since, why = lost
        text = f"The server has been disconnected from the cluster for {time_since(since, now)}"
        yield "disconnected", f"{text}{f' ({why})' if why else ''}. This is what it last knew."
    elif (silence := backend.silent_for()) > _LATE:
        text = f"The cluster has not answered the server for {show_duration(silence)}."
        yield "cluster silent", f"{text} This is what it last knew."
    elif not loop.ready:
        yield "connecting", "The server has yet to learn from the cluster what runs there."
    if paused:
        yield "paused", PAUSED
    if fault := loop.unhealthy():
        yield "unhealthy", f"The server is unhealthy: {fault}."
