"""Launches as tasks, and status updates as news."""

import re
from typing import Any

from msgspec.structs import replace

from offerkit.backend import Bounds
from offerkit.model.applications import Group, Process
from offerkit.model.commands import Launch
from offerkit.model.errors import ForbiddenError, InputError, quote, suggest
from offerkit.model.events import ExecutorChanged
from offerkit.model.resources import GPU, MEMORY
from offerkit.model.runs import ON_NODE, ExecutorState
from offerkit_mesos import users
from offerkit_mesos.exits import CANNOT_ENTER, exit_status, signal_status
from offerkit_mesos.masters import Raw
from offerkit_mesos.resources import MEBIBYTE, round_up
from offerkit_mesos.settings import MesosSettings

BLOCK = "mesos"

_BLOCK_KEYS: dict[str, type] = {"containerizer": str, "container": dict, "user": str, "uris": list}
_STATES = {
    "TASK_STAGING": ExecutorState.STARTING,
    "TASK_STARTING": ExecutorState.STARTING,
    "TASK_UNREACHABLE": ExecutorState.STARTING,
    "TASK_RUNNING": ExecutorState.RUNNING,
    "TASK_KILLING": ExecutorState.RUNNING,
    "TASK_FINISHED": ExecutorState.FINISHED,
    "TASK_FAILED": ExecutorState.FAILED,
    "TASK_ERROR": ExecutorState.FAILED,
    "TASK_KILLED": ExecutorState.KILLED,
}
_SHELL = "/bin/sh"
_ENTER = f'cd -P "$1" || exit {CANNOT_ENTER}; shift; exec "$@"'
_DRAINED = ("REASON_AGENT_DRAINING", "REASON_AGENT_REMOVED_BY_OPERATOR")


def _check_bounds(process: Process, settings: MesosSettings) -> None:
    """The container's other settings can all lead to the host, and so can a path as a URI."""
    block = process.blocks.get(BLOCK, {})
    uris = (uri.get("value") if isinstance(uri, dict) else uri for uri in block.get("uris", ()))
    refused = [f"container.{key}" for key in block.get("container", {}).keys() - {"hostname"}]
    refused += ["user"] if "user" in block else []
    refused += ["uris other than http(s)" for uri in uris if not re.match("https?://", str(uri))]
    if refused:
        field = f"{BLOCK}.{refused[0].split(' ')[0]}"
        raise ForbiddenError(f"only an admin may set mesos.{refused[0]}", field)
    if process.image:
        users.check_variables(process.env, _uses_docker(process, settings))


def prepare(group: Group, settings: MesosSettings, bounds: Bounds) -> Group:
    """Refuses what Mesos cannot run, and rounds amounts to what it counts."""
    process, block = group.process, group.process.blocks.get(BLOCK, {})
    for key, value in block.items():
        if key not in _BLOCK_KEYS:
            raise InputError(
                f"unknown key {quote(key)} in its mesos block{suggest(key, _BLOCK_KEYS)}",
                f"{BLOCK}.{key}",
            )
        if not isinstance(value, _BLOCK_KEYS[key]):
            raise InputError(f"mesos.{key} must be a {_BLOCK_KEYS[key].__name__}", f"{BLOCK}.{key}")
    if not bounds.admin:
        _check_bounds(process, settings)
    containerizer = block.get("containerizer", settings.containerizer)
    if containerizer not in ("mesos", "docker"):
        raise InputError(
            "mesos.containerizer must be 'mesos' or 'docker'",
            f"{BLOCK}.containerizer",
        )
    if not (process.command or process.image):
        raise InputError("on Mesos it needs a command or an image")
    if process.image and process.image.startswith("-"):  # `docker run` would read an option.
        raise InputError("an image's name cannot begin with '-'", "image")
    if process.image and containerizer == "docker" and GPU in dict(group.shape.resources):
        raise InputError("only the Mesos containerizer can give GPUs to a task", "resources.gpu")
    if process.working_dir and not (process.command or _uses_docker(process, settings)):
        raise InputError("with the Mesos containerizer it needs a command", "working_dir")
    try:
        _container(process, _user(process, bounds.user, settings), settings)
    except TypeError:
        cause = "mesos.container is not laid out as a ContainerInfo is"
        raise InputError(cause, f"{BLOCK}.container") from None
    amounts = tuple((name, round_up(name, amount)) for name, amount in group.shape.resources)
    return replace(group, shape=replace(group.shape, resources=amounts))


def _uses_docker(process: Process, settings: MesosSettings) -> bool:
    chosen = process.blocks.get(BLOCK, {}).get("containerizer", settings.containerizer)
    return bool(process.image) and chosen == "docker"


def _user(process: Process, of_queue: str | None, settings: MesosSettings) -> str | None:
    """The user, if anyone has named one."""
    return process.blocks.get(BLOCK, {}).get("user") or of_queue or settings.user


def _merge(ours: Any, theirs: Any) -> Any:
    """Lists add up, and the group's own keys go before its block's."""
    if isinstance(ours, dict):
        return theirs | {
            key: _merge(value, theirs[key]) if key in theirs else value
            for key, value in ours.items()
        }
    return ours + theirs if isinstance(ours, list) else ours


