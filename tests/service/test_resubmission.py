"""Soft rules tell two applications apart, though fingerprints leave them out."""

import pytest

from tests.core.test_soft_rules import APART, evenly

pytestmark = pytest.mark.both_stores


def test_changed_soft_rules_clash_unless_the_live_run_has_none(fake):
    server = fake().start()
    answers = [server.post("a", cpu=1, **rules).status_code for rules in (APART, APART)]
    answers += [server.post("a", cpu=1, **rules).status_code for rules in (evenly("zone"), {})]
    assert answers == [201, 200, 409, 409]
    # So a release stored it, whatever soft rules it was sent.
    server.submit("released", cpu=1)
    assert server.post("released", cpu=1, **APART).status_code == 200
