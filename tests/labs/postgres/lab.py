"""A real PostgreSQL on loopback, with passwords, and a cable to it that can be cut."""

import os
import secrets
import selectors
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psycopg

from tests.labs.common import INSTALLED
from tests.support.waiting import eventually

PROGRAMS = INSTALLED / "postgres/bin"
PASSWORD = "a-password-for-tests"
_NOBODY = 65534  # PostgreSQL refuses to run as root.


class Postgres:
    def __init__(self, durable=False):
        """Unless it is `durable` it skips fsync, which only a crash of the machine would show."""
        self.folder = Path(tempfile.mkdtemp(prefix="offerkit-postgres-"))
        self._as = {"user": _NOBODY, "group": _NOBODY} if os.geteuid() == 0 else {}
        self._durable, self.process = durable, None
        (self.folder / "password").write_text(PASSWORD)
        if self._as:
            os.chown(self.folder, _NOBODY, _NOBODY)
        flags = ["-U", "postgres", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8"]
        subprocess.run(
            [PROGRAMS / "initdb", "-D", "data", "--no-sync", "--no-locale", *flags],
            cwd=self.folder,
            check=True,
            capture_output=True,
            **self._as,
        )
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def start(self):
        options = [f"--port={self.port}", "--listen_addresses=127.0.0.1"]
        options += ["--unix_socket_directories=", f"--fsync={self._durable}"]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [PROGRAMS / "postgres", "-D", "data", *options],
                cwd=self.folder,
                stderr=log,
                **self._as,
            )
        eventually(self._answers, 60)
        return self

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(psycopg.OperationalError):
            return self.sql("SELECT 1")
        return False

    def stop(self, crash=False):
        """A crash skips the checkpoint and the goodbyes, so the next start has to recover."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(3 if crash else 2)  # SIGQUIT or SIGINT.
            self.process.wait(60)

    def remove(self):
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    def connect(self, database="postgres"):
        """As the superuser."""
        url = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.port}/{database}"
        return psycopg.connect(url, autocommit=True)

    def sql(self, text, database="postgres"):
        with self.connect(database) as session:
            cursor = session.execute(text)
            return cursor.fetchall() if cursor.description else []

    def new_database(self):
        """Returns the name of an empty database, and of the ordinary user who owns it."""
        name = f"test_{secrets.token_hex(4)}"
        self.sql(f"CREATE USER {name} PASSWORD '{PASSWORD}'")
        self.sql(f"CREATE DATABASE {name} OWNER {name}")
        return name

    def url(self, name, port=None):
        return f"postgresql://{name}:{PASSWORD}@127.0.0.1:{port or self.port}/{name}"


class Cable:
    """Relays a port. While it is `cut`, nothing passes and nobody is told, as in a partition."""

    def __init__(self, port):
        self.cut = False
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._closed = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(near,), daemon=True).start()

    def _relay(self, near):
        with (
            suppress(OSError),
            near,
            socket.create_connection(self._target) as far,
            selectors.DefaultSelector() as selector,
        ):
            for end, other in ((near, far), (far, near)):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(end, selectors.EVENT_READ, other)
            while not self._closed.is_set():
                for key, _ in selector.select(0.5):
                    data = key.fileobj.recv(1 << 16)
                    while self.cut and not self._closed.wait(0.02):
                        pass
                    if not data:
                        return
                    key.data.sendall(data)

    def close(self):
        self._closed.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
