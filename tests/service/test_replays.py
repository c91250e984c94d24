"""A log that is read twice, as a Mesos sandbox gives it: two files, mixed anew by each reading."""

import random
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from offerkit.cli.replays import Shown


def show(*readings):
    shown = Shown()
    return [b"".join(shown.news(reading)) for reading in readings]


def test_lines_of_two_files_are_known_in_another_order_and_counted():
    first = [b"a\nsame\n", b"warning\n", b"same\n"]
    second = [b"a\nsame\nsame\nsame\nb\n", b"warning\nerror\n"]
    assert show(first, second, second) == [b"".join(first), b"same\nb\nerror\n", b""]


def test_a_progress_bar_between_lines_repeats_nothing():
    first = [b"\r10%", b"epoch 1\n", b"\r20%", b"epo"]
    assert show(first, [b"epoch 1\nepoch 2\n", b"\r10%\r20%\r30%"])[1] == b"ch 2\n\r30%"


def test_a_log_whose_start_is_dropped_loses_nothing_new():
    assert show([b"1\n2\n3\n"], [b"3\n4\n", b"5"]) == [b"1\n2\n3\n", b"4\n5"]


def test_long_lines_that_look_alike_are_not_repeated_after_a_rotation():
    lines, dice = [b"%d %s %d\n" % (n, b"x" * 100, n) for n in range(2000)], random.Random(1)
    text = b"".join(lines)
    cuts = [0, *sorted(dice.sample(range(len(text)), 1500)), len(text)]
    first = [text[low:high] for low, high in pairwise(cuts)]
    assert show(first, lines[1200:]) == [text, b""]


def test_parts_of_lines_that_begin_alike_are_told_apart():
    assert show([b"a", b"bb\n", b"ab", b"\n"], [b"abb\nab\nc"])[1] == b"c"


@given(st.lists(st.sampled_from([b"a", b"b", b"\n", b"\r"]), max_size=30).map(b"".join), st.data())
def test_one_file_comes_out_whole_wherever_its_readings_are_cut(text, data):
    def reading(end):
        cuts = sorted(data.draw(st.lists(st.integers(0, end), max_size=4)))
        return [text[low:high] for low, high in zip([0, *cuts], [*cuts, end], strict=True)]

    ends = data.draw(st.lists(st.integers(0, len(text)), max_size=3))
    assert b"".join(show(*map(reading, [*sorted(ends), len(text)]))) == text