def _container(process: Process, user: str | None, settings: MesosSettings) -> Raw | None:
    container: Raw = {"type": "MESOS"}
    shm = round_up(MEMORY, process.shm or 0) // MEBIBYTE
    if _uses_docker(process, settings):
        parameters = [{"key": "shm-size", "value": f"{shm}m"}] if shm else []
        parameters += users.docker_parameters(user, settings)
        if process.working_dir and not process.command:
            parameters.append({"key": "workdir", "value": process.working_dir})
        container = {"type": "DOCKER", "docker": {"image": process.image, "parameters": parameters}}
    else:
        if process.image:
            container["mesos"] = {"image": {"type": "DOCKER", "docker": {"name": process.image}}}
        if shm:
            container["linux_info"] = {"ipc_mode": "PRIVATE", "shm_size": shm}
    if process.mounts:
        container["volumes"] = [
            {"host_path": m.host, "container_path": m.path, "mode": "RO" if m.read_only else "RW"}
            for m in process.mounts
        ]
    merged: Raw = _merge(container, process.blocks.get(BLOCK, {}).get("container", {}))
    return merged if len(merged) > 1 else None


def _command_line(process: Process) -> tuple[str, ...] | str | None:
    """Mesos has no field for a working directory, so a shell enters it and then makes way."""
    if not (process.command and process.working_dir):
        return process.command
    argv = (_SHELL, "-c", process.command) if isinstance(process.command, str) else process.command
    return (_SHELL, "-c", _ENTER, "sh", process.working_dir, *argv)


def _command(launch: Launch, user: str | None, settings: MesosSettings) -> Raw:
    process = launch.group.process
    block, line = process.blocks.get(BLOCK, {}), _command_line(process)
    variables = [{"name": name, "value": value} for name, value in launch.environment().items()]
    command: Raw = {
        "shell": isinstance(line, str),
        "environment": {"variables": variables},
        # Never left to the framework's user, which the master keeps as it first heard it.
        "user": user or users.default_user(settings),
    }
    if isinstance(line, str):
        command["value"] = line
    elif line:
        # Docker takes the program as an entry point. Mesos wants it again, as argv[0].
        arguments = line[1:] if _uses_docker(process, settings) else line
        command |= {"value": line[0], "arguments": arguments}
    return command | {
        "uris": [u if isinstance(u, dict) else {"value": u} for u in block.get("uris", ())]
    }


def kill_policy(grace_period: float) -> Raw:
    return {"grace_period": {"nanoseconds": int(grace_period * 1e9)}}


def make_task(
    launch: Launch, agent: str, resources: list[Raw], settings: MesosSettings, instance: str
) -> Raw:
    """Raises `InputError` if the settings no longer allow it."""
    application, user = launch.application, _user(launch.group.process, launch.user, settings)
    labels = launch.expand(application.annotations | application.labels) | launch.labels(instance)
    container = _container(launch.group.process, user, settings)
    return {
        "name": f"{application.name}/{launch.group.name}/{launch.index}",
        "task_id": {"value": launch.attempt.id},
        "agent_id": {"value": agent},
        "resources": resources,
        "command": _command(launch, user, settings),
        "kill_policy": kill_policy(launch.group.grace_period),
        "labels": {"labels": [{"key": key, "value": value} for key, value in labels.items()]},
    } | ({"container": container} if container else {})


def read_news(status: Raw) -> ExecutorChanged:
    task, kind = status["task_id"]["value"], status["state"]
    state, reason = _STATES.get(kind, ExecutorState.LOST), status.get("message", "")[:500] or None
    exited = exit_status(reason or "")
    exit_code = 0 if state is ExecutorState.FINISHED else signal_status(reason or "")
    if state in (ExecutorState.LOST, ExecutorState.KILLED) and status.get("reason") in _DRAINED:
        state, reason = ExecutorState.PREEMPTED, "drained"
    elif exited is not None or state in (*ON_NODE, ExecutorState.FINISHED):
        reason = None
    return ExecutorChanged(
        attempt=task,
        state=state,
        exit_code=exit_code if exited is None else exited,
        reason=reason,
        backend_id=task if "agent_id" in status else None,
        # Only an agent's own word, or a refused launch, proves that the task does not run.
        may_return=state is ExecutorState.LOST and kind not in ("TASK_DROPPED", "TASK_GONE"),
        unreachable=kind == "TASK_UNREACHABLE",
        # A master that has restarted knows a task only once its agent has told it.
        unlisted=kind == "TASK_UNKNOWN",
        # Updates from the master itself have no uuid, and are not acknowledged.
        receipt=f"{status['uuid']} {status['agent_id']['value']} {task}"
        if "uuid" in status
        else None,
    )


def acknowledgement(receipt: str) -> Raw:
    uuid, agent, task = receipt.split(" ", 2)
    return {"uuid": uuid, "agent_id": {"value": agent}, "task_id": {"value": task}}
