from contextlib import closing

import pytest

from tests.support.installation import Installation


@pytest.fixture
def installation(postgres, servers):
    with closing(Installation(servers, postgres)) as made:
        yield made
