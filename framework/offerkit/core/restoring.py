"""Taking up the stored records of the runs that were live."""

from collections import defaultdict
from collections.abc import Iterable

from offerkit.core.asks import Ask
from offerkit.core.gangs import DeclaredGang
from offerkit.core.journal import Record
from offerkit.core.parts import Parts
from offerkit.model.nodes import Cordon
from offerkit.model.reservations import Promise, Reservation
from offerkit.model.runs import Executor, Run, WrittenOff


def restore(parts: Parts, records: Iterable[Record]) -> None:
    runs, promises = [], []
    executors: dict[str, list[Executor]] = defaultdict(list)
    reservations: dict[str, list[Reservation]] = defaultdict(list)
    for record in records:
        match record:
            case Run():
                runs.append(record)
            case Executor():
                executors[record.run].append(record)
            case Reservation():
                reservations[record.ask].append(record)
            case Promise():
                promises.append(record)
            case WrittenOff():
                parts.attempts.remember(record)
            case Cordon():
                parts.maintenance.cordons[record.node] = record
    for run in sorted(runs, key=lambda run: run.sequence):
        (parts.outside.restore if run.outside else parts.runs.add)(run, executors[run.id])
    asks, node = _asks(parts), parts.table.node
    for lead, held in reservations.items():
        parts.reservations.resume(
            asks[lead], [(node(r.node), [asks[m] for m in r.members], r) for r in held]
        )
    for promise in promises:
        parts.promises.make(asks[promise.ask], list(map(node, promise.nodes)), promise.until)


def _asks(parts: Parts) -> dict[str, Ask]:
    asks: list[Ask] = []
    for run in parts.runs.by_id.values():
        asks += run.asks.values()
        asks += run.gang.expected.values() if isinstance(run.gang, DeclaredGang) else ()
    return {ask.id: ask for ask in asks}
