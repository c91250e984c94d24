import pytest

from offerkit.model.usage import report
from offerkit.service.events import read_page
from offerkit.service.usage import read_sums
from tests.support.supervised import Supervised
from tests.support.world import World


class StoredWorld(World):
    """Its usage and events are read back from the real store."""

    def __init__(self, database, *node_lists, **settings):
        super().__init__(*node_lists, **settings)
        self.store = Supervised(self, database).store
        self.database = database
        self.wait(0)

    def rows(self, by="queue", since=0.0):
        return report(read_sums(self.database, by, since, self.now), by)

    def usage(self, by="queue", since=0.0):
        """The GPU-hours and CPU-hours of each."""
        return {row[by]: (row["gpu_hours"], row["cpu_hours"]) for row in self.rows(by, since)}

    def events(self, application=None, node=None, since=None, kind=None):
        """Oldest first."""
        page = read_page(self.database, application, node, since, None, 10_000)
        return [event for event in reversed(page["events"]) if kind in (None, event["kind"])]

    def messages(self, *filters, **more):
        return [event["message"] for event in self.events(*filters, **more)]


@pytest.fixture
def stored(databases):
    return lambda *node_lists, **settings: StoredWorld(databases(), *node_lists, **settings)
