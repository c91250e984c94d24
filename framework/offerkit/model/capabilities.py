"""What a backend can do. The core asks this, and never which backend it has."""

from msgspec import Struct


class Capabilities(Struct, frozen=True):
    gpu_shares: bool = False
    exclusive_offers: bool = False  # Holding an offer starves others.
    teardown: bool = False  # It registers with the cluster, and can undo that.
    shows_demand: bool = False  # It can show waiting executors to autoscalers.
