"""Working out the usage of the attempts that were stored before usage was."""

import msgspec

from offerkit.model.charges import charge_of
from offerkit.model.gpu_equivalents import GpuEquivalents
from offerkit.model.resources import GPU
from offerkit.model.runs import ON_NODE, Executor, Run
from offerkit.model.shapes import Shape, gpu_of
from offerkit.model.usage import Meter
from offerkit.service.database import Database
from offerkit.service.usage import add_spans

_MARK = "entries WHERE kind = 'server' AND key = 'usage to fill in'"
_EXECUTORS = "SELECT record FROM executors WHERE run = ?"
_REWRITE = "UPDATE executors SET record = ? WHERE run = ? AND grp = ? AND idx = ?"


def fill_in_usage(database: Database, gpu_equivalents: GpuEquivalents) -> bool:
    """Does nothing unless a migration has asked for it, and says if one has. All or nothing."""
    if not database.query(f"SELECT 1 FROM {_MARK}"):
        return False
    meter = Meter()
    with database.transaction() as connection:
        for (text,) in connection.execute("SELECT record FROM runs"):
            run = database.decode(text, Run)
            groups = {group.name: group for group in run.application.groups}
            for (record,) in list(connection.execute(_EXECUTORS, (run.id,))):
                executor = database.decode(record, Executor)
                group = executor.workload.group if executor.workload else groups.get(executor.group)
                if group is None:
                    raise database.damaged("its records disagree")
                _charge(executor, run, group.shape, gpu_equivalents, meter)
                if executor.state in ON_NODE:
                    charged = msgspec.json.encode(executor).decode()
                    connection.execute(_REWRITE, (charged, run.id, executor.group, executor.index))
            add_spans(connection, meter.take())
        connection.execute(f"DELETE FROM {_MARK}")
    return True


def _charge(
    executor: Executor, run: Run, shape: Shape, gpu_equivalents: GpuEquivalents, meter: Meter
) -> None:
    """Gives each attempt its charge, without a model, and meters those that have ended."""
    for attempt in executor.attempts:
        amounts = dict(shape.resources) | {GPU: gpu_of(shape, attempt.grants)}
        attempt.charge = charge_of(gpu_equivalents.counted(amounts))
        if attempt.end is not None:
            meter.add(run, attempt, attempt.end)
