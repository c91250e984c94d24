import pytest


def first_and_soak(first, seeds):
    """Parameters of which `make test` runs the first so many, and `make soak` the rest."""
    soak = pytest.mark.soak
    return [pytest.param(s, marks=soak if n >= first else ()) for n, s in enumerate(seeds)]
