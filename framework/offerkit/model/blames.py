"""What is remembered of a run's failures on a node."""

from msgspec import Struct


class Blame(Struct, frozen=True):
    node: str
    run: str
    failures: int  # Since the run's last success there.
    until: float
    # Runs that share any of these are related. It is empty once anything has finished on the node.
    kin: tuple[str, ...]
    banned: bool  # The run is kept off the node, and does not just prefer others.
