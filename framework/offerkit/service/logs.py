"""The server's own log, on standard error."""

import json
import logging
from datetime import UTC, datetime

from msgspec import to_builtins

from offerkit.model.server_settings import ServerSettings

_PLAIN = "%(asctime)s %(levelname)s %(message)s"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {"time": time, "level": record.levelname.lower(), "logger": record.name}
        event = {"event": to_builtins(record.event)} if hasattr(record, "event") else {}
        return json.dumps(entry | {"message": super().format(record)} | event)


def start_logging(settings: ServerSettings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        _JsonFormatter() if settings.log_format == "json" else logging.Formatter(_PLAIN)
    )
    # Libraries stay at warnings whatever the level: their debug logs hold request bodies.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    # No format shows a line's caller, thread or process, and they are slow to find.
    logging._srcfile = None  # noqa: SLF001 - The logging HOWTO has this for the purpose.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    # A followed log is cut off on purpose when a term ends.
    logging.getLogger("uvicorn.error").addFilter(
        lambda record: "without completing response" not in str(record.msg)
    )
    for package in ("offerkit", "offerkit_fake", "offerkit_kubernetes", "offerkit_mesos"):
        logging.getLogger(package).setLevel(settings.log_level.upper())
