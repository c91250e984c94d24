"""Entering each request in the journal, unless it was refused or changed nothing."""

from offerkit.core.engine.inputs import Inputs, Reply
from offerkit.core.engine.wiring import Wiring
from offerkit.model.commands import TearDown
from offerkit.model.errors import InputError
from offerkit.model.journal import Entry, Kind, about
from offerkit.model.nodes import Cordon
from offerkit.model.requests import BareRequest, KillRun, Request, Retry, Scale, Signed


class Audit:
    def __init__(self, wiring: Wiring, inputs: Inputs) -> None:
        self._wiring = wiring
        self._inputs = inputs
        self._torn_down = False

    def reply(self, request: Request) -> Reply:
        """Has a request carried out. Its entry goes before those of its consequences."""
        bare, by = (request.request, request.by) if isinstance(request, Signed) else (request, "")
        entries = self._wiring.cluster.outbox.journal.entries
        entry, place = self._entry_for(bare, by), len(entries)
        reply = self._inputs.reply(bare)
        if entry and not isinstance(reply, InputError):
            entries.insert(place, entry)
            self._torn_down |= entry.kind is Kind.TORN_DOWN
        return reply

    def _entry_for(self, request: BareRequest, by: str) -> Entry | None:
        runs, now = self._wiring.runs.by_name, self._wiring.cluster.clock.now
        match request:
            case KillRun(name) if run := runs.get(name):
                return about(run.record, now, Kind.KILLED, request.by)
            case Scale(name, group, count, remove) if run := runs.get(name):
                if group in run.asks and (remove or run.asks[group].count != count):
                    more = {"group": group, "executors": count}
                    return about(run.record, now, Kind.SCALED, request.by, **more)
            case Retry(record):
                return about(record, now, Kind.RETRIED, request.by)
            case Cordon(node, closed, drain) if self._changes(request):
                kind = (Kind.DRAINED if drain else Kind.CORDONED) if closed else Kind.UNCORDONED
                return Entry(now, kind, by or None, nodes=[node])
            case TearDown() if not self._torn_down:
                return Entry(now, Kind.TORN_DOWN, by or None)
        return None

    def _changes(self, cordon: Cordon) -> bool:
        standing = self._wiring.maintenance.cordons.get(cordon.node)
        if cordon.closed:
            return cordon != standing
        cluster = self._wiring.cluster
        bans = (blame.banned for blame in cluster.blames.by_node.get(cordon.node, {}).values())
        return standing is not None or cordon.node in cluster.quarantine.until or any(bans)
