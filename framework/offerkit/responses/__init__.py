"""The JSON that each route answers with, for `offerkit.Client` and the OpenAPI document.

Amounts are thousandths of a CPU or GPU, bytes or counts, and times are Unix seconds. A later
release may add keys.
"""

from offerkit.responses.accounting import Event, Events, Usage, UsageRow
from offerkit.responses.applications import (
    Accepted,
    Attempt,
    Awaited,
    Brief,
    BriefAccepted,
    BriefRetried,
    DryRun,
    Executor,
    Page,
    Retried,
    Status,
)
from offerkit.responses.cluster import (
    Declines,
    Device,
    Node,
    NodeChange,
    NodeDetail,
    Nodes,
    Queue,
    Queues,
    Reservation,
    Reservations,
)
from offerkit.responses.derived import Decline, Explanation
from offerkit.responses.service import Error, Health, Pass, SignInCode, Snapshot, TornDown
from offerkit.responses.utilisation import Overview, Partition, Utilization

__all__ = [
    "Accepted",
    "Attempt",
    "Awaited",
    "Brief",
    "BriefAccepted",
    "BriefRetried",
    "Decline",
    "Declines",
    "Device",
    "DryRun",
    "Error",
    "Event",
    "Events",
    "Executor",
    "Explanation",
    "Health",
    "Node",
    "NodeChange",
    "NodeDetail",
    "Nodes",
    "Overview",
    "Page",
    "Partition",
    "Pass",
    "Queue",
    "Queues",
    "Reservation",
    "Reservations",
    "Retried",
    "SignInCode",
    "Snapshot",
    "Status",
    "TornDown",
    "Usage",
    "UsageRow",
    "Utilization",
]
