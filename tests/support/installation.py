"""Real servers that share one database, each through a cable of its own."""

from contextlib import closing

import pytest

from tests.labs.postgres.lab import Cable
from tests.support.waiting import eventually

# No test lasts so long, so a takeover shows that the lease was given up.
ENDLESS_LEASE = 3600


class Installation:
    def __init__(self, servers, postgres):
        self.postgres, self.name = postgres, postgres.new_database()
        self._servers, self._cables = servers, []

    def server(self, *flags, lease=3, **settings):
        cable = Cable(self.postgres.port)
        self._cables.append(cable)
        settings["server"] = {"lease_seconds": lease} | settings.get("server", {})
        url = self.postgres.url(self.name, cable.port)
        server = self._servers(*flags, "--database", url, **settings)
        server.cable = cable
        return server

    def pair(self, *flags, **settings):
        """A leader that is ready, and a standby that knows it."""
        leader = self.server(*flags, **settings).start()
        standby = self.server(*flags, **settings).start(ready=False)
        follows(standby, leader)
        return leader, standby

    def sql(self, text):
        return self.postgres.sql(text, self.name)

    def close(self):
        for cable in self._cables:
            cable.close()


@pytest.fixture
def installation(postgres, servers):
    with closing(Installation(servers, postgres)) as made:
        yield made


def follows(standby, leader):
    eventually(lambda: standby.http.get("/readyz").json().get("leader") == leader.url, 60)
