"""`offerkit serve`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from offerkit.model.errors import InputError
from offerkit.service.folder import DEFAULT_ADDRESS, default_folder


def serve(
    backend: Annotated[str, typer.Option(help="fake, kubernetes, mesos, or an installed one.")],
    cluster: Annotated[Path | None, typer.Option(help="The nodes of the fake backend.")] = None,
    kubeconfig: Annotated[str | None, typer.Option(help="For Kubernetes.", metavar="PATH")] = None,
    master: Annotated[str | None, typer.Option(help="For Mesos.", metavar="ADDRESS")] = None,
    config: Annotated[Path | None, typer.Option(help="A settings file.")] = None,
    state: Annotated[
        Path | None, typer.Option(help="The state folder.", show_default="~/.local/state/offerkit")
    ] = None,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT")] = DEFAULT_ADDRESS,
    paused: Annotated[
        bool, typer.Option("--paused", help="Reconcile and launch nothing, as after a restore.")
    ] = False,
) -> None:
    """Run the scheduler and its API."""
    from offerkit.backend import load_plugin
    from offerkit.files.clusters import read_cluster
    from offerkit.files.settings import read_settings
    from offerkit.service.server import serve as run

    plugin, settings = load_plugin(backend), read_settings(config)
    own = with_flags(backend, settings.backends[backend], kubeconfig=kubeconfig, master=master)
    nodes = read_cluster(cluster, settings.backends, settings.warnings.append) if cluster else None
    with settings.naming_lines():
        run(backend, plugin.create(own, nodes), settings, state or default_folder(), listen, paused)


def with_flags(backend: str, settings: Any, **flags: str | None) -> Any:
    """A flag overrides the backend's setting of the same name."""
    from dataclasses import replace

    given = {name: value for name, value in flags.items() if value is not None}
    for name in given:
        if not hasattr(settings, name):
            raise InputError(f"--{name} does not apply to the {backend} backend")
    return replace(settings, **given)
