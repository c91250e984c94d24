"""The soak on each real backend. The checks read the cluster's records, not offerkit's."""

import os

import pytest

from tests.soak.run import Soak
from tests.soak.servers import Servers

SEED = int(os.environ.get("SOAK_SEED", "1"))
FAULTS = int(os.environ.get("SOAK_FAULTS", "500"))

pytestmark = [pytest.mark.soak, pytest.mark.timeout(1800 + 15 * FAULTS)]


@pytest.fixture(params=["mesos", "kubernetes"])
def cluster(request):
    return request.getfixturevalue(f"on_{request.param}")


def test_standby(diary, database, cluster):
    servers = Servers(diary, cluster, database, [database.new_database()] * 2)
    Soak(diary, cluster, servers, SEED).run(FAULTS)


def test_sqlite(diary, cluster):
    Soak(diary, cluster, Servers(diary, cluster), SEED).run(min(FAULTS, 30))
