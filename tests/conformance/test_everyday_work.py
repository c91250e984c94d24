"""One-line jobs, sweeps, pipelines and services, through the commands on the real backends."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import pytest
import yaml

from tests.labs.kubernetes.lab import IMAGE
from tests.support.waiting import eventually
from tests.support.world import app_document

SMALL = {"cpu": 0.05, "memory": "32Mi"}
RUN = ("run", "--cpu", SMALL["cpu"], "--memory", SMALL["memory"])
# The sweep, the pipeline, the service and `run` fail side by side, and could close the one node.
SETTINGS = {"failures": {"backoff": 0.2, "set_aside_after": 100}, "preemption": {"delay": 0}}


@pytest.fixture(
    params=[
        pytest.param("kubernetes", marks=pytest.mark.kubernetes),
        pytest.param("mesos", marks=pytest.mark.mesos),
    ]
)
def backend(request):
    """The flags and the settings of a server, for a cluster that has 2 GPUs."""
    if request.param == "mesos":
        agents = ((name, "cpus:4;mem:4096;gpus:1", "a:b") for name in "ab")
        lab = request.getfixturevalue("mesos")(*agents)
        return ("--backend", "mesos", "--master", lab.address), {}
    request.getfixturevalue("real_kubelet")
    flags = ("--backend", "kubernetes", "--kubeconfig", request.getfixturevalue("kube").lab.shipped)
    return flags, {"kubernetes": {"default_image": IMAGE}}


def step(name, command, **fields):
    return app_document(name, command=command, grace_period=1, **SMALL, **fields)


def attempts(server, name):
    return [executor["attempts"] for executor in server.status(name)["executors"]]


def run_returns_a_failing_commands_output_and_code(server):
    words = ["a  b", "$HOME;*", "", "--json"]
    script = 'printf "[%s]\\n" "$@" "$WORD" "$(pwd)"; echo oops >&2; exit 7'
    flags = ("--name", "fails", "--env", "WORD=x=y", "--workdir", "/tmp")
    done = server.run(*RUN, *flags, "--", "sh", "-c", script, "sh", *words, status=7)
    lines = done.stdout.splitlines()
    lines.remove("oops")
    assert lines == [f"[{word}]" for word in (*words, "x=y", "/tmp")]
    assert [len(each) for each in attempts(server, "fails")] == [1]


def a_gang_has_the_code_of_the_member_that_fails_first(server):
    member = (
        'trap "exit 9" TERM; printf "one of $OFFERKIT_COUNT"; '
        "if [ $OFFERKIT_INDEX = 1 ]; then sleep 1; exit 5; fi; sleep 600 & wait"
    )
    done = server.run(*RUN, "--nodes", 2, "--", "sh", "-c", member, status=5)
    assert "main/1: one of 2" in done.stdout.splitlines()


def a_sweep_outlives_its_bad_trial_and_only_that_is_retried(server):
    trial = 'echo "trial $OFFERKIT_INDEX"; [ "$OFFERKIT_INDEX.$OFFERKIT_ATTEMPT" != 7.0 ]'
    sweep = step("sweep", trial, count=20, parallelism=4, retries=0) | {"on_failure": "continue"}
    ended = server.json("submit", server.write("sweep.yaml", sweep), "--wait", status=1)
    assert (ended["state"], ended["counts"]) == ("failed", {"finished": 19, "failed": 1})
    first = attempts(server, "sweep")
    changes = sorted(step for [a] in first for step in ((a["start"], 1), (a["end"], -1)))
    assert max(accumulate(change for _, change in changes)) == 4

    assert "runs 1 executor again" in server.run("retry", "sweep", "--wait").stdout
    second = attempts(server, "sweep")
    assert [attempt["state"] for attempt in second.pop(7)] == ["failed", "finished"]
    assert second == first[:7] + first[8:]
    shown = server.run("logs", ended["id"], "--all", "--tail", 1).stdout
    assert shown.splitlines() == [f"w/{index}: trial {index}" for index in range(20)]


def a_pipeline_stops_after_a_failed_step(server):
    steps = [
        step("evaluate", "true") | {"after": ["train"]},
        step("report", "true") | {"after": [{"application": "train", "when": "failed"}]},
        step("train", "exit 3", retries=0) | {"after": ["prepare"]},
        step("prepare", "true"),
    ]
    with server.begin("submit", "-", "--wait") as waiter:
        told = waiter.communicate(yaml.safe_dump_all(steps))
    assert waiter.returncode == 1, told
    runs = {each["name"]: server.status(each["name"]) for each in steps}
    assert [run["state"] for run in runs.values()] == ["failed", "finished", "failed", "finished"]
    assert runs["prepare"]["ended"] <= runs["train"]["started"]
    assert runs["train"]["ended"] <= runs["report"]["started"]
    assert "train" in runs["evaluate"]["reason"]
    assert attempts(server, "evaluate") == [[]]


def a_service_comes_back(server):
    serve = 'n=$OFFERKIT_ATTEMPT; echo "up $n"; [ $n = 2 ] || exit $n; sleep 600'
    service = step("service", serve, restart="always", retries=0, ports={"http": 0})
    server.run("submit", server.write("service.yaml", service))
    states = ["finished", "failed", "running"]
    eventually(lambda: [a["state"] for a in attempts(server, "service")[0]] == states, 120)
    [executor] = server.status("service")["executors"]
    assert (
        f"{executor['host']}:{executor['ports']['http']}" in server.run("status", "service").stdout
    )
    with server.begin("logs", "service", "--all", "-f") as follower:
        assert follower.stdout.readline() == "w/0: up 2\n"
        server.run("kill", "service")
        assert (follower.stdout.read(), follower.wait()) == ("", 0)


def run_outlasts_a_restart_and_a_preemption(server):
    """The job keeps writing a numbered line to each of its streams, and one that never changes."""
    count = (
        "trap exit TERM; a=$OFFERKIT_ATTEMPT; n=0; while :; do n=$((n+1)); "
        "echo $a out $n; echo $a err $n >&2; echo tick; sleep 0.1; done"
    )
    lines = []

    def read_until(wanted):
        while wanted not in lines[-1:]:
            lines.append(job.stdout.readline())
            assert lines[-1], job.stderr.read()

    def written():
        return server.http.get("/v1/applications/long/logs").text.count("0 out")

    with server.begin(*RUN, "--name", "long", "--gpu", 1, "--", "sh", "-c", count) as job:
        try:
            read_until("0 out 3\n")
            server.crash()
            read_until(f"0 out {eventually(server.start() and written) + 5}\n")
            server.submit("urgent", gpu=1, count=2, min=2, priority=1, command="true", **SMALL)
            server.until("urgent", "finished", "finished", timeout=60)
            server.until("long", "running", timeout=60)
            read_until("1 out 2\n")
        finally:
            job.send_signal(signal.SIGINT)
        assert job.wait() == 130
        assert "main/0 was preempted" in job.stderr.read()
    assert server.status("long")["state"] == "killed"
    out, err = ([int(x.split()[2]) for x in lines if f"0 {kind}" in x] for kind in ("out", "err"))
    assert (out, err) == (list(range(1, len(out) + 1)), list(range(1, len(err) + 1)))
    ticks = lines[: lines.index("1 out 1\n")].count("tick\n")
    assert len(out) - ticks in (0, 1) and len(out) - len(err) in (0, 1)


def a_job_that_ends_in_time_while_the_server_is_down_has_finished(server):
    timed = step("timed", "sleep 2", max_runtime=6, on_timeout="fail")
    server.run("submit", server.write("timed.yaml", timed))
    [executor] = server.until("timed", "running")
    server.crash()
    time.sleep(max(executor["attempts"][0]["running_since"] + 6 - time.time(), 0))
    server.start()
    assert (
        eventually(lambda: (run := server.status("timed"))["ended"] and run)["state"] == "finished"
    )


def test_everyday_work(backend, servers):
    flags, settings = backend
    server = servers(*flags, **settings, **SETTINGS).start()
    side_by_side = (
        a_sweep_outlives_its_bad_trial_and_only_that_is_retried,
        run_returns_a_failing_commands_output_and_code,
        a_pipeline_stops_after_a_failed_step,
        a_service_comes_back,
        # The Kubernetes lab has one real node.
        *[a_gang_has_the_code_of_the_member_that_fails_first] * ("mesos" in flags),
    )
    with ThreadPoolExecutor(len(side_by_side)) as pool:
        list(pool.map(lambda scene: scene(server), side_by_side))
    assert "Traceback" not in server.log
    run_outlasts_a_restart_and_a_preemption(server)
    a_job_that_ends_in_time_while_the_server_is_down_has_finished(server)
