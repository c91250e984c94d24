from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offerkit.model.constraints import parse_constraints
from offerkit.model.durations import parse_duration, show_bound, show_duration
from offerkit.model.ports import (
    each_port,
    first_missing,
    has_range,
    merge_ranges,
    parse_ranges,
    without_ports,
)
from offerkit.model.resources import format_amount, parse_amount, parse_quantity


@pytest.mark.parametrize(
    ("name", "text", "amount"),
    [
        ("memory", "16Gi", 16 * 2**30),
        ("memory", "16G", 16 * 10**9),
        ("memory", "1.5Ki", 1536),
        ("memory", "1e3", 1000),
        ("memory", "1E", 10**18),
        ("memory", "1.1Ki", 1127),
        ("cpu", "500m", 500),
        ("cpu", "4.1", 4100),
        ("cpu", ".5", 500),
        ("cpu", "1.", 1000),
        ("cpu", "0.0004", 1),
        ("gpu", "0.29", 290),
        ("fpga", "2", 2),
    ],
)
def test_amounts_are_exact_and_round_up(name, text, amount):
    assert parse_amount(name, text) == amount


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("memory", "512m", "did you mean 512Mi"),
        ("memory", "16GB", "did you mean 16Gi"),
        ("memory", "16g", "did you mean 16Gi"),
        ("memory", "1K", "did you mean 1Ki"),
        ("memory", "0.5", "less than a byte"),
        ("memory", "9Ei", "too large"),
        ("cpu", "-1", "negative"),
        ("cpu", "1,5", "not a quantity"),
        ("cpu", "1e999999", "not a quantity"),
        ("cpu", "", "not a quantity"),
        ("fpga", "1.5", "not a whole number"),
    ],
)
def test_a_bad_amount_names_its_cause(name, text, message):
    with pytest.raises(ValueError, match=message):
        parse_amount(name, text)


def test_a_cluster_may_report_a_fraction_of_a_byte():
    assert parse_quantity("100m") == Fraction(1, 10)


@given(st.sampled_from(["cpu", "memory", "gpu", "fpga"]), st.integers(0, 2**60))
def test_a_formatted_amount_reads_back(name, amount):
    assert parse_amount(name, format_amount(name, amount)) == amount


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("90", 90), ("1h30m", 5400), ("1h 30m", 5400), ("1.5h", 5400), ("250ms", 0.25)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["-5s", "1h30", "soon", "1:30", "", "99999999d", "nan"])
def test_bad_durations_are_refused(text):
    with pytest.raises(ValueError, match=r"negative|not a duration|100 years"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0s"), (1.25, "1.2s"), (59.99, "1m"), (5400, "1h30m"), (86460, "1d")]
)
def test_durations_are_shown_in_two_units(seconds, text):
    assert show_duration(seconds) == text


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        *((1.21, "1.3s"), (59.91, "1m"), (60.2, "1m1s"), (10620, "2h57m"), (10621, "2h58m")),
        *((86399, "1d"), (86401, "1d1h"), (1.7e9 + 0.3 - 1.7e9, "0.3s")),
    ],
)
def test_a_bound_is_rounded_up(seconds, text):
    assert show_bound(seconds) == text


@given(st.integers(0, 10**10))
def test_a_bound_is_never_below_its_value(milliseconds):
    seconds = milliseconds / 1000
    assert seconds <= parse_duration(show_bound(seconds)) <= 1.05 * seconds + 0.1


def test_port_ranges_are_merged():
    assert parse_ranges("31005-31010, 80,31000 - 31004") == ((80, 80), (31000, 31010))


@pytest.mark.parametrize("text", ["0-10", "10-5", "1-70000", "http", "1-2-3", ""])
def test_bad_port_ranges_are_refused(text):
    with pytest.raises(ValueError, match=r"outside|before it begins|not a port"):
        parse_ranges(text)


@given(st.sets(st.integers(1, 40)), st.sets(st.integers(1, 40)))
def test_what_is_left_of_a_range_stays_usable(offered, taken):
    ranges = merge_ranges((port, port) for port in offered)
    assert list(each_port(without_ports(ranges, taken))) == sorted(offered - taken)


@given(st.sets(st.integers(1, 12)), st.sets(st.integers(1, 12)))
def test_the_first_missing_port_is_the_lowest_that_is_not_offered(offered, wanted):
    ranges = merge_ranges((port, port) for port in offered)
    assert first_missing(ranges, sorted(wanted)) == min(wanted - offered, default=0)


@given(st.sets(st.integers(1, 12)), st.integers(1, 12), st.integers(0, 3))
def test_a_range_is_offered_if_each_of_its_ports_is(offered, low, more):
    ranges = merge_ranges((port, port) for port in offered)
    assert has_range(ranges, low, low + more) == offered.issuperset(range(low, low + more + 1))


@pytest.mark.parametrize(
    ("constraint", "label", "matches"),
    [
        ("rack:r1,r2", "r2", True),
        ("rack:r1,r2", "r3", False),
        ("rack:r1", None, False),
        ("ssd:", "anything", True),
        ("ssd:", None, False),
        ("cores:16", "32", True),
        ("cores:16", "8", False),
        ("cores:64,16", "16.0", True),
        ("cores:many", "16", False),
        ("os:a,b", "{a,b,c}", True),
        ("os:a,d", "{a,b,c}", False),
        ("slot:15", "[1-5, 10-20]", True),
        ("slot:7", "[1-5, 10-20]", False),
    ],
)
def test_constraints_match_as_spark_documents(constraint, label, matches):
    [parsed] = parse_constraints(constraint)
    assert parsed.matches(label) is matches


def test_empty_constraints_match_everything():
    assert parse_constraints(" ") == ()


@pytest.mark.parametrize("text", ["rack", ":r1", "rack:a;rack:b"])
def test_malformed_constraints_are_refused(text):
    with pytest.raises(ValueError, match=r"not a constraint|twice"):
        parse_constraints(text)


@pytest.mark.parametrize(
    "parse",
    [lambda text: parse_amount("memory", text), parse_duration, parse_ranges, parse_constraints],
)
@given(st.text() | st.text("0123456789.-+eEmMiGKshd ,;:[]{}\n²٣", max_size=40))
def test_any_text_is_read_or_refused_with_a_message_that_quotes_it(parse, text):
    try:
        parse(text)
    except ValueError as error:
        assert "'" in str(error)
        assert "invalid literal" not in str(error)
