"""Starting and stopping the service's parts."""

import logging
import re
import signal
import socket
import threading
from contextlib import ExitStack, closing
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from offerkit.backend import Backend
from offerkit.clock import SteadyClock
from offerkit.files.settings import SettingsFile
from offerkit.model.errors import InputError, OperationError, quote
from offerkit.model.ports import MAX_PORT
from offerkit.service.access import Tokens
from offerkit.service.api.app import make_app
from offerkit.service.api.context import Context
from offerkit.service.backfill import fill_in_usage
from offerkit.service.folder import hold_folder, own_token, token_from_environment
from offerkit.service.interpreter import tune_interpreter
from offerkit.service.logs import start_logging
from offerkit.service.loop import Loop
from offerkit.service.reloading import Reloader
from offerkit.service.sqlite import SqliteDatabase
from offerkit.service.status import Statuses
from offerkit.service.store import Keys, RecordStore
from offerkit.service.supervisor import Supervisor

log = logging.getLogger(__name__)

_FINISH_REQUESTS_WITHIN = 5


def serve(
    name: str, backend: Backend, settings: SettingsFile, folder: Path, listen: str, paused: bool
) -> None:
    """Runs until SIGTERM or SIGINT, and leaves executors running."""
    start_logging(settings.server)
    for warning in settings.warnings:
        log.warning("%s", warning)
    with ExitStack() as stack:
        stack.enter_context(hold_folder(folder))
        database = stack.enter_context(closing(SqliteDatabase(folder / "state.db")))
        store = RecordStore(database)
        try:
            store.claim(name)
            fill_in_usage(database, settings.core.gpu_equivalents)
            token = token_from_environment() or own_token(folder)
        except OSError as error:
            raise OperationError(f"cannot write to the state folder {folder}: {error}") from None
        clock = SteadyClock(store.last_time())
        supervisor = Supervisor(store, settings.core, backend.capabilities, paused, clock.now())
        loop = Loop(supervisor, backend, store, settings.server, clock)
        context = Context(
            loop=loop,
            backend=backend,
            backend_name=name,
            database=database,
            statuses=Statuses(database),
            settings=settings.server,
            tokens=Tokens(token, settings.server),
            check=lambda application: supervisor.core.check(application),
            queue=lambda path: supervisor.core.view.queue_settings(path),
        )
        web, reloader = _web_server(context), Reloader(settings, context, token)
        listener = stack.enter_context(_listen(listen))
        _announce(listener, context)

        tune_interpreter()
        thread = threading.Thread(target=web.run, args=([listener],), name="web")
        backend.start(loop.inbox.emit, Keys(database, "backend"))
        stack.callback(backend.stop)
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, web, "should_exit", True)
        stack.callback(loop.inbox.close)
        stopping = threading.Event()
        threading.Thread(target=reloader.run, args=(stopping,), daemon=True).start()
        stack.callback(stopping.set)
        signal.signal(signal.SIGHUP, lambda *_: reloader.force())
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: loop.stop())
        if paused:
            log.warning("paused: nothing will be launched")
        loop.run()
    log.info("stopped")


def _web_server(context: Context) -> uvicorn.Server:
    settings = context.settings
    if settings.tls_key and not settings.tls_certificate:
        raise InputError("server.tls_key needs server.tls_certificate", "server.tls_key")
    config = uvicorn.Config(
        make_app(context),
        log_config=None,
        access_log=False,
        lifespan="off",
        ssl_certfile=settings.tls_certificate,
        ssl_keyfile=settings.tls_key,
        timeout_graceful_shutdown=_FINISH_REQUESTS_WITHIN,
    )
    try:
        config.load()
    except OSError as error:
        cause = f"cannot load server.tls_certificate and its key: {error}"
        raise InputError(cause, "server.tls_certificate") from None
    return uvicorn.Server(config)


def _listen(address: str) -> socket.socket:
    match = re.fullmatch(r"(\[[^\]]+\]|[^:]+):([0-9]{1,5})", address)
    if not match or int(match[2]) > MAX_PORT:
        raise InputError(f"--listen: {quote(address)} is not HOST:PORT, as in 127.0.0.1:9080")
    family = socket.AF_INET6 if ":" in match[1] else socket.AF_INET
    try:
        listener = socket.create_server((match[1].strip("[]"), int(match[2])), family=family)
    except (OSError, UnicodeError) as error:
        raise OperationError(f"cannot listen on {address}: {error}") from None
    # Connections inherit this. Without it a reply's body waits 40 ms behind its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(listener: socket.socket, context: Context) -> None:
    host, port = listener.getsockname()[:2]
    scheme = "https" if context.settings.tls_certificate else "http"

    def url(name: str) -> str:
        return f"{scheme}://{f'[{name}]' if ':' in name else name}:{port}"

    log.info("listening on %s", url(host))
    reachable = "localhost" if ip_address(host).is_unspecified else host
    print(f"Dashboard: {url(reachable)}/#{context.sign_in.new_code()}", flush=True)
