"""Database URLs and failures. No message here holds a password, a statement or a row."""

from __future__ import annotations

import inspect
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy import exc

from tracegold.errors import InputError, ServiceError, missing_extra

_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "postgresql+asyncpg": "postgresql+psycopg",
    "postgresql+psycopg_async": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mysql+asyncmy": "mysql+pymysql",
    "mysql+aiomysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
    "mariadb+aiomysql": "mariadb+pymysql",
    "mariadb+asyncmy": "mariadb+pymysql",
    "sqlite+aiosqlite": "sqlite",
}
# Options of the async drivers that tune only their own workings.
_ASYNC_OPTIONS = ("prepared_statement_cache_size", "statement_cache_size", "command_timeout", "async_fallback")
_SSL_MODES = {"true": "require", "1": "require", "false": "disable", "0": "disable"}
# From PostgreSQL's table of SQLSTATE codes: the server ended the session for taking too long.
_TIMEOUT_SQLSTATES = ("25P03", "25P04")
# Refusals that the config can fix, and whose messages name only what the config gave. From PostgreSQL's table of
# SQLSTATE codes: read-only transaction, login, no such database, no such schema, and syntax or access.
_CONFIG_SQLSTATES = ("25006", "28", "3D", "3F", "42")
# The same from MySQL's list of server errors, whose drivers give a number in place of a SQLSTATE.
_CONFIG_MYSQL_ERRORS = {1044, 1045, 1049, 1052, 1054, 1064, 1142, 1143, 1146, 1227, 1290, 1305, 1370, 1630, 1698, 1792}
_CONFIG_SQLITE_ERRORS = {sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY}


def read_url(text: str, where: str) -> sa.URL:
    try:
        url = sa.make_url(text.strip())
    except (exc.ArgumentError, ValueError):
        raise InputError(f"{where}: not a database URL. Write one like postgresql://user:password@host/db.") from None
    if "@" in (url.host or "") or (url.password is None and "@" in (url.database or "") and url.host):
        raise InputError(f"{where}: the URL has a stray @ or /. In a password, write them as %40 and %2F.")
    return _with_tls(
        url.set(drivername=_DRIVERS.get(url.drivername, url.drivername)).difference_update_query(_ASYNC_OPTIONS)
    )


def _with_tls(url: sa.URL) -> sa.URL:
    """Put the `ssl` option of an app's async driver as our driver wants it."""
    if "ssl" not in url.query or url.get_backend_name() not in ("postgresql", "mysql", "mariadb"):
        return url
    asked = str(url.query["ssl"]).lower().replace("_", "-")
    mode, url = _SSL_MODES.get(asked, asked), url.difference_update_query(["ssl"])
    if url.get_backend_name() == "postgresql":
        return url.update_query_dict({"sslmode": mode, **url.query})
    if mode == "disable" or any(key.startswith("ssl_") for key in url.query):
        return url
    checks = {"ssl_verify_cert": "true", "ssl_verify_identity": "true"} if mode.startswith("verify") else {}
    return url.update_query_dict(checks or {"ssl_check_hostname": "false"})


def engine(url: sa.URL, **options: Any) -> sa.Engine:
    backend = url.get_backend_name()
    if backend in ("postgresql", "mysql", "mariadb") and "connect_timeout" not in url.query:
        options["connect_args"] = {"connect_timeout": 10}
    try:
        created = sa.create_engine(url, hide_parameters=True, poolclass=sa.NullPool, **options)
    except ImportError:
        extra = {"postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql"}.get(backend)
        if extra and url.drivername in _DRIVERS.values():
            raise missing_extra(extra, f"A {backend} database") from None
        raise InputError(f"The driver for {url.drivername} is not installed. Install it.") from None
    except exc.ArgumentError:
        raise InputError(
            f"`{url.drivername}://` is not a database URL that works. Try sqlite:///file, postgresql:// or mysql://."
        ) from None
    if backend == "sqlite":
        sa.event.listen(created, "handle_error", _mark_bad_statement)
    return created


