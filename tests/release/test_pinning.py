"""The comparison that every pin relies on."""

import pytest

from tests.release.pinning import losses, outline

ANSWER = {"runs": [{"id": "a", "size": 1, "end": None}, {"id": "b", "size": 2, "end": 0.5}]}


@pytest.mark.parametrize(
    ("change", "passes"),
    [
        (lambda run: run | {"new": 1}, True),
        (lambda run: {"name": run["id"], "size": run["size"], "end": run["end"]}, False),
        (lambda run: run | {"size": float(run["size"])}, False),
        (lambda run: run | {"size": [run["size"]]}, False),
        (lambda run: run | {"end": None}, False),
        (lambda run: {key: value for key, value in run.items() if value is not None}, False),
    ],
)
def test_an_answer_may_only_gain_keys(change, passes):
    changed = {"runs": list(map(change, ANSWER["runs"]))}
    assert any(losses(outline(ANSWER), outline(changed))) != passes


def test_an_empty_list_does_not_pass_for_a_full_one():
    assert any(losses(outline(ANSWER), outline({"runs": []})))


@pytest.mark.parametrize(
    ("fields", "passes"), [("abc", True), ("ba", False), ("acb", False), ("a", False)]
)
def test_optional_fields_are_added_only_at_the_end(fields, passes):
    assert any(losses({"optional": list("ab")}, {"optional": list(fields)})) != passes
