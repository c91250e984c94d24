"""Each alert fires in its story, and none in a near miss, by `promtool test rules`.

A story is an hour in the life of one installation, with a sample each minute. Beside it are two
healthy ones, of which one has the same `job` and the other the same `namespace`.
"""

import json
from itertools import pairwise

import pytest
import yaml

from tests.labs.prometheus import promtool
from tests.support.commands import CONFIG

FILE = CONFIG / "monitoring/alerts.yaml"
RULES = [rule for group in yaml.safe_load(FILE.read_text())["groups"] for rule in group["rules"]]
MINUTES = 60
OURS, OTHERS = ("offerkit", "ours"), [("offerkit", "theirs"), ("other", "ours")]

WAIT, USED = 'queue_oldest_wait_seconds queue="q"', 'queue_used queue="q",resource='
FAST, ALL = 'cycle_seconds_bucket le="1.0"', 'cycle_seconds_bucket le="+Inf"'
STANDBY = dict.fromkeys(("database_up", "database_shared", "ready", "healthy"), 1)
STANDBY |= {"leader": 0, "terms_total": 0, "paused": 0}
OF_A_TERM = {
    **dict.fromkeys(("core_failures_total", "unknown_executors", "over_committed_nodes"), 0),
    "live_executors": 100,
    "oldest_wait_seconds": 0,
    WAIT: 0,
    f'{USED}"gpu"': 4,
    f'{USED}"cpu"': 4,
    f'{USED}"memory"': 4,
    **{f'queue_guaranteed queue="q",resource="{name}"': 8 for name in ("gpu", "cpu")},
    'queue_guaranteed queue="q",resource="memory"': 0,
    'preemptions_total cause="priority"': 0,
}


def during(start, end, value, otherwise):
    return lambda minute: value if start <= minute < end else otherwise


def rising(step, start=0, end=MINUTES):
    return lambda minute: step * (min(max(minute, start), end) - start)


def at(value, minute):
    return value(minute) if callable(value) else value


def steps(slow):
    """A hundred a minute, and as many slow ones as `slow` counts."""
    every = {ALL: lambda minute: 100 * minute + slow(minute)}
    return {FAST: rising(100), 'cycle_seconds_bucket le="5.0"': every[ALL], **every}


def server(leads=(), up=(0, MINUTES + 1), **changed):
    """Its series by minute. `leads` has the start and end of each term."""

    def is_leader(minute):
        return any(start <= minute < end for start, end in leads)

    def only(when, series):
        return {
            name: lambda minute, value=value: at(value, minute) if when(minute) else None
            for name, value in series.items()
        }

    own = STANDBY | {"leader": lambda minute: int(is_leader(minute))}
    own["terms_total"] = lambda minute: sum(start <= minute for start, _ in leads)
    own |= {name: value for name, value in changed.items() if name in STANDBY}
    of_a_term = OF_A_TERM | steps(rising(0)) | changed
    return only(is_leader, of_a_term) | only(lambda minute: up[0] <= minute < up[1], own)


def leader(**changed):
    return server([(0, MINUTES + 1)], **changed)


def pair(**changed):
    return [leader(**changed), server()]


def turns(changes):
    """Two servers that hand over so many times, three minutes apart."""
    times = [0, *range(10, 10 + 3 * changes, 3), MINUTES + 1]
    terms = list(pairwise(times))
    return [server(terms[::2]), server(terms[1::2])]


def preempting(cause, each_minute, **more):
    return pair(**{f'preemptions_total cause="{cause}"': rising(each_minute, 20, 25)}, **more)


