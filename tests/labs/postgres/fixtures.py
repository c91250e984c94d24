import pytest

from tests.labs.common import unavailable
from tests.labs.postgres.lab import PROGRAMS, Postgres


def _lab():
    if not (PROGRAMS / "postgres").exists():
        unavailable("the PostgreSQL lab is not installed; run `make labs`")
    lab = Postgres()
    try:
        yield lab.start()
    finally:
        lab.remove()


@pytest.fixture(scope="session")
def postgres():
    """It is shared, so a test makes its own database there, and never stops it."""
    yield from _lab()


@pytest.fixture
def own_postgres():
    yield from _lab()
