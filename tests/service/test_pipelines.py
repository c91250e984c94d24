"""`after` and `retry` on a server, through crashes and pruning."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.team import BROKEN, QUICK
from tests.support.waiting import eventually
from tests.support.world import app_document

pytestmark = pytest.mark.both_stores


def after(status):
    return [(each["id"], each["result"]) for each in status["after"]]


def test_after_binds_to_the_newest_run_or_to_an_id(team):
    ann = team.ann
    old = ann.submit("data", **QUICK)
    ann.until(old, finished=1)
    new = team.bob.submit("data", cpu=1)
    assert after(ann.until(ann.submit("by-id", after=[old], **QUICK), finished=1)) == [
        (old, "finished")
    ]
    waiting = ann.post("by-name", after=["data"], cpu=1).json()
    assert waiting["after"] == [
        {"application": "data", "id": new, "when": "finished", "result": None}
    ]
    assert (waiting["state"], waiting["started"], waiting["elapsed"]) == ("pending", None, None)
    assert ann.post("by-name", after=["data"], cpu=1).status_code == 200
    assert ann.post("by-name", after=[old], cpu=1).status_code == 409
    team.bob.kill(new)
    assert after(ann.until("by-name", killed=1)) == [(new, "killed")]
    assert "failed" in (text := ann.get("by-name/explain")["text"])
    assert "before it started" in text


def test_an_unknown_name_and_a_cycle_are_refused(team):
    ann = team.ann
    ann.until(ann.submit("prepare", **QUICK), finished=1)
    refusal = ann.post("typo", after=["prepare", "preprae"], cpu=1).json()
    assert (refusal["status_code"], refusal["field"]) == (422, "after[1]")
    assert refusal["message"].endswith("did you mean 'prepare'?")
    refusal = ann.post("prepare", after=["prepare"], cpu=1).json()
    assert (refusal["status_code"], refusal["field"]) == (422, "after")
    assert ann.call("GET", "typo").status_code == 404


def test_a_dry_run_binds_within_itself_and_to_stored_runs(team):
    ann = team.ann
    done = ann.submit("done", **QUICK)
    ann.until(done, finished=1)

    def dry_run(**afters):
        documents = [app_document(name, cpu=1, after=[each]) for name, each in afters.items()]
        return ann.http.post("/v1/dry-run", json={"applications": documents}).json()

    answers = dry_run(second="first", first="done", other=done)["applications"]
    assert {each["application"]: len(each["placements"]) for each in answers} == {
        "second": 0,
        "first": 1,
        "other": 1,
    }
    assert dry_run(first="done", second="frist")["message"].endswith("did you mean 'first'?")
    assert "wait for each other" in dry_run(a="b", b="a")["message"]


def test_a_retry_runs_only_what_failed_and_happens_once(team):
    ann, bad = team.ann, {"exit_code": 3, "indexes": [2]}
    run = ann.submit("trials", count=5, parallelism=2, on_failure="continue", fake=bad, **QUICK)
    ann.until(run, finished=4, failed=1)
    answer = ann.call("POST", "trials/retry", brief=True).json()
    assert (answer["id"], answer["retried"], "executors" in answer) == (run, 1, False)
    status = ann.until(run, finished=4, failed=1)
    assert [len(each["attempts"]) for each in status["executors"]] == [1, 1, 2, 1, 1]
    assert ann.call("GET", f"{run}/logs", index=2).text.startswith(f"{run}.w.2.1 ")

    run = ann.submit("endless", cpu=1, count=2)
    ann.until(run, running=2)
    ann.kill(run)
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: ann.call("POST", "endless/retry"), range(4)))
    assert sorted(each.status_code for each in answers) == [200, 409, 409, 409]
    assert [len(each["attempts"]) for each in ann.until(run, running=2)["executors"]] == [2, 2]


def test_a_retry_is_checked_as_a_submission_is(team):
    ann, mounts = team.ann, [{"host": "/data/x", "path": "/x"}]
    ann.until(ann.submit("fine", **QUICK), finished=1)
    ann.until(ann.submit("mounting", mounts=mounts, **BROKEN), failed=1)
    ann.until(ann.submit("queued", queue="red.x", **BROKEN), failed=1)
    ann.kill(ann.submit("large", cpu=999, count=50))
    team.reconfigure(queues=["default"], allowed_mounts=[], max_executors=49)
    try:
        names = ("fine", "mounting", "queued", "large")
        refusals = [ann.call("POST", f"{name}/retry").json() for name in names]
    finally:
        team.reconfigure()
    assert [(each["status_code"], each["field"]) for each in refusals] == [
        (422, None),
        (422, "executors[0].mounts[0].host"),
        (403, "queue"),
        (503, None),
    ]


def test_a_pipeline_outlives_pruning_and_a_crash_and_is_retried(team):
    ann = team.ann
    fetch, train = ann.submit("fetch", **QUICK), ann.submit("train", cpu=1)
    ann.until(fetch, finished=1)
    evaluate = ann.submit("evaluate", after=["fetch", "train"], **QUICK)
    cleanup = ann.submit(
        "cleanup", after=["fetch", {"application": train, "when": "ended"}], **QUICK
    )
    team.crash()
    team.configure(keep_finished="1ms")
    ann = team.start().ann
    eventually(lambda: ann.call("GET", fetch).status_code == 404)
    team.crash()
    team.configure()
    ann = team.start().ann
    assert after(ann.get(evaluate)) == [(fetch, "finished"), (train, None)]
    gone = ann.call("POST", f"{fetch}/retry")
    assert (gone.status_code, "keep_finished" in gone.text) == (404, True)

    ann.kill(train)
    ann.until(cleanup, finished=1)
    assert ann.get(evaluate)["state"] == "failed"
    assert ann.call("POST", "evaluate/retry").status_code == 409
    team.bob.until(team.bob.submit("train", **QUICK), finished=1)
    assert ann.call("POST", "evaluate/retry").status_code == 409
    again = ann.submit("train", **QUICK)
    assert ann.call("POST", "evaluate/retry").json()["retried"] == 1
    team.crash()
    status = team.start().ann.until(evaluate, finished=1)
    assert after(status) == [(fetch, "finished"), (again, "finished")]