FIRES = [
    ("NoLeader", [server([(0, 20)]), server()]),
    ("NoLeader", [server([(0, 20)], up=(0, 20)), server(up=(0, 20))]),
    ("SeveralLeaders", [leader(), leader(), server()]),
    ("NoWarmStandby", [leader()]),
    ("NoWarmStandby StandbyNotReady", [leader(), server(ready=0)]),
    ("LeaderChangesOften", turns(7)),
    ("DatabaseDown", [leader(database_shared=0, database_up=0, ready=0)]),
    ("Paused", [leader(), server(paused=1)]),
    ("LeaderNotReady", pair(ready=during(20, 27, 0, 1))),
    ("Unhealthy", pair(healthy=during(20, 22, 0, 1))),
    ("CoreFailures", pair(core_failures_total=during(0, 40, 0, 1))),
    ("CoreFailures", [server([(0, 40)]), server([(40, 61)], core_failures_total=1)]),
    ("UnknownExecutors", pair(unknown_executors=during(20, 32, 1, 0))),
    ("OverCommittedNodes", pair(over_committed_nodes=during(20, 37, 1, 0))),
    ("SlowSteps", pair(**steps(rising(15)))),
    ("QueueWaitsUnderGuarantee", pair(**{WAIT: rising(60)})),
    ("AskWaitsVeryLong", pair(oldest_wait_seconds=25 * 3600)),
    ("PreemptionBurst", preempting("guarantee", 12)),
]
QUIET = {
    "one server on SQLite": [leader(database_shared=0)],
    "a restart on SQLite": [
        server([(0, 20)], up=(0, 20), database_shared=0),
        server([(22, 61)], up=(22, 61), database_shared=0),
    ],
    "a handover with a scrape that finds no leader": [server([(0, 20)]), server([(21, 61)])],
    "a handover with the old leader's last sample kept": [server([(0, 25)]), server([(20, 61)])],
    "a rolling upgrade, in which each new server is cold and has a slow first step": [
        server([(0, 20)], up=(0, 20)),
        server([(20, 25)], up=(0, 25), ready=during(20, 21, 0, 1)),
        server([(25, 61)], up=(21, 61), ready=during(21, 24, 0, 1), **steps(rising(900, 25, 26))),
        server(up=(26, 61), ready=during(26, 29, 0, 1)),
    ],
    "a standby that is gone for a while": [leader(), server(up=(0, 20)), server(up=(34, 61))],
    "six changes of leader": turns(6),
    "a restart of the database": [
        server([(0, 20), (22, 61)], database_up=during(20, 22, 0, 1), ready=during(20, 22, 0, 1)),
        server(database_up=during(20, 22, 0, 1), ready=during(20, 22, 0, 1)),
    ],
    "a short loss of the cluster": pair(ready=during(20, 24, 0, 1)),
    "a pause for a restore": pair(paused=during(0, 25, 1, 0)),
    "one unhealthy scrape": pair(healthy=during(20, 21, 0, 1)),
    "unknown executors that end": pair(unknown_executors=during(20, 29, 1, 0)),
    "a node that is over-committed for a while": pair(over_committed_nodes=during(20, 34, 1, 0)),
    "a few slow steps": pair(**steps(rising(8))),
    "a short wait under the guarantee": pair(**{WAIT: rising(60, 20)}),
    "a long wait with all of one guarantee used": pair(**{WAIT: 7200, f'{USED}"gpu"': 8}),
    "a wait of less than a day": pair(oldest_wait_seconds=23 * 3600),
    "a few preemptions": preempting("guarantee", 8),
    "many preemptions in a large cluster": preempting("guarantee", 12, live_executors=1000),
    "a drain": preempting("drain", 100),
}


def series(installation, servers):
    job, namespace = installation
    for number, each in enumerate(servers):
        for key, value in each.items():
            name, _, more = key.partition(" ")
            labels = f'job="{job}",namespace="{namespace}",instance="s{number}",{more}'
            values = (value(minute) for minute in range(MINUTES + 1))
            yield {
                "series": f"offerkit_{name}{{{labels}}}",
                "values": " ".join("stale" if v is None else str(v) for v in values),
            }


def play(folder, servers, **expected):
    inputs = [*series(OURS, servers), *(s for other in OTHERS for s in series(other, pair()))]
    test = {"interval": "1m", "input_series": inputs, **expected}
    (folder / "test.yaml").write_text(json.dumps({"rule_files": [str(FILE)], "tests": [test]}))
    promtool("test", "rules", folder / "test.yaml")


def fired(names, within="1h"):
    """That just these have fired, and only for our installation."""
    labels = '{{alertname="Offerkit{}",job="{}",namespace="{}"}}'
    ever = f'last_over_time(ALERTS{{alertstate="firing"}}[{within}])'
    samples = [{"labels": labels.format(name, *OURS), "value": 1} for name in names]
    expr = f"group by (alertname, job, namespace) ({ever})"
    return [{"expr": expr, "eval_time": f"{MINUTES}m", "exp_samples": samples}]


def test_the_rules_are_valid_and_each_has_words_and_a_story():
    promtool("check", "rules", FILE)
    assert all(rule["annotations"].keys() == {"summary", "description"} for rule in RULES)
    told = {f"Offerkit{name}" for names, _ in FIRES for name in names.split()}
    assert {rule["alert"] for rule in RULES} == told


@pytest.mark.parametrize(("names", "servers"), FIRES, ids=[names for names, _ in FIRES])
def test_an_alert_fires(names, servers, tmp_path):
    play(tmp_path, servers, promql_expr_test=fired(names.split()))


@pytest.mark.parametrize("story", QUIET)
def test_no_alert_fires(story, tmp_path):
    play(tmp_path, QUIET[story], promql_expr_test=fired([]))


def test_an_old_failure_is_forgotten_even_across_a_missed_scrape(tmp_path):
    servers = pair(core_failures_total=during(40, 41, None, 1))
    play(tmp_path, servers, promql_expr_test=fired([], within="30m"))
