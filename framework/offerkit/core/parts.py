"""The parts of the core, wired together. Each knows only those built before it."""

from offerkit.core.asks import Placed
from offerkit.core.attempts import Attempts
from offerkit.core.declines import Judge, Ledger
from offerkit.core.endings import Endings
from offerkit.core.exclusive_offers import ExclusiveOffers
from offerkit.core.filters import Filters
from offerkit.core.interest import Interest
from offerkit.core.journal import Journal
from offerkit.core.lines import Lines
from offerkit.core.maintenance import Maintenance
from offerkit.core.mix import Mix
from offerkit.core.neighbours import Neighbours
from offerkit.core.obstacles import Obstacles
from offerkit.core.offers import Offers, StandingOffers
from offerkit.core.outside import Outside
from offerkit.core.planner import Planner
from offerkit.core.preemption import Preemption
from offerkit.core.promises import Promises
from offerkit.core.queues import Queues
from offerkit.core.reports import Reports
from offerkit.core.reservations import Reservations
from offerkit.core.runs import Runs
from offerkit.core.scoring import Leftover, Policy
from offerkit.core.set_aside import SetAside
from offerkit.core.table import NodeTable
from offerkit.core.usable import UsableGpu
from offerkit.model.capabilities import Capabilities
from offerkit.model.runs import RunState
from offerkit.model.settings import ScoringSettings, Settings


class Parts:
    def __init__(self, settings: Settings, capabilities: Capabilities) -> None:
        self.settings = settings
        self.capabilities = capabilities
        self.journal = journal = Journal()
        self.table = table = NodeTable()
        self.reloads = 0
        self.mix = Mix()
        self.queues = queues = Queues(table, settings.queues)
        self.set_aside = SetAside(journal, table, settings.failures)
        self.neighbours = Neighbours(table)
        self.filters = filters = Filters(journal, table, queues, self.set_aside, self.neighbours)
        self.lines = lines = Lines(table, filters)
        self.reservations = reservations = Reservations(
            journal, table, filters, lines, settings.reservations
        )
        self.promises = Promises(journal, table, queues, lines)
        self.planner = planner = Planner(
            journal, table, filters, reservations, self._policy(settings.scoring)
        )
        self.attempts = attempts = Attempts(
            journal, table, queues, self.set_aside, self.neighbours, settings.failures
        )
        self.runs = runs = Runs(
            journal, queues, lines, reservations, self.promises, attempts, self.mix, settings
        )
        self.endings = Endings(journal, runs, attempts)
        self.outside = Outside(journal, runs, attempts, self.endings)
        attempts.on_end = self._attempt_ended
        self.preemption = Preemption(
            journal, table, filters, lines, planner, attempts, runs, settings.preemption
        )
        self.maintenance = Maintenance(journal, table, attempts, settings.maintenance)
        self.obstacles = Obstacles(table, filters, reservations, planner)
        self.reports = Reports(journal, table, lines, self.obstacles)
        self.judge = Judge(lines, filters, self.obstacles)
        self.ledger = ledger = Ledger(journal)
        self.interest = Interest(journal, table, filters, lines, ledger, settings.offers)
        self.offers: Offers = (
            ExclusiveOffers(journal, table, ledger, settings.offers)
            if capabilities.exclusive_offers
            else StandingOffers(journal, table, ledger)
        )

    def _policy(self, settings: ScoringSettings) -> Policy:
        if settings.policy == "usable-gpu":
            return UsableGpu(self.table, self.filters, self.mix)
        return Leftover(self.table, settings)

    def reload(self, settings: Settings) -> None:
        if settings.scoring != self.settings.scoring:
            self.planner.policy = self._policy(settings.scoring)
        self.settings = self.runs.settings = settings
        self.set_aside.settings = self.attempts.settings = settings.failures
        self.reservations.settings = settings.reservations
        self.preemption.settings = settings.preemption
        self.maintenance.settings = settings.maintenance
        self.interest.settings = settings.offers
        if isinstance(self.offers, ExclusiveOffers):
            self.offers.settings = settings.offers
        self.reloads += 1
        self.interest.state.wanted = True
        self._rebuild_queues()
        self.outside.review_queues()

    def recount(self) -> None:
        """After a change of nodes, an executor's GPUs may be of another model than was counted."""
        if any(queue.by_model for queue in self.queues.by_path.values()):
            self._rebuild_queues()

    def _rebuild_queues(self) -> None:
        self.queues.build(self.settings.queues)
        for run in self.runs.by_id.values():
            run.queue, run.usage = self.queues.get(run.record.application.queue), {}
            self.queues.set_running(run, run.record.state is RunState.RUNNING)
            for ask in run.asks.values():
                counts, ask.per_node = ask.per_node, {}
                for name, count in counts.items():
                    ask.count_on(self.table.node(name), count)
        for ask in self.promises.records:
            for node in ask.promised:
                ask.run.queue.count(ask.demand.amounts, node.node.gpu_model, 1)
        self.lines.regroup()

    def _attempt_ended(self, placed: Placed) -> None:
        (self.outside if placed.ask.workload else self.endings).attempt_ended(placed)
