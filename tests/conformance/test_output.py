"""What real processes leave behind on each real cluster: their output and their exit codes."""

import pytest

from offerkit.backend import Backend
from offerkit.model.commands import Accept
from offerkit.model.errors import NotFoundError
from tests.support.rigs import KubernetesRig, MesosRig
from tests.support.waiting import eventually
from tests.support.world import app

LINES = 30_000  # Several times what an agent sends at once.
REAL = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("kubernetes", "mesos")]


@pytest.fixture(params=REAL)
def rig(request):
    if request.param == "mesos":
        return MesosRig(request.getfixturevalue("mesos"))
    return KubernetesRig(request.getfixturevalue("kube"), request.getfixturevalue("real_kubelet"))


def launch(rig, probe, **jobs):
    made = {
        name: probe.make_launch(
            app(name, cpu=0.1, memory="64Mi", **rig.process() | fields), rig.node
        )
        for name, fields in jobs.items()
    }
    probe.send(Accept(rig.node, probe.answer(rig.node), tuple(made.values())))
    return {name: each.attempt for name, each in made.items()}


def text(logs):
    return b"".join(logs.chunks).decode()


def test_folders_exit_codes_and_tails(rig, probe, tmp_path):
    on_mesos, backend = isinstance(rig, MesosRig), probe.backend
    folder = tmp_path / "a b'\"; $(id) `id` $HOME"
    folder.mkdir()
    template = {"spec": {"hostNetwork": True, "containers": [{"workingDir": "/tmp"}]}}
    inside = {"working_dir": str(folder), "kubernetes": {"pod_template": template}}
    gate = tmp_path / "gate"
    mounts = [] if on_mesos else [{"host": str(tmp_path), "path": str(tmp_path)}]
    long = f"seq {LINES}; until [ -e {gate} ]; do sleep 0.1; done; printf 'last\\nwords'"
    # The first process of a container ignores its own signals, so there a child takes it.
    crash = "kill -SEGV $$" if on_mesos else "sh -c 'kill -SEGV $$'; exit"
    attempts = launch(
        rig,
        probe,
        shell={"command": "pwd; exit 127", **inside},
        words={"command": ["sh", "-c", 'pwd; echo "$0"', "$1 *"], **inside},
        missing={"command": "pwd", "working_dir": "/proc/none"},
        unknown={"command": "no-such-program"},
        crash={"command": crash},
        long={"command": long, "mounts": mounts},
    )

    def news(name, state):
        found = probe.news(attempts[name].id, state)
        attempts[name].backend_id = found.backend_id
        return found

    assert news("shell", "failed").exit_code == 127
    assert text(backend.logs(attempts["shell"], True)) == f"{folder}\n"
    news("words", "finished")
    assert text(backend.logs(attempts["words"], False)) == f"{folder}\n$1 *\n"
    assert ("working_dir" if on_mesos else "/proc/none") in news("missing", "failed").reason
    assert news("unknown", "failed").exit_code == 127
    assert "not found" in text(backend.logs(attempts["unknown"], False))
    assert news("crash", "failed").exit_code == 139

    news("long", "running")
    attempt, numbers = attempts["long"], [f"{n}\n" for n in range(1, LINES + 1)]
    eventually(lambda: text(backend.tail(attempt, False, 1)) == numbers[-1])
    whole, tail = backend.logs(attempt, True), backend.tail(attempt, True, 2)
    first = next(tail.chunks).decode()
    gate.touch()
    assert text(whole) == "".join(numbers) + "last\nwords"
    assert first + text(tail) == "".join(numbers[-2:]) + "last\nwords"
    news("long", "finished")
    numbers.append("last\n")
    for lines in (0, 20_000, 10**6):
        expected = "".join([*numbers, "words"][-lines:]) if lines else ""
        assert text(Backend.tail(backend, attempt, False, lines)) == expected
        assert text(backend.tail(attempt, False, lines)) == expected

    attempt.id = attempts["shell"].id + "0"  # As if a later pod had taken this one's name.
    with pytest.raises(NotFoundError):
        backend.logs(attempt, False)
