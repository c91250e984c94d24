"""What the core tells a backend. Any command may be lost."""

import re

from msgspec import Struct

from offerkit.model.applications import Application, Group
from offerkit.model.runs import Attempt
from offerkit.model.selectors import Term

INSTANCE_LABEL = "offerkit/instance"
# Joined by dots, their values are the attempt's id.
ATTEMPT_LABELS = ("offerkit/run", "offerkit/group", "offerkit/index", "offerkit/attempt")


def variable_name(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", name.upper())


def peer_variables(group: str, attempt: Attempt) -> dict[str, str]:
    prefix = f"OFFERKIT_{variable_name(group)}"
    ports = {f"{prefix}_PORT_{variable_name(name)}": str(port) for name, port in attempt.ports}
    return {f"{prefix}_HOST": attempt.host, **ports}


class Launch(Struct, frozen=True, gc=False):
    """One attempt to start. Of `attempt`, only the id, number, node, devices and ports apply."""

    run: str
    application: Application
    group: Group
    index: int
    count: int  # Executors in the group.
    attempt: Attempt
    peers: dict[str, str] = {}  # Where the gang's groups are, as variables.
    workload: str | None = None  # An outside workload exists already, and only needs its node.
    user: str | None = None  # That of its queue, as the settings are now.

    def expand(self, texts: dict[str, str]) -> dict[str, str]:
        return {
            key: text.replace("{{APP_ID}}", self.run).replace("{{EXECUTOR_ID}}", str(self.index))
            for key, text in texts.items()
        }

    def labels(self, instance: str) -> dict[str, str]:
        values = (self.run, self.group.name, str(self.index), str(self.attempt.number))
        return {INSTANCE_LABEL: instance, **dict(zip(ATTEMPT_LABELS, values, strict=True))}

    def environment(self) -> dict[str, str]:
        return {
            **self.expand(self.group.process.env),
            **{f"PORT_{variable_name(name)}": str(port) for name, port in self.attempt.ports},
            **self.peers,
            "OFFERKIT_APP": self.application.name,
            "OFFERKIT_GROUP": self.group.name,
            "OFFERKIT_INDEX": str(self.index),
            "OFFERKIT_COUNT": str(self.count),
            "OFFERKIT_ATTEMPT": str(self.attempt.number),
        }


class Accept(Struct, frozen=True, gc=False):
    """Launches on one node. It spends exclusive offers, whose rest goes back at once."""

    node: str
    offers: tuple[str, ...]
    launches: tuple[Launch, ...]


class DeclineOffers(Struct, frozen=True, gc=False):
    """Gives back exclusive offers of one node and pool."""

    node: str
    offers: tuple[str, ...]
    refuse_for: float


class Kill(Struct, frozen=True):
    attempt: str  # Or an outside workload that has none.
    grace_period: float
    preempted: str | None = None  # Why, if it is an eviction.
    drain: bool = False  # It is to be carried out only if no disruption budget forbids it.


class Acknowledge(Struct, frozen=True, gc=False):
    receipt: str


class Revive(Struct, frozen=True):
    """Ends suppression and every refusal."""


class Suppress(Struct, frozen=True):
    """No more offers until `Revive`."""


class RevivePools(Struct, frozen=True):
    """As `Revive`, for these pools alone. It comes only where nodes have `parts`."""

    pools: tuple[str, ...]


class SuppressPools(Struct, frozen=True):
    pools: tuple[str, ...]


class Reconcile(Struct, frozen=True):
    """Asks for news of each attempt. One that the cluster does not know is `LOST`."""

    attempts: tuple[str, ...]


class Report(Struct, frozen=True):
    """Why an outside workload waits, for its owner and for autoscalers."""

    workload: str
    summary: str
    needs_node: bool  # A new node would help.


class Unmet(Struct, frozen=True):
    """So many executors of a submitted group wait, and new nodes would start them."""

    run: str
    application: Application
    group: Group
    count: int
    term: Term = ()  # What such a node must match for the rules that only the core knows.


class ShowDemand(Struct, frozen=True):
    """All that autoscalers should see, in place of the last. It needs `shows_demand`."""

    unmet: tuple[Unmet, ...]


class TearDown(Struct, frozen=True):
    """Leaves the cluster for good, which ends every executor. It is also the request for that."""


Command = (
    Accept
    | DeclineOffers
    | Kill
    | Acknowledge
    | Revive
    | Suppress
    | Reconcile
    | Report
    | TearDown
    | ShowDemand
    | RevivePools
    | SuppressPools
)
