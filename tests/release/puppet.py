"""A third party's backend, which a test drives through two files of JSON lines.

Everything that it is asked to launch or reconcile runs, and nothing ends until the test says so.
"""

import json
import os
import threading
from dataclasses import dataclass
from pathlib import Path

import msgspec

from offerkit.backend import Backend, Logs, Plugin, instance_id, start_thread
from offerkit.model import events
from offerkit.model.capabilities import Capabilities
from offerkit.model.commands import Accept, Kill, Reconcile
from offerkit.model.fields import Section
from offerkit.model.runs import ExecutorState


@dataclass(frozen=True)
class PuppetSettings(Section):
    pass


class PuppetBackend(Backend):
    capabilities = Capabilities(teardown=True)

    def __init__(self, settings, nodes):
        self._folder = Path(os.environ["PUPPET_FOLDER"])
        self._stopping = threading.Event()

    def start(self, emit, store):
        self._emit, self._instance = emit, instance_id(store)
        start_thread(self._follow, lambda reason: emit([events.Disconnected(reason, True)]))

    def _follow(self):
        done = 0
        while not self._stopping.wait(0.02):
            for line in _whole_lines(self._folder / "events")[done:]:
                self._emit([msgspec.convert(data, getattr(events, kind)) for kind, data in line])
                done += 1

    def send(self, commands):
        for command in commands:
            if isinstance(command, Accept):
                for launch in command.launches:
                    told = {"env": launch.environment(), "labels": launch.labels(self._instance)}
                    self._note({"launch": launch.attempt.id, "node": command.node} | told)
                    self._runs(launch.attempt.id)
            elif isinstance(command, Reconcile):
                for attempt in command.attempts:
                    self._runs(attempt)
            elif isinstance(command, Kill):
                self._note({"kill": command.attempt})

    def _runs(self, attempt):
        self._emit([events.ExecutorChanged(attempt, ExecutorState.RUNNING, backend_id=attempt)])

    def _note(self, entry):
        _append(self._folder / "commands", entry)

    def logs(self, attempt, follow):
        return Logs(iter([b"output\n"]), lambda: None)

    def stop(self):
        self._stopping.set()


plugin = Plugin(PuppetBackend, PuppetSettings)


class Puppet:
    """The test's end: a server on this backend, which is not yet started."""

    def __init__(self, servers, **settings):
        self.server = servers("--backend", "puppet", **settings)
        self._folder = folder = self.server.folder
        (folder / "puppet-1.dist-info").mkdir()
        (folder / "puppet-1.dist-info/METADATA").write_text("Name: puppet\nVersion: 1\n")
        (folder / "puppet-1.dist-info/entry_points.txt").write_text(
            "[offerkit.backends]\npuppet = tests.release.puppet:plugin\n"
        )
        (folder / "events").touch()
        (folder / "commands").touch()
        paths = [os.environ.get("PYTHONPATH"), str(folder), str(Path(__file__).parents[2])]
        self.server.env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        self.server.env["PUPPET_FOLDER"] = str(folder)

    def emit(self, *news):
        _append(self._folder / "events", [(type(event).__name__, event) for event in news])

    def sent(self, verb):
        """The `launch` or `kill` commands so far, by attempt."""
        return {c[verb]: c for c in _whole_lines(self._folder / "commands") if verb in c}


def _append(path, entry):
    with path.open("ab") as file:
        file.write(msgspec.json.encode(entry) + b"\n")


def _whole_lines(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]