def _mark_bad_statement(context: sa.engine.ExceptionContext) -> None:
    """Give the standard SQLSTATE to a statement that SQLite cannot compile.

    SQLite has one code both for that and for a failure on some row, whose message may quote the row.
    """
    error: Any = context.original_exception
    if _sqlite_code(error) == sqlite3.SQLITE_ERROR and context.connection and context.statement:
        try:
            with closing(context.connection.connection.cursor()) as cursor:
                cursor.execute(f"EXPLAIN {context.statement}")
        except sqlite3.Error as again:
            if _sqlite_code(again) == sqlite3.SQLITE_ERROR:
                error.sqlstate = "42000"


def _sqlite_code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF  # the higher bits only add detail


@contextmanager
def errors(where: str, url: sa.URL) -> Iterator[None]:
    """Turn a driver's failure into InputError if the config can fix it, or ServiceError if the database is down."""
    try:
        yield
    except (exc.SQLAlchemyError, TypeError) as error:
        if unknown := _unknown_option(error, url):
            for_tls = "sslmode=require" if url.get_backend_name() == "postgresql" else "ssl=true or ssl_ca=FILE"
            is_tls = "ssl" in unknown.lower() or "tls" in unknown.lower()
            advice = f"To keep TLS, write {for_tls} in its place." if is_tls else "Take it out."
            raise InputError(f"{where}: the driver does not know the URL's option `{unknown}`. {advice}") from None
        if isinstance(error, TypeError):
            raise
        cause = getattr(error, "orig", None) or error
        said = str(cause).split("\n")[0]
        # A driver quotes the offending value in other errors, and that value is log text.
        if isinstance(error, exc.DBAPIError) and _is_config_mistake(error, url):
            said = said.replace(url.password, "***") if url.password else said
            raise InputError(f"{where}: the database refused ({said[-200:]}). Check the URL, table or query.") from None
        name = f"{url.host or 'localhost'}{f':{url.port}' if url.port else ''}" if url.host else url.database
        if (
            isinstance(error, exc.OperationalError | exc.InterfaceError)
            or getattr(cause, "sqlstate", "") in _TIMEOUT_SQLSTATES
        ):
            raise ServiceError(f"{where}: the database at {name} cannot be reached, or stopped answering.") from None
        raise InputError(
            f"{where}: the database at {name} raised {type(cause).__name__}. Check the table or query."
        ) from None


def _unknown_option(error: Exception, url: sa.URL) -> str | None:
    """Return an option in the URL that the driver does not take, if the error could have come from one."""
    if not isinstance(error, TypeError | exc.ProgrammingError) or getattr(error, "statement", None) or not url.query:
        return None
    dialect = engine(url).dialect
    if dialect.driver not in ("psycopg", "pymysql"):
        return None
    driver = dialect.loaded_dbapi
    known = set(inspect.signature(driver.connect).parameters)
    if dialect.driver == "psycopg":
        known |= {option.keyword.decode() for option in driver.pq.Conninfo.get_defaults()}
    return next((name for name in dialect.create_connect_args(url)[1] if name in url.query and name not in known), None)


def _is_config_mistake(error: exc.DBAPIError, url: sa.URL) -> bool:
    """Return whether the database refused the login or the statement, as opposed to failing or being down."""
    cause: Any = error.orig
    if url.get_backend_name() in ("mysql", "mariadb"):
        return bool(cause.args) and cause.args[0] in _CONFIG_MYSQL_ERRORS
    if state := getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None):
        return str(state).startswith(_CONFIG_SQLSTATES)
    if url.get_driver_name() == "psycopg" and error.statement is None and getattr(cause, "pgconn", None):
        return _postgres_is_up(url)  # libpq gives a refused login no code
    return _sqlite_code(cause) in _CONFIG_SQLITE_ERRORS


def _postgres_is_up(url: sa.URL) -> bool:
    from psycopg import conninfo, pq

    options = {"connect_timeout": 10, **engine(url).dialect.create_connect_args(url)[1]}
    place = {key: options[key] for key in ("host", "hostaddr", "port", "service", "connect_timeout") if key in options}
    return pq.PGconn.ping(conninfo.make_conninfo(**place).encode()) == pq.Ping.OK
