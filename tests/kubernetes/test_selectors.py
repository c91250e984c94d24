"""CEL selectors get the real kube-scheduler's verdicts, and none can harm the server."""

import subprocess
import sys

import psutil
import pytest

from offerkit_kubernetes.dra import cel
from tests.kubernetes.devices import DRIVER, claim, claiming, device_class, request, resource_slice
from tests.kubernetes.expressions import COSTLY, DEVICE, ERROR, FALSE, LACKING, TRUE
from tests.kubernetes.kube_scheduler import await_verdicts, kube_scheduler
from tests.labs.kubernetes.lab import node
from tests.support.waiting import eventually

FACTS = cel.facts(DRIVER, DEVICE)
VERDICTS = dict.fromkeys(TRUE, True) | dict.fromkeys(FALSE, False) | dict.fromkeys(ERROR, "error")


def verdict(expression, facts=FACTS):
    try:
        return cel.matches(expression, facts)
    except cel.SelectorError:
        return "error"


def test_each_selector_has_its_verdict():
    assert {expression: verdict(expression) for expression in VERDICTS} == VERDICTS


@pytest.mark.kubernetes
def test_those_are_the_verdicts_of_kube_scheduler(kube):
    expected = VERDICTS | dict.fromkeys(LACKING, True)
    named = {f"p{n}": expression for n, expression in enumerate(expected)}
    kube.create("nodes", node("n"))
    kube.create("deviceclasses", device_class("any"))
    [stored] = kube.create("resourceslices", resource_slice("n", [DEVICE]))
    claims = (claim(name, request(of="any", where=[text])) for name, text in named.items())
    kube.create("resourceclaims", *claims)
    kube.create("pods", *(claiming(name, [name]) for name in named))

    with kube_scheduler(kube.lab) as answers:
        await_verdicts(kube)

    def theirs(name):
        failed = "CEL runtime error" in kube.condition(name)["message"]
        return "error" if failed else "n" in answers.feasible[name]

    assert {text: theirs(name) for name, text in named.items()} == expected
    assert cel.facts(DRIVER, stored["spec"]["devices"][0]) == FACTS


@pytest.mark.parametrize(("expression", "named"), LACKING.items())
def test_what_offerkit_lacks_is_named(expression, named):
    with pytest.raises(cel.SelectorError, match=named):
        cel.matches(expression, FACTS)


@pytest.mark.parametrize("kind", COSTLY)
def test_a_costly_selector_fails_and_the_next_has_its_answer(kind):
    expression, why = COSTLY[kind]
    with pytest.raises(cel.SelectorError, match=why):
        cel.matches(expression, FACTS)
    assert cel.matches(f'["{kind}"].exists(k, k == "{kind}")', FACTS)


@pytest.mark.kubernetes
def test_the_api_server_is_no_guard_against_those(kube):
    claims = [claim(kind, request(where=[text])) for kind, (text, _) in COSTLY.items()]
    assert len(kube.create("resourceclaims", *claims)) == len(COSTLY)


def test_a_selector_that_was_too_costly_once_is_not_run_again():
    expression = f'device.driver != "{DRIVER}" || {COSTLY["memory"][0]}'
    devices = [cel.facts(driver, DEVICE) for driver in ("a.example.com", DRIVER, "b.example.com")]
    assert [verdict(expression, facts) for facts in devices] == [True, "error", "error"]


def test_a_child_that_was_killed_while_idle_is_replaced():
    assert cel.matches("[1].all(n, n == 1)", FACTS)
    child = cel._apart._child
    child.kill()
    eventually(lambda: psutil.Process(child.pid).status() == psutil.STATUS_ZOMBIE)
    assert cel.matches("[2].all(n, n == 2)", FACTS)


def test_facts_hold_only_what_a_selector_can_read():
    renamed = DEVICE | {"name": "other", "taints": [{"key": "k", "effect": "NoSchedule"}]}
    assert {cel.facts(DRIVER, renamed)} == {FACTS}
    assert cel.facts(DRIVER, DEVICE | {"allowMultipleAllocations": True}) != FACTS


def test_without_the_extra_the_error_says_how_to_install_it():
    code = (
        "import sys; sys.modules['cel_expr_python'] = None\n"
        "from offerkit_kubernetes.dra import cel\n"
        "cel.matches('true', cel.facts('d', {}))"
    )
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "SelectorError: device selectors need the extra dra" in error
    assert 'pip install ".[dra]"' in error
