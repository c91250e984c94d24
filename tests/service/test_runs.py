"""Runs by id, what a status tells, and the list's filters."""

import time

import pytest

from tests.support.team import BROKEN, QUICK
from tests.support.waiting import eventually
from tests.support.world import app_document, group

pytestmark = pytest.mark.both_stores(soak=False)


@pytest.fixture(scope="module")
def reused(team):
    """The ids of ann's failed run and of bob's live one, both named `train`."""
    old = team.ann.submit("train", **BROKEN)
    team.ann.until(old, failed=1)
    new = team.bob.submit("train", cpu=1)
    team.bob.until(new, running=1)
    return old, new


def test_an_earlier_run_is_read_by_its_id(team, reused):
    ann, (old, new) = team.ann, reused
    assert ann.get("train")["id"] == new
    for path, query in ((old, {}), ("train", {"id": old}), (old, {"id": old})):
        assert ann.get(path, **query)["id"] == old
        assert ann.call("GET", f"{path}/logs", **query).text.startswith(f"{old}.w.0.0 ")
        explained = ann.get(f"{path}/explain", **query)
        assert (explained["application"], explained["state"]) == ("train", "failed")
        assert explained["text"].startswith(f"train ({old}) failed ")
        assert "w/0 on " in explained["text"]
    assert ann.get(f"{new}/explain")["state"] == "running"
    for path, query in (("other", {"id": old}), (new, {"id": old}), ("train", {"id": "train"})):
        for tail in ("", "/logs", "/explain"):
            assert ann.call("GET", path + tail, **query).status_code == 404


def test_a_refusal_points_to_the_callers_own_run(team, reused):
    old, new = reused
    for method, path in (("GET", "/logs"), ("DELETE", ""), ("POST", "/scale"), ("POST", "/retry")):
        refusal = team.ann.call(method, f"train{path}").json()
        assert refusal["status_code"] == 403
        assert refusal["message"].startswith("train belongs to bob; ")
        assert refusal["message"].endswith(old)
        assert team.bob.call(method, f"{old}{path}").status_code == 403
        assert team.ann.call(method, f"{new}{path}").status_code == 403


def test_an_old_id_never_touches_the_new_run(team, reused):
    ann, (old, new) = team.ann, reused
    for path, query in ((old, {}), ("train", {"id": old})):
        assert ann.call("DELETE", path, **query).json()["state"] == "failed"
        refusal = ann.call("POST", f"{path}/scale", {"group": "w", "count": 3}, **query)
        assert (refusal.status_code, "has ended" in refusal.text) == (404, True)
        assert ann.call("POST", f"{path}/retry", **query).status_code == 409
    assert team.bob.get(new)["counts"] == {"running": 1}


def test_a_live_run_is_changed_by_its_id_and_a_name_wins_over_an_id(team):
    ann = team.ann
    run = ann.submit("first", cpu=1)
    scaled = ann.call("POST", f"{run}/scale", {"group": "w", "count": 2}, brief=True).json()
    assert (sum(scaled["counts"].values()), "executors" in scaled) == (2, False)
    assert team.bob.post(run, cpu=1).status_code == 409
    namesake = ann.submit(run, cpu=1)
    assert ann.get(run)["id"] == namesake
    assert [each["id"] for each in ann.get(name=run)["applications"]] == [namesake]
    assert ann.get(f"{run}/explain")["application"] == run
    assert ann.get("first/explain", id=run)["application"] == "first"
    assert ann.call("DELETE", run, id=run).json()["id"] == run
    assert (ann.get("first")["state"], ann.get(namesake)["ended"]) == ("killed", None)


def test_a_status_tells_times_and_addresses(team):
    ann, before = team.ann, time.time()
    groups = group("ui", cpu=1, ports={"http": 31500}), group("bare", cpu=1), group("big", cpu=999)
    status = ann.until(ann.submit("served", *groups, labels={"a": "b"}), running=2, pending=1)
    ui, bare, big = status["executors"]
    assert [e["address"] for e in (ui, bare, big)] == [f"{ui['node']}:31500", bare["node"], None]
    [attempt] = ui["attempts"]
    assert status["started"] == attempt["start"] <= attempt["running_since"]
    assert 0 < status["elapsed"] < ann.get("served")["elapsed"] < time.time() - before + 1
    assert (status["labels"], status["after"], status["unlisted"]) == ({"a": "b"}, [], 0)
    ann.kill("served")
    status = ann.get("served")
    assert status["elapsed"] == status["ended"] - status["started"]
    assert {(e["state"], e["address"]) for e in status["executors"]} == {("killed", None)}


