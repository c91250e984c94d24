"""The settings of the service, which no decision depends on."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge

from offerkit.model.errors import FieldError
from offerkit.model.fields import AbsolutePath, Period, Positive, Section, Text

ADMIN = "admin"  # Whose the server's own token is.


@dataclass(frozen=True)
class UserSettings(Section):
    name: Text
    token_file: Text
    queues: tuple[Text, ...] = ()
    admin: bool = False


@dataclass(frozen=True)
class ServerSettings(Section):
    tls_certificate: Text | None = None
    tls_key: Text | None = None  # Left out when the certificate's file holds the key too.
    users: tuple[UserSettings, ...] = ()
    allowed_mounts: tuple[AbsolutePath, ...] = ()
    open_reads: bool = False
    max_body_bytes: Positive = 4 << 20
    max_executors: Positive = 1_000_000  # Of all live applications together.
    keep_finished: Period = 7 * 86400.0
    check_invariants_every: Period = 60.0
    cluster_id: Text = "offerkit"
    partition_label: Text = "offerkit/partition"
    log_format: Literal["plain", "json"] = "plain"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    max_events: Positive = 100_000
    max_usage_rows: Positive = 200_000  # Of each precision: exact, by hour and by day.
    lease_seconds: Annotated[Positive, Ge(3)] = 10  # Of the leader, on a shared database.

    def __post_init__(self) -> None:
        names = [ADMIN]
        for place, user in enumerate(self.users):
            # The owners of outside workloads have a colon.
            if user.name in names or ":" in user.name:
                raise FieldError(f"{user.name!r} is taken, or has a colon", "users", place, "name")
            names.append(user.name)
