"""Where the database is, and its password, which no message shows."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

from offerkit.model.errors import InputError, OperationError

INSTALL = 'pip install ".[postgres]"'
_SCHEMES = ("postgresql://", "postgres://")
_DEFAULTS = {
    "connect_timeout": "3",
    "target_session_attrs": "read-write",  # Of several hosts, the primary.
    # A peer that has vanished is noticed within half a minute, not the kernel's two hours.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}


class Address:
    """The password is the file's, the URL's, `OFFERKIT_DATABASE_PASSWORD` or libpq's own."""

    def __init__(self, url: str, password_file: Path | None = None) -> None:
        if find_spec("psycopg") is None:
            raise OperationError(
                f"PostgreSQL needs its extra; in offerkit's folder, run: {INSTALL}"
            )
        import psycopg
        from psycopg.conninfo import conninfo_to_dict

        try:
            if not url.strip().startswith(_SCHEMES):
                raise psycopg.ProgrammingError
            self._options = {key: str(v) for key, v in conninfo_to_dict(url.strip()).items()}
        except psycopg.ProgrammingError:  # Its message quotes the URL.
            raise InputError(
                "the database is not a URL such as postgresql://USER@HOST/NAME?sslmode=require; "
                "check its scheme and its parameters' names, and write % as %25"
            ) from None
        # What follows such a character would be taken for the host or the name, and be shown.
        if "@" in str(self) or not re.fullmatch("[0-9,]*", self._options.get("port", "")):
            raise InputError(
                "the database's URL is not postgresql://USER:PASSWORD@HOST:PORT/NAME; "
                "in a password, write @ as %40 and / as %2F"
            )
        self._password_file = password_file
        self.options()

    def __str__(self) -> str:
        host, port, name = (self._options.get(key, "") for key in ("host", "port", "dbname"))
        return f"postgresql://{host}{port and ':' + port}/{name}"

    def options(self) -> dict[str, str]:
        """For a new connection. The file is read each time, so the password can be changed."""
        options = _DEFAULTS | self._options
        if self._password_file:
            options["password"] = _read_password(self._password_file)
        elif password := os.environ.get("OFFERKIT_DATABASE_PASSWORD"):
            options.setdefault("password", password)
        return options

    def is_refused(self) -> bool:
        """Whether a failure to connect is this side's fault, and no use waiting out."""
        from psycopg import pq
        from psycopg.conninfo import make_conninfo

        options = _DEFAULTS | self._options | {"target_session_attrs": "any"}
        return pq.PGconn.ping(make_conninfo(**options).encode()) in (pq.Ping.OK, pq.Ping.NO_ATTEMPT)


def _read_password(path: Path) -> str:
    try:
        password = path.read_text("utf-8-sig").strip()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        password = ""
    if not (password and password.isprintable()):
        raise InputError(f"{path}: a password is one line of UTF-8 text")
    return password
