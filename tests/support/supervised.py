"""A world whose core is run as the service runs it: supervised, and through the real store."""

from offerkit.model.requests import Submit
from offerkit.service.database import Database
from offerkit.service.store import RecordStore
from offerkit.service.supervisor import Supervisor


class Supervised:
    """It stands in for the world's core."""

    def __init__(self, world, folder):
        self.world, self.store = world, RecordStore(Database(folder / "state.db"))
        self.supervisor = self._start()
        world.driver.core = self

    def _start(self):
        world = self.world
        return Supervisor(self.store, world.settings, world.cluster.capabilities, False, world.now)

    def restart(self):
        self.supervisor = self._start()
        self.world.cluster.connect()
        self.world.wait(0)

    def step(self, inputs, now):
        if submitted := [item.run for item in inputs if isinstance(item, Submit)]:
            self.store.save(submitted, (), now)
        step = self.supervisor.step(inputs, now)
        if step.records or step.notes:
            self.store.save(step.records, step.notes, now)
        return step

    def __getattr__(self, name):
        return getattr(self.supervisor.core, name)
