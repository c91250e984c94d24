"""The parts of the core, wired together. Each knows only those built before it."""

from offerkit.core.asks import Placed
from offerkit.core.attempts import Attempts
from offerkit.core.declines import Judge, Ledger
from offerkit.core.exclusive_offers import ExclusiveOffers
from offerkit.core.filters import Filters
from offerkit.core.interest import Interest
from offerkit.core.journal import Journal
from offerkit.core.lines import Lines
from offerkit.core.maintenance import Maintenance
from offerkit.core.neighbours import Neighbours
from offerkit.core.obstacles import Obstacles
from offerkit.core.offers import Offers, StandingOffers
from offerkit.core.outside import Outside
from offerkit.core.planner import Planner
from offerkit.core.reports import Reports
from offerkit.core.reservations import Reservations
from offerkit.core.runs import Runs
from offerkit.core.scoring import Leftover
from offerkit.core.set_aside import SetAside
from offerkit.core.table import NodeTable
from offerkit.model.capabilities import Capabilities
from offerkit.model.settings import Settings


class Parts:
    def __init__(self, settings: Settings, capabilities: Capabilities) -> None:
        self.settings = settings
        self.capabilities = capabilities
        self.journal = journal = Journal()
        self.table = table = NodeTable()
        self.set_aside = SetAside(journal, table, settings.failures)
        self.neighbours = Neighbours(table)
        self.filters = filters = Filters(table, self.set_aside, self.neighbours)
        self.lines = lines = Lines(table, filters)
        self.reservations = Reservations(journal, table, filters, lines, settings.reservations)
        self.policy = Leftover(table, settings.scoring)
        self.planner = Planner(table, filters, self.reservations, self.policy)
        self.attempts = Attempts(journal, table, self.set_aside, self.neighbours, settings.failures)
        self.runs = Runs(journal, lines, self.reservations, self.attempts, settings.failures)
        self.maintenance = Maintenance(journal, table, self.attempts, settings.maintenance)
        self.outside = Outside(journal, self.runs, self.attempts)
        self.attempts.on_end = self._attempt_ended
        self.obstacles = Obstacles(table, filters, self.planner)
        self.reports = Reports(journal, table, lines, self.obstacles)
        self.judge = Judge(lines, filters, self.obstacles)
        self.ledger = ledger = Ledger(journal)
        self.interest = Interest(journal, table, filters, lines, ledger, settings.offers)
        self.offers: Offers = (
            ExclusiveOffers(journal, table, ledger, settings.offers)
            if capabilities.exclusive_offers
            else StandingOffers(journal, table, ledger)
        )

    def _attempt_ended(self, placed: Placed) -> None:
        (self.outside if placed.ask.workload else self.runs).attempt_ended(placed)
