"""Why an ask waits, and why offers were declined. The core's filters declare the reason codes."""

from typing import Literal

from msgspec import Struct

# What a summary has told in full: the obstacles, or the queue's limit.
Covers = Literal["obstacles", "queue_limit"] | None


class Obstacle(Struct, frozen=True):
    """The nodes that one reason rules out. Each node counts once, for its first reason."""

    reason: str
    subject: str  # The resource or port, where the reason has one.
    nodes: int
    text: str  # The three above, in words.

    def __str__(self) -> str:
        return self.text


class Wait(Struct, frozen=True):
    """Why one ask waits."""

    run: str
    application: str
    group: str
    count: int
    obstacles: tuple[Obstacle, ...]
    summary: str
    needs_node: bool  # A new node would help.
    summary_covers: Covers = None


class Decline(Struct, gc=False):
    """One line of the decline ledger."""

    node: str
    reason: str
    count: int
    last: float
    refused_until: float | None = None  # Standing offers are never refused.
    application: str | None = None  # The waiting application that it was last judged for.
