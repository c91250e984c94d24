"""Both kinds of database, so that one test runs on each.

A test that uses `database` or `databases` runs on both. With the mark `both_stores` so does one
that starts servers, on PostgreSQL only in the soak unless that is `both_stores(soak=False)`.
"""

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


def pytest_generate_tests(metafunc):
    mark = metafunc.definition.get_closest_marker("both_stores")
    if "new_url" in metafunc.fixturenames and (mark or "databases" in metafunc.fixturenames):
        soak = [pytest.mark.soak] if mark and mark.kwargs.get("soak", True) else []
        kinds = ["sqlite", pytest.param("postgres", marks=[pytest.mark.postgres, *soak])]
        metafunc.parametrize("new_url", kinds, indirect=True, scope="module")


@pytest.fixture(scope="session")
def new_schema(postgres):
    """Makes the URL of an empty schema, which is much quicker than a database."""
    name, numbers = postgres.new_database(), count()

    def make():
        schema = f"state_{next(numbers)}"
        postgres.sql(f"CREATE SCHEMA {schema} AUTHORIZATION {name}", name)
        return f"{postgres.url(name)}?options=-csearch_path%3D{schema}"

    return make


@pytest.fixture(scope="module")
def new_url(request):
    """Makes the URL of an empty state, or None where the test is to use SQLite."""
    if getattr(request, "param", "sqlite") == "sqlite":
        return lambda: None
    return request.getfixturevalue("new_schema")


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
