"""All that the packages above share. It holds data, and no part that decides."""

from offerkit.core.state.accounts import Accounts
from offerkit.core.state.assumptions import Assumptions
from offerkit.core.state.blames import Blames
from offerkit.core.state.clock import Clock
from offerkit.core.state.dirty import Change, Dirty
from offerkit.core.state.fairness import Fairness
from offerkit.core.state.histogram import ShapeHistogram
from offerkit.core.state.holds import Holds
from offerkit.core.state.occupancy import Occupancy
from offerkit.core.state.outbox import Outbox
from offerkit.core.state.quarantine import Quarantine
from offerkit.core.state.queues import Queues
from offerkit.core.state.table import NodeTable
from offerkit.core.state.tenants import Tenants
from offerkit.model.capabilities import Capabilities
from offerkit.model.events import BudgetChanged, Spare, VolumeChanged
from offerkit.model.settings import Settings


class ClusterState:
    def __init__(self, settings: Settings, capabilities: Capabilities) -> None:
        self.settings = settings  # A reload replaces it, so nobody keeps a part of it.
        self.capabilities = capabilities
        self.clock = Clock()
        self.outbox = Outbox()
        self.dirty = Dirty({Change.RULES})
        self.volumes: dict[str, VolumeChanged] = {}
        self.spares: dict[str, tuple[Spare, ...]] = {}  # Of the volumes that have any.
        # Read these three freely, and change them only through `accounts`.
        self.table = NodeTable()
        self.tenants = Tenants(self.table)
        self.queues = Queues(settings.queues)
        self.occupancy = Occupancy(self.table, self.volumes)
        self.accounts = Accounts(self.table, self.queues, self.occupancy, self.dirty)
        self.assume = Assumptions(self.accounts, self.table, self.occupancy)
        self.holds = Holds(self.accounts)
        parts = (self.clock, self.outbox, self.dirty, self.table, self.accounts)
        self.blames = Blames(*parts)
        self.quarantine = Quarantine(*parts, self.blames)
        self.fairness = Fairness(self.clock, self.outbox, self.queues)
        self.histogram = ShapeHistogram()
        self.budgets: dict[str, BudgetChanged] = {}

    def set_settings(self, settings: Settings) -> None:
        self.settings = settings
        self.dirty.changes.add(Change.RULES)

    def set_volume(self, name: str, volume: VolumeChanged | None) -> None:
        self.volumes.pop(name, None)
        self.spares.pop(name, None)
        if volume:
            self.volumes[name] = volume
            if volume.spares:
                self.spares[name] = volume.spares
        self.occupancy.follow_volume(name)
        self.dirty.changes.add(Change.VOLUMES)

    def set_budget(self, name: str, budget: BudgetChanged | None) -> None:
        self.budgets.pop(name, None)
        if budget:
            self.budgets[name] = budget
        self.dirty.changes.add(Change.BUDGETS)
