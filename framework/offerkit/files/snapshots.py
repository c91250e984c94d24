"""A snapshot: the core's state as four files, of which people can edit three."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import msgspec
import yaml
from msgspec.structs import replace

from offerkit.files.limits import MAX_GROUPS, MAX_STATE_BYTES
from offerkit.files.source import FilePath, mistake, read_bytes
from offerkit.files.spelling import spellable
from offerkit.files.values import LONGEST_NAME
from offerkit.files.writing import application_document, node_document, settings_document
from offerkit.model.applications import After, Group, Process
from offerkit.model.runs import ON_NODE, Executor, ExecutorState, Run
from offerkit.model.settings import Settings
from offerkit.model.state import VERSION, State


class _Versioned(msgspec.Struct):
    version: int


def read_state(path: FilePath) -> State:
    content = read_bytes(path, MAX_STATE_BYTES)
    try:
        if (version := msgspec.json.decode(content, type=_Versioned).version) == VERSION:
            return msgspec.json.decode(content, type=State)
    except (msgspec.MsgspecError, RecursionError, UnicodeDecodeError) as error:
        raise mistake(path, None, f"not a snapshot's state as it was written: {error}") from None
    raise mistake(path, None, f"it has version {version}, and this offerkit reads {VERSION}")


def snapshot_files(state: State, settings: Settings) -> dict[str, str]:
    """By name. It takes the secrets out of `state`."""
    for run in state.runs:
        groups = tuple(replace(g, process=_harmless(g.process)) for g in run.application.groups)
        run.application, run.fingerprint = (
            replace(run.application, groups=groups, annotations={}),
            "",
        )
    documents = {
        "cluster.yaml": [{"nodes": [node_document(node) for node in state.nodes]}],
        "workload.yaml": [application_document(each.application) for each in live_runs(state)],
        "settings.yaml": [settings_document(settings)],
    }
    return {
        name: yaml.dump_all(listed, Dumper=_Dumper, sort_keys=False, default_flow_style=None)
        for name, listed in documents.items()
    } | {"state.json": msgspec.json.encode(state).decode()}


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _harmless(process: Process) -> Process:
    """A command or a backend's block can carry a secret just as `env` can."""
    blocks = {name: block for name, block in process.blocks.items() if name == "fake"}
    return Process(image=process.image, blocks=blocks, runs_for=process.runs_for)


def _short(name: str) -> str:
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 9]}-{digest}"


class StoredRun:
    """A live run of a state, and the application that would ask for what is left of it."""

    def __init__(self, run: Run, executors: list[Executor], names: dict[str, str]) -> None:
        """`names` has each live run's name in the workload file, by its id."""
        self.run = run
        self._executors = executors
        self._names: dict[object, str] = {}  # Of each kind of outside workload.
        groups = tuple(self._outside_groups() if run.outside else self._own_groups())
        after = tuple(After(names[each.run], each.when) for each in run.unmet if each.run in names)
        self.application = spellable(
            replace(run.application, name=names[run.id], groups=groups, submit_at=0.0, after=after)
        )

    def _own_groups(self) -> Iterator[Group]:
        live = (*ON_NODE, ExecutorState.PENDING)
        over = Counter(e.group for e in self._executors if e.removed or e.state not in live)
        for group in self.run.application.groups:
            count = self.run.sizes[group.name] - over[group.name]
            yield replace(group, count=count, min=min(group.min, count))

    def _outside_groups(self) -> Iterator[Group]:
        kinds: dict[object, list[Group]] = defaultdict(list)
        for workload in filter(None, (executor.workload for executor in self._executors)):
            kinds[workload.group.name, workload.group.shape].append(workload.group)
        named: dict[str, list[Group]] = {}
        for number, (kind, groups) in enumerate(kinds.items()):
            # The last group that a file can hold stands for all further kinds.
            if number < MAX_GROUPS:
                name = _short(f"{groups[0].name}-{number}" if len(kinds) > 1 else groups[0].name)
            self._names[kind] = name
            named.setdefault(name, []).extend(groups)
        for name, groups in named.items():
            yield replace(groups[0], name=name, count=len(groups))

    def set_run_times(self, of_group: Callable[[str], float | None]) -> None:
        """`of_group` takes a group's name in `application`."""

        def timed(group: Group, name: str) -> Group:
            return replace(group, process=replace(group.process, runs_for=of_group(name)))

        application = self.run.application
        groups = tuple(timed(group, group.name) for group in application.groups)
        self.run.application = replace(application, groups=groups)
        for executor in self._executors:
            if workload := executor.workload:
                name = self._names[workload.group.name, workload.group.shape]
                executor.workload = replace(workload, group=timed(workload.group, name))


def live_runs(state: State) -> list[StoredRun]:
    executors = defaultdict(list)
    for executor in state.executors:
        executors[executor.run].append(executor)
    runs: dict[str, Run] = {}
    for run in (run for run in state.runs if run.ended is None):
        name = _short(run.application.name)
        while name in runs:  # One run may be named as another is shortened.
            name = _short(f"{name}-{run.sequence}")
        runs[name] = run
    names = {run.id: name for name, run in runs.items()}
    return [StoredRun(run, executors[run.id], names) for run in runs.values()]
