"""Handing each event and request of a step to the part that it is for."""

from collections.abc import Callable
from typing import Any

from offerkit.core.engine.wiring import Wiring
from offerkit.core.lifecycle.reruns import rerun
from offerkit.core.lifecycle.scaling import scale
from offerkit.model import events
from offerkit.model.applications import Application
from offerkit.model.commands import TearDown
from offerkit.model.errors import ConflictError, InputError, quote
from offerkit.model.nodes import Cordon, Offer
from offerkit.model.requests import BareRequest, KillRun, Reload, Retry, Scale, Submit
from offerkit.model.resources import GPU, MILLI
from offerkit.model.runs import ExecutorState, Run, RunState
from offerkit.model.settings import Settings

Reply = Run | Cordon | Reload | TearDown | InputError


class Inputs:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._cluster = cluster = wiring.cluster
        self.on_event: dict[type, Callable[[Any], None]] = {
            events.Connected: self._connect,
            events.Disconnected: self._disconnect,
            events.NodeChanged: lambda event: wiring.maintenance.put(event.node),
            events.NodeRemoved: self._remove_node,
            Offer: wiring.offers.add,
            events.OfferRescinded: lambda event: wiring.offers.rescind(event.node, event.offer),
            events.WorkloadSeen: wiring.external.seen,
            events.WorkloadWithdrawn: lambda event: wiring.external.withdraw(event.workload),
            events.OccupantChanged: lambda e: cluster.accounts.put_occupant(
                e.id, e.node, e.presence
            ),
            events.OccupantRemoved: lambda event: cluster.accounts.remove_occupant(event.id),
            events.MemberFinished: wiring.external.gangs.add_finished,
            events.MemberRemoved: lambda event: wiring.external.gangs.remove_finished(event.id),
            events.ControllerChanged: lambda e: wiring.external.runs.set_controller(e.id, e.state),
            events.ControllerRemoved: lambda e: wiring.external.runs.set_controller(e.id, None),
            events.BudgetChanged: lambda event: cluster.set_budget(event.name, event),
            events.BudgetRemoved: lambda event: cluster.set_budget(event.name, None),
            events.VolumeChanged: lambda event: cluster.set_volume(event.name, event),
            events.VolumeRemoved: lambda event: cluster.set_volume(event.name, None),
        }

    def check(self, application: Application) -> None:
        """Raises `InputError` for what could never be taken."""
        most = self._cluster.queues.leaf(application.queue).settings.max_priority
        if most is not None and application.priority > most:
            message = f"queue {application.queue} allows a priority of at most {most}"
            raise InputError(message, "priority")
        for place, group in enumerate(application.groups):
            gpu = dict(group.shape.resources).get(GPU, 0)
            if gpu % MILLI and (cause := self._why_no_shares()):
                message = f"{cause}; ask for whole GPUs"
                raise InputError(message, f"executors[{place}].resources.gpu")

    def _why_no_shares(self) -> str | None:
        capabilities = self._cluster.capabilities
        if not (capabilities.gpu_shares or capabilities.lists_devices):
            return "this backend has no GPU shares"
        listed = list(self._cluster.table.listing.values())  # At once, since other threads ask.
        unknown = not self._wiring.contact.connected
        if capabilities.gpu_shares or unknown or any(each.shares_gpus for each in listed):
            return None
        return "this cluster has no GPU shares, as no node lists a GPU that can be shared"

    def reply(self, request: BareRequest) -> Reply:
        """Carries a request out, or returns why not."""
        try:
            match request:
                case Submit(run):
                    return self._submit(run)
                case KillRun(name, run_id):
                    return self._kill(name, run_id)
                case Scale():
                    return scale(request, self._wiring.runs, self._cluster)
                case Retry(run):
                    self.check(run.application)
                    return rerun(request, self._wiring.runs, self._cluster)
                case Cordon():
                    return self._wiring.maintenance.set(request)
                case Reload(settings):
                    self._reload(settings)
                case TearDown():
                    self._tear_down()
        except InputError as refusal:
            return refusal
        return request

    def _submit(self, run: Run) -> Run:
        self.check(run.application)
        if (name := run.application.name) in self._wiring.runs.by_name:
            raise ConflictError(f"a live application is named {quote(name)}", "name")
        self._wiring.runs.add(run)
        self._cluster.outbox.record(run)
        return run

    def _kill(self, name: str, run_id: str | None) -> Run:
        run = self._wiring.runs.find(name, run_id)
        if run.record.outside:
            self._wiring.external.kill(run)
        else:
            self._wiring.runs.end(run, RunState.KILLED, None)
        return run.record

    def _reload(self, settings: Settings) -> None:
        wiring = self._wiring
        self._cluster.set_settings(settings)
        wiring.maintenance.follow_settings()
        runs = wiring.runs.by_id.values()
        self._cluster.accounts.set_gpu_equivalents(settings.gpu_equivalents, runs)
        self._cluster.accounts.recount(settings.queues, runs)
        for allocation in self._cluster.accounts.allocations.values():
            wiring.attempts.follow_charge(allocation)
        self._cluster.fairness.follow_queues()
        wiring.scorer.follow_settings()
        wiring.pending.regroup()
        wiring.reservations.limits.follow_queues()
        wiring.external.review_queues()
        wiring.offers.ask_again()

    def _tear_down(self) -> None:
        wiring, cluster = self._wiring, self._cluster
        if not cluster.capabilities.teardown:
            raise InputError("this backend has no registration to tear down")
        if not wiring.contact.ready:
            raise ConflictError("the server is not connected to the cluster")
        for run in [run for run in wiring.runs.by_id.values() if run.record.ended is None]:
            wiring.runs.end(run, RunState.KILLED, "torn down")
        for allocation in list(cluster.accounts.allocations.values()):
            wiring.statuses.end(allocation, ExecutorState.KILLED, None)
        cluster.outbox.commands = [TearDown()]

    def _connect(self, event: events.Connected) -> None:
        self._wiring.external.keep_only(event.workloads)
        self._wiring.statuses.connect()
        self._wiring.maintenance.drains.connect()
        self._wiring.demand.connect()
        self._wiring.offers.connect()

    def _disconnect(self, event: events.Disconnected) -> None:
        self._wiring.contact.disconnect()
        self._wiring.offers.disconnect()

    def _remove_node(self, event: events.NodeRemoved) -> None:
        wiring, name = self._wiring, event.node
        if node := self._cluster.table.find(name):
            for allocation in list(node.allocations.values()):
                wiring.statuses.lose_with_node(allocation)
            if node.reservation:
                wiring.reservations.release(node.reservation, "node lost")
            for ask in list(node.nominated):
                wiring.nominations.drop(ask)
        wiring.offers.rescind(name)
        self._cluster.quarantine.lift(name)
        wiring.ledger.forget(name)
        wiring.maintenance.remove(name)
        self._cluster.accounts.remove_node(name)
