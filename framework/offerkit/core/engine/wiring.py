"""Making the core's parts. Each is given what it needs, and only parts made before it."""

from functools import partial

from offerkit.core.diagnose.demand import UnmetDemand
from offerkit.core.diagnose.diagnosis import Diagnosis
from offerkit.core.diagnose.reports import Reports
from offerkit.core.engine.pace import Pace
from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.lifecycle.attempts import Attempts
from offerkit.core.lifecycle.contact import Contact
from offerkit.core.lifecycle.external import External
from offerkit.core.lifecycle.failing_nodes import FailingNodes
from offerkit.core.lifecycle.maintenance import Maintenance
from offerkit.core.lifecycle.pipelines import Pipelines
from offerkit.core.lifecycle.retries import Retries
from offerkit.core.lifecycle.runs import Runs
from offerkit.core.lifecycle.status import StatusUpdates
from offerkit.core.offers.base import Offers
from offerkit.core.offers.declines import Judge, Ledger
from offerkit.core.offers.exclusive import ExclusiveOffers
from offerkit.core.offers.revive import ReviveManager
from offerkit.core.offers.standing import StandingOffers
from offerkit.core.pending.queue import PendingQueue
from offerkit.core.pending.sieve import Sieve
from offerkit.core.place.effort import Efforts
from offerkit.core.place.free import FreeRoom
from offerkit.core.place.gates import Gates
from offerkit.core.place.goal import Goals
from offerkit.core.preempt.evictor import Evictor
from offerkit.core.preempt.preemption import Preemption
from offerkit.core.preempt.recall import Recall
from offerkit.core.preempt.recent import RecentEvictions
from offerkit.core.preempt.search import Round
from offerkit.core.reserve.nominations import Nominations
from offerkit.core.reserve.reservations import Reservations
from offerkit.core.reserve.selection import NodeSelector
from offerkit.core.score.scorer import Scorer
from offerkit.core.state.cluster import ClusterState
from offerkit.model.capabilities import Capabilities
from offerkit.model.settings import Settings


class Wiring:
    """All the parts. It has no logic, and only `engine` and `explain` see it."""

    def __init__(self, settings: Settings, capabilities: Capabilities) -> None:
        self.cluster = cluster = ClusterState(settings, capabilities)
        cluster.accounts.set_gpu_equivalents(settings.gpu_equivalents, ())
        self.filters = filters = Pipeline(cluster)
        self.scorer = Scorer(cluster, filters)

        self.free = free = FreeRoom(cluster, filters, self.scorer)
        self.goals = goals = Goals(cluster, filters)
        self.gates = gates = Gates(cluster, filters, goals)
        self.efforts = efforts = Efforts(cluster)
        self.pending = pending = PendingQueue(cluster, filters)
        self.pace = Pace(cluster, pending)
        self.sieve = Sieve(cluster, filters, goals, efforts, pending)
        selector = NodeSelector(cluster, filters, goals, gates, efforts, pending)
        self.reservations = reservations = Reservations(
            cluster, filters, gates, efforts, pending, selector
        )
        self.nominations = nominations = Nominations(cluster, filters, pending)

        self.contact = contact = Contact()
        self.attempts = attempts = Attempts(cluster, contact)
        self.runs = runs = Runs(cluster, pending, reservations, nominations, attempts)
        self.pipelines = Pipelines(cluster, runs)
        retries = Retries(cluster, runs, attempts)
        self.external = External(cluster, filters, runs, attempts, retries)
        self.statuses = StatusUpdates(
            cluster, contact, attempts, retries, self.external, FailingNodes(cluster, filters)
        )
        self.maintenance = Maintenance(cluster, attempts, contact)

        self.evictions = evictions = RecentEvictions(cluster)
        self.new_round = partial(Round, free, goals, attempts, evictions)
        evictor = Evictor(cluster, runs, attempts, reservations, nominations, evictions)
        self.preemption = Preemption(
            cluster, gates, efforts, pending, evictor, self.new_round, selector
        )
        self.recall = Recall(cluster, gates, runs, evictor, self.new_round)
        self.diagnosis = Diagnosis(cluster, filters, gates, efforts, free, reservations)
        self.reports = Reports(cluster, pending, self.diagnosis)

        self.demand = UnmetDemand(cluster, pending, self.diagnosis)

        self.judge = Judge(pending, filters, self.diagnosis)
        self.ledger = ledger = Ledger(cluster.clock)
        self.offers: Offers = StandingOffers(cluster, ledger)
        if capabilities.exclusive_offers:
            revives = ReviveManager(cluster, filters, pending, ledger)
            self.offers = ExclusiveOffers(cluster, ledger, revives)
