"""Database URLs and failures. No message here holds a password, a statement or a row."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy import exc

from tracegold.errors import InputError, ServiceError, missing_extra

_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "postgresql+asyncpg": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mysql+aiomysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
    "sqlite+aiosqlite": "sqlite",
}
_OUR_MISTAKE = re.compile(
    r"no such (table|column|function)|does not exist|doesn't exist|unknown (column|database)|syntax|not a database"
    r"|authentication failed|access denied|permission denied|command denied|read.?only|no password supplied"
    r"|unable to open|has no column|ambiguous",
    re.IGNORECASE,
)
_UNKNOWN_OPTION = re.compile(r"""(?:unexpected keyword argument|invalid connection option) ['"]([\w.-]+)""")


def read_url(text: str, where: str) -> sa.URL:
    try:
        url = sa.make_url(text.strip())
    except (exc.ArgumentError, ValueError):
        raise InputError(f"{where}: not a database URL. Write one like postgresql://user:password@host/db.") from None
    if "@" in (url.host or "") or (url.password is None and "@" in (url.database or "") and url.host):
        raise InputError(f"{where}: the URL has a stray @ or /. In a password, write them as %40 and %2F.")
    return url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))


def engine(url: sa.URL, **options: Any) -> sa.Engine:
    backend = url.get_backend_name()
    if backend in ("postgresql", "mysql", "mariadb") and "connect_timeout" not in url.query:
        options["connect_args"] = {"connect_timeout": 10}
    try:
        return sa.create_engine(url, hide_parameters=True, poolclass=sa.NullPool, **options)
    except ImportError:
        extra = {"postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql"}.get(backend)
        if extra and url.drivername in _DRIVERS.values():
            raise missing_extra(extra, f"A {backend} database") from None
        raise InputError(f"The driver for {url.drivername} is not installed. Install it.") from None
    except exc.ArgumentError:
        raise InputError(
            f"`{url.drivername}://` is not a database URL that works. Try sqlite:///file, postgresql:// or mysql://."
        ) from None


@contextmanager
def errors(where: str, url: sa.URL) -> Iterator[None]:
    """A mistake in the config exits 2, and a database that is down exits 3."""
    try:
        yield
    except (exc.SQLAlchemyError, TypeError) as error:
        unknown = _UNKNOWN_OPTION.search(str(error).split("\n")[0])
        if unknown and unknown[1] in url.query:
            is_tls = url.get_backend_name() != "postgresql" and "ssl" in unknown[1].lower()
            advice = "Take it out, and for TLS give ssl_ca=FILE." if is_tls else "Take it out."
            raise InputError(f"{where}: the driver does not know the URL's option `{unknown[1]}`. {advice}") from None
        if isinstance(error, TypeError):
            raise
        cause = getattr(error, "orig", None) or error
        said = str(cause).split("\n")[0]
        # A driver quotes the offending value in other errors, and that value is log text.
        if _OUR_MISTAKE.search(said) and not isinstance(error, exc.DataError):
            said = said.replace(url.password, "***") if url.password else said
            raise InputError(f"{where}: the database refused ({said[-200:]}). Check the URL, table or query.") from None
        name = f"{url.host or 'localhost'}{f':{url.port}' if url.port else ''}" if url.host else url.database
        if isinstance(error, exc.OperationalError | exc.InterfaceError):
            raise ServiceError(f"{where}: the database at {name} cannot be reached, or stopped answering.") from None
        raise InputError(
            f"{where}: the database at {name} raised {type(cause).__name__}. Check the table or query."
        ) from None
