"""The settings of the service, which no decision depends on."""

from dataclasses import dataclass
from typing import Literal

from offerkit.model.fields import Period, Positive, Section, Text


@dataclass(frozen=True)
class ServerSettings(Section):
    tls_certificate: Text | None = None
    tls_key: Text | None = None  # Left out when the certificate's file holds the key too.
    open_reads: bool = False
    max_body_bytes: Positive = 4 << 20
    max_executors: Positive = 1_000_000  # Of all live applications together.
    keep_finished: Period = 7 * 86400.0
    check_invariants_every: Period = 60.0
    cluster_id: Text = "offerkit"
    partition_label: Text = "offerkit/partition"
    log_format: Literal["plain", "json"] = "plain"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
