"""Real database servers, started for the tests on loopback."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

PASSWORD = "s3cret-pass-word"


def unavailable(why):
    """Skip, unless this is CI, where everything is installed."""
    (pytest.fail if os.environ.get("TRACEGOLD_TESTS_NEED_SERVERS") else pytest.skip)(why)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def execute(url, *statements):
    engine = sa.create_engine(
        url.replace("postgres://", "postgresql+psycopg://").replace("mysql://", "mysql+pymysql://"),
        poolclass=sa.NullPool,
    )
    with engine.begin() as connection:
        results = [connection.execute(sa.text(statement.replace(":", r"\:"))) for statement in statements]
        return results[-1].all() if results[-1].returns_rows else None


@contextmanager
def _server(user, url, set_up, command):
    """Neither server runs as root."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:
            shutil.chown(folder, user)
            options["user"] = user
        subprocess.run(set_up(folder), check=True, **options)
        process = subprocess.Popen(command(folder), **options)
        try:
            for _ in range(300):
                try:
                    execute(url, "select 1")
                    break
                except sa.exc.OperationalError:
                    time.sleep(0.1)
            yield url
        finally:
            process.terminate()
            process.wait()


def postgres():
    program = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if program is None:
        unavailable("PostgreSQL's server is not installed")
    port = free_port()

    def set_up(folder):
        with open(f"{folder}/password", "w") as file:
            file.write(PASSWORD)
        return [program, "-D", "data", "-U", "app", "-A", "scram-sha-256", "--pwfile=password", "-N", "-E", "UTF8"]

    def command(folder):
        return [
            program.replace("initdb", "postgres"),
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-k",
            folder,
            "-F",
            "-c",
            "timezone=Asia/Tokyo",
        ]

    with _server("postgres", f"postgres://app:{PASSWORD}@127.0.0.1:{port}/postgres", set_up, command) as url:
        yield url


def mariadb():
    program = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        unavailable("MariaDB's server is not installed")
    port = free_port()

    def set_up(folder):
        with open(f"{folder}/init.sql", "w") as file:
            file.write(
                f"create database logs;\ncreate user app@'127.0.0.1' identified by '{PASSWORD}';\ngrant "
                "all on logs.* to app@'127.0.0.1';\n"
            )
        return ["mariadb-install-db", "--no-defaults", f"--datadir={folder}/data", "--skip-test-db"]

    def command(folder):
        places = [f"--datadir={folder}/data", f"--socket={folder}/socket", f"--init-file={folder}/init.sql"]
        return [
            program,
            "--no-defaults",
            *places,
            "--bind-address=127.0.0.1",
            f"--port={port}",
            "--default-time-zone=+09:00",
        ]

    with _server("mysql", f"mysql://app:{PASSWORD}@127.0.0.1:{port}/logs", set_up, command) as url:
        yield url
