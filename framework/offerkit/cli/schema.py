"""`offerkit schema`."""

import json
from enum import StrEnum


class FileKind(StrEnum):
    CLUSTER = "cluster"
    WORKLOAD = "workload"
    SETTINGS = "settings"


def schema(kind: FileKind) -> None:
    """Print the JSON Schema of a kind of file, for editors."""
    from offerkit.files.applications import ApplicationEntry
    from offerkit.files.clusters import ClusterEntry
    from offerkit.files.settings import settings_schema
    from offerkit.files.validation import adapter

    entries = {"cluster": ClusterEntry, "workload": ApplicationEntry, "settings": settings_schema()}
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    print(json.dumps(heading | adapter(entries[kind]).json_schema(), indent=1))
