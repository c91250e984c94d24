"""Ways for the fake cluster to misbehave."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Faults:
    """Chances are per launch, from 0 to below 1; times are in seconds. One seed gives one run."""

    seed: int = 0
    rescind: float = 0.0  # The offer is rescinded while the launch is on its way.
    refuse: float = 0.0  # The node refuses the launch.
    drop: float = 0.0  # The launch never arrives.
    crash: float = 0.0  # The executor exits with code 1 before its time.
    lose_node: float = 0.0  # The node is lost while the executor runs.
    node_downtime: float = 300.0
    launch_delay: float = 0.0  # The longest that a launch is on its way.
    update_delay: float = 0.0  # The longest that news of an executor is on its way.
    repeat: float = 0.0  # Per update: it arrives twice.

    def __post_init__(self) -> None:
        for name in ("rescind", "refuse", "drop", "crash", "lose_node", "repeat"):
            if not 0 <= getattr(self, name) < 1:
                raise ValueError(f"{name} is a chance from 0 to below 1")
        for name in ("node_downtime", "launch_delay", "update_delay"):
            if not 0 <= getattr(self, name) < float("inf"):
                raise ValueError(f"{name} is a number of seconds, 0 or more")
