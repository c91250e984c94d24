"""Both kinds of database, so that one test runs on each."""

from contextlib import ExitStack, closing
from itertools import count

import pytest

from offerkit.service.postgres.address import Address
from offerkit.service.postgres.database import PostgresDatabase
from offerkit.service.postgres.lease import Candidate, Lease
from offerkit.service.sqlite import SqliteDatabase
from offerkit.service.term import Term, ticks

PATIENCE = 60


def take_over(url):
    """Takes the lease at once, whoever has it. Returns the term, which lasts, and its database."""
    address, term = Address(url), Term()
    with closing(Lease(address, PATIENCE)) as lease:
        assert lease.take(lease.read(), term.holder, Candidate(10))
    term.extend(ticks() + 3600)
    return term, PostgresDatabase(address, term)


def open_postgres(url):
    _, database = take_over(url)
    database.migrate()
    return database


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def new_url(request):
    """Makes the URL of an empty database, or None where the test is to use SQLite."""
    if request.param == "sqlite":
        return lambda: None
    lab = request.getfixturevalue("postgres")
    return lambda: lab.url(lab.new_database())


@pytest.fixture
def databases(new_url, tmp_path):
    """Makes empty databases of one kind."""
    paths = (tmp_path / f"state-{number}.db" for number in count())

    def make():
        url = new_url()
        database = open_postgres(url) if url else SqliteDatabase(next(paths))
        return stack.enter_context(closing(database))

    with ExitStack() as stack:
        yield make


@pytest.fixture
def database(databases):
    return databases()
