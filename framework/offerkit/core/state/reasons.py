"""Why a node does not take an ask, as types. Code tests these, and never a message.

A filter declares its own reason. Those here belong to no filter.
"""

from typing import NamedTuple


class Reason(NamedTuple):
    code: str  # Public: it is in routes, snapshots and a metric's label.
    phrase: str = ""  # Completes "3 nodes …", with `{}` for the subject.
    lasting: bool = False  # It stands until the node or the asks change, so refusals are long.
    remote: bool = False  # A change on another node can lift it, which calls for a revive.


class Cause(NamedTuple):
    reason: Reason
    subject: str = ""  # The resource, port or volume, where the reason has one.

    def __str__(self) -> str:
        return self.reason.phrase.format(self.subject)


class Blocked(NamedTuple):
    """What keeps an ask off every node, however much is free."""

    text: str
    never: bool = False  # Only other settings would lift it.
    needs_node: bool = False  # A new node might lift it.
    by_quota: bool = False


TOO_FULL = Reason("too-full", "with too little free {}")
DEVICES_TAKEN = TOO_FULL._replace(phrase="without free devices that suit {}")
RESERVED = Reason("reserved", "reserved for another ask")
NOT_OFFERED = Reason("not-offered", "not on offer at the moment")
# These only explain a declined offer.
GANG = Reason("gang")
HELD_TOO_LONG = Reason("held-too-long")
NOTHING_WANTED = Reason("nothing-wanted", lasting=True)
PAUSED = Reason("paused", lasting=True)

OWN_REASONS = (NOTHING_WANTED, PAUSED, GANG, TOO_FULL, RESERVED, NOT_OFFERED, HELD_TOO_LONG)