def test_a_status_tells_when_a_backoff_ends(team):
    run = team.ann.submit("flaky", **BROKEN | {"retries": 9})
    executor = eventually(lambda: [e for e in team.ann.get(run)["executors"] if e["not_before"]])[0]
    assert executor["state"] == "pending"
    assert executor["not_before"] > executor["attempts"][-1]["end"]
    team.ann.kill(run)
    assert team.ann.get(run)["executors"][0]["not_before"] is None


def test_a_sweep_lists_only_the_first_of_those_that_never_started(team):
    ann = team.ann
    run = ann.submit("sweep", cpu=1, count=100_000, parallelism=3)
    status = ann.until(run, running=3, pending=99_997)
    assert [e["index"] for e in status["executors"]] == list(range(1003))
    assert (status["unlisted"], status["groups"][0]["count"]) == (98_997, 100_000)
    assert ann.call("GET", f"{run}/logs", index=2).text.startswith(f"{run}.w.2.0 ")
    assert ann.call("GET", f"{run}/logs", index=2, tail=0).text == ""
    assert "no attempt yet" in ann.call("GET", f"{run}/logs", index=99_999).text
    assert "no executor" in ann.call("GET", f"{run}/logs", index=100_000).text
    ann.kill(run)
    status = ann.get(run)
    assert (status["counts"], status["unlisted"]) == ({"killed": 100_000}, 98_997)
    assert {e["state"] for e in status["executors"]} == {"killed"}
    assert "never started" in ann.call("GET", f"{run}/logs", index=99_999).text


def test_the_list_is_filtered(team):
    ann, bob, mark = team.ann, team.bob, {"test": "filters"}
    ann.until(ann.submit("f1", queue="red.x", labels=mark | {"a.b/c": "1"}, **QUICK), finished=1)
    bob.until(bob.submit("f2", queue="red.y", labels=mark | {"a.b/c": "2"}, **BROKEN), failed=1)
    bob.until(bob.submit("f3", queue="reddish", labels=mark | {"empty": ""}, cpu=1), running=1)
    last = ann.submit("f1", labels=mark, cpu=999)

    def listed(label=(), **query):
        page = ann.get(label=["test=filters", *label], **query)
        return " ".join(each["name"] for each in page["applications"]), page["older"]

    assert listed() == listed(since=3600) == ("f1 f3 f2 f1", 0)
    assert listed(queue="red") == listed(["a.b/c"]) == ("f2 f1", 0)
    assert listed(queue="red.y") == listed(["a.b/c=2"]) == listed(state="failed") == ("f2", 0)
    assert listed(queue="default") == listed(name=last) == listed(state="pending") == ("f1", 0)
    assert listed(owner="bob") == listed(state=["running", "failed"]) == ("f3 f2", 0)
    assert listed(name="f1") == ("f1 f1", 0)
    assert listed(["empty="]) == ("f3", 0)
    assert listed(["a.b/c="]) == listed(queue="re%") == listed(owner="' OR 1=1") == ("", 0)
    assert listed(since=0) == ("f1 f3", 2)
    assert listed(since=0, owner="bob") == ("f3", 1)
    following = ann.get(label="test", owner="ann", limit=1)["next"]
    assert listed(owner="ann", before=following) == ("f1", 0)
    for field, value in (("label", "=x"), ("state", "done"), ("since", -1), ("since", "nan")):
        assert ann.call("GET", **{field: value}).json()["field"] == field


def test_doubtful_input_is_taken_with_a_warning(team):
    document = app_document("doubtful", memory=16384, submit_at="5m")
    fields = ["submit_at", "executors[0].resources.memory"]
    dry = team.ann.http.post("/v1/dry-run", json={"applications": [document]}).json()
    assert [w.partition(":")[0] for w in dry["warnings"]] == [
        f"applications[0].{f}" for f in fields
    ]
    answer = team.ann.call("POST", body=document, brief=True).json()
    assert ([w.partition(":")[0] for w in answer["warnings"]], "groups" in answer) == (
        fields,
        False,
    )
    assert team.ann.post("plain", cpu=1).json()["warnings"] == []
