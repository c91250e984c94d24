"""The commands that ask what is going on, or what would."""

import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from offerkit.cli.connection import App, connect
from offerkit.cli.output import JsonOption, print_json, write_file
from offerkit.cli.serve import with_flags
from offerkit.model.errors import InputError

_FILES = {
    "cluster": "cluster.yaml",
    "workload": "workload.yaml",
    "config": "settings.yaml",
    "state": "state.json",
}


def explain(app: App, as_json: JsonOption = False) -> None:
    """Say why an application waits, until when, and what would start it.

    APP may also be a pod, as NAME or NAMESPACE/NAME.
    """
    with connect() as client:
        explanation = client.explain(app)
    print_json(explanation) if as_json else print(explanation["text"])


def snapshot(
    folder: Annotated[Path, typer.Argument(help="Where the files go.")] = Path("snapshot"),
    backend: Annotated[
        str | None, typer.Option(help="Read this backend's cluster, with no server.")
    ] = None,
    kubeconfig: Annotated[
        str | None, typer.Option(help="Implies --backend kubernetes.", metavar="PATH")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A settings file, with --backend.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write the cluster, its running work and its queue as files for `simulate`."""
    if backend or kubeconfig:
        files = _read_cluster(backend or "kubernetes", kubeconfig, config)
    elif config:
        raise InputError("--config goes with --backend; a server has its own settings")
    else:
        with connect() as client:
            files = client.snapshot()["files"]
    paths = {flag: folder / name for flag, name in _FILES.items()}
    if not force and (taken := [str(path) for path in paths.values() if path.exists()]):
        raise InputError(f"{taken[0]} exists; name another folder, or add --force")
    for path in paths.values():
        write_file(path, files[path.name])
    words = [word for flag, path in paths.items() for word in (f"--{flag}", str(path))]
    if as_json:
        print_json({flag: str(path) for flag, path in paths.items()})
    else:
        print(f"Written. To go on from this moment:\n  offerkit simulate {shlex.join(words)}")


def _read_cluster(backend: str, kubeconfig: str | None, config: Path | None) -> dict[str, str]:
    from offerkit.backend import load_plugin
    from offerkit.files.settings import read_settings
    from offerkit.files.snapshots import snapshot_files
    from offerkit.simulation.start import state_of

    read, settings = load_plugin(backend).snapshot, read_settings(config)
    if read is None:
        raise InputError(f"the {backend} backend can only be read through a server")
    events = read(with_flags(backend, settings.backends[backend], kubeconfig=kubeconfig))
    return snapshot_files(state_of(events, settings.core, time.time()), settings.core)


def dashboard(as_json: JsonOption = False) -> None:
    """Print a new link that signs in to the dashboard."""
    with connect() as client:
        link = client.dashboard()
    print_json({"link": link}) if as_json else print(link)
