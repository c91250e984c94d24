"""`offerkit serve`."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from offerkit.model.errors import InputError
from offerkit.service.folder import DEFAULT_ADDRESS, default_folder
from offerkit.service.interpreter import import_fastapi_quickly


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
    database: Annotated[
        str | None,
        typer.Option(
            help="Keep the state in PostgreSQL, where other servers can stand by.",
            metavar="URL",
            envvar="OFFERKIT_DATABASE",
        ),
    ] = None,
    database_password_file: Annotated[
        Path | None, typer.Option(help="Or set OFFERKIT_DATABASE_PASSWORD.")
    ] = None,
    advertise: Annotated[
        str | None,
        typer.Option(
            help="Where standbys send callers while this server leads.",
            metavar="URL",
            show_default="from --listen",
        ),
    ] = None,
) -> None:
    """Run the scheduler and its API."""
    import_fastapi_quickly()
    from offerkit.backend import load_plugin
    from offerkit.files.clusters import read_cluster
    from offerkit.files.settings import read_settings
    from offerkit.service.postgres.address import Address
    from offerkit.service.server import serve_alone, serve_in_turns

    if database is None and (database_password_file or advertise):
        raise InputError("--database-password-file and --advertise need --database")
    address = None if database is None else Address(database, database_password_file)
    advertise = advertise and _checked(advertise)
    plugin, settings = load_plugin(backend), read_settings(config)
    own = with_flags(backend, settings.backends[backend], kubeconfig=kubeconfig, master=master)
    nodes = read_cluster(cluster, settings.backends, settings.warnings.append) if cluster else None
    create, folder = partial(plugin.create, own, nodes), state or default_folder()
    with settings.naming_lines():
        if address:
            serve_in_turns(backend, create, settings, folder, listen, paused, address, advertise)
        else:
            serve_alone(backend, create(), settings, folder, listen, paused)


def _checked(advertise: str) -> str:
    """Anyone may read it from a standby, so it cannot hold a user or a password."""
    if not re.fullmatch(r"https?://[-\w.:\[\]]+(/[-\w.~%/]*)?", advertise, re.ASCII):
        raise InputError("--advertise is not a URL such as https://host:9080")
    return advertise.rstrip("/")


def with_flags(backend: str, settings: Any, **flags: str | None) -> Any:
    """A flag overrides the backend's setting of the same name."""
    from dataclasses import replace

    given = {name: value for name, value in flags.items() if value is not None}
    for name in given:
        if not hasattr(settings, name):
            raise InputError(f"--{name} does not apply to the {backend} backend")
    return replace(settings, **given)
