from fractions import Fraction

import pytest

from offerkit.model.resources import MAX_AMOUNT, clamp_quantity

QUANTITIES = [
    ("1.5Gi", 3 << 29),
    ("100m", Fraction(1, 10)),
    ("1E3", 1000),
    ("1E", 10**18),
    ("8Ei", MAX_AMOUNT),
    ("1e102", MAX_AMOUNT),
    ("1e" + "9" * 5000, MAX_AMOUNT),
    ("9" * 1_000_000, MAX_AMOUNT),
    ("1" + "0" * 5000 + "e-5000", 1),
    ("0e999999999", 0),
    ("-1e999", 0),
]


@pytest.mark.parametrize(("text", "value"), QUANTITIES, ids=range(len(QUANTITIES)))
def test_a_clusters_quantity_is_clamped(text, value):
    assert clamp_quantity(text) == value


def test_a_tiny_quantity_stays_above_zero():
    assert 0 < clamp_quantity("1e-999999999") < Fraction(1, 10**9)


@pytest.mark.parametrize("text", ["lots", "1Gb", ""])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match=r"not a quantity|unknown unit"):
        clamp_quantity(text)
