"""Where the database is, and its password, which no message shows."""

import os
from importlib.util import find_spec
from pathlib import Path

from offerkit.model.errors import InputError, OperationError

INSTALL = 'pip install ".[postgres]"'
_SCHEMES = ("postgresql://", "postgres://")
_DEFAULTS = {
    "connect_timeout": "3",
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
                "the database is not a URL such as postgresql://USER@HOST/NAME"
            ) from None
        self._password_file = password_file
        self.options()

    def __str__(self) -> str:
        host, port, name = (self._options.get(key, "") for key in ("host", "port", "dbname"))
        return f"postgresql://{host}{port and ':' + port}/{name}"

    def options(self) -> dict[str, str]:
        """For a new connection. The file is read each time, so the password can be changed."""
        options = _DEFAULTS | self._options
        if self._password_file:
            try:
                options["password"] = self._password_file.read_text("utf-8-sig").strip("\r\n")
            except OSError as error:
                raise InputError(f"{self._password_file}: {error.strerror}") from None
        elif password := os.environ.get("OFFERKIT_DATABASE_PASSWORD"):
            options.setdefault("password", password)
        return options
