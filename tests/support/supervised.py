"""A world whose core is run as the service runs it: supervised, and through the real store."""

from msgspec.structs import replace

from offerkit.model import journal
from offerkit.model.requests import Retry, Submit
from offerkit.service.binding import bind_again
from offerkit.service.database import Database
from offerkit.service.sqlite import SqliteDatabase
from offerkit.service.store import RecordStore
from offerkit.service.supervisor import Supervisor


class Supervised:
    """It stands in for the world's core."""

    def __init__(self, world, place):
        """`place` is a database, or a folder for one."""
        database = place if isinstance(place, Database) else SqliteDatabase(place / "state.db")
        self.world, self.store = world, RecordStore(database)
        self.supervisor = self._start()
        world.driver.core = self

    def _start(self):
        world = self.world
        return Supervisor(self.store, world.settings, world.cluster.capabilities, False, world.now)

    def restart(self):
        self.supervisor = self._start()
        self._follow_records()
        self.world.cluster.connect()
        self.world.wait(0)

    def retry(self, name):
        history = self.store.history
        run, executors = history.with_executors(history.run(name))
        self.world.request(Retry(run, tuple(executors), bind_again(run, history)))

    def _follow_records(self):
        """Has the world's history watch the new core's records, in place of the old one's."""
        history, state = self.world.history, self.view.state(self.world.now)
        for attempt in (each for executor in state.executors for each in executor.attempts):
            if placement := history.placements.get(attempt.id):
                history.placements[attempt.id] = replace(placement, attempt=attempt)
        history.runs.update((run.id, run) for run in state.runs)
        ended = [record for record in history.reservations.values() if record.end is not None]
        history.reservations = {id(record): record for record in (*ended, *state.reservations)}

    def step(self, inputs, now):
        if submitted := [item.run for item in inputs if isinstance(item, Submit)]:
            self.store.save([*submitted, *map(journal.submitted, submitted)], (), now)
        step = self.supervisor.step(inputs, now)
        if step.records or step.notes:
            self.store.save(step.records, step.notes, now)
        return step

    def __getattr__(self, name):
        return getattr(self.supervisor.core, name)
