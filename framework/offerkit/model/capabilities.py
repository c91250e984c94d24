"""What a backend can do. The core asks this, and never which backend it has."""

from msgspec import Struct


class Capabilities(Struct, frozen=True):
    gpu_shares: bool = False  # Of the GPUs that a node only counts.
    exclusive_offers: bool = False  # Holding an offer starves others.
    teardown: bool = False  # It registers with the cluster, and can undo that.
    shows_demand: bool = False  # It can show waiting executors to autoscalers.
    lists_devices: bool = False  # Its nodes may, so shares depend on what they list.
    tells_finishes: bool = False  # It never says `finished` of a process that a kill has reached.
