"""Throwaway database engines. Each server lives in its own folder and listens only on a socket there."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from glob import glob
from pathlib import Path

import pytest


def _program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *folders]))
    return found or pytest.skip(f"{name} is not installed")


@contextmanager
def _folder(owner):
    """A folder with a path short enough for a socket, and how to run a program that may write to it."""
    with tempfile.TemporaryDirectory(prefix="treerules-") as folder:
        account = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # servers refuse to run as root
            shutil.chown(folder, owner)
            account["user"] = owner
        yield Path(folder), account


@contextmanager
def _running(command, account, connect):
    with subprocess.Popen(command, **account) as server:
        try:
            deadline = time.monotonic() + 120
            while True:
                try:
                    connect().close()
                    break
                except Exception:
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)
            yield
        finally:
            server.terminate()


@contextmanager
def postgres_url():
    psycopg = pytest.importorskip("psycopg")
    programs = Path(_program("initdb", *glob("/usr/lib/postgresql/*/bin"))).resolve().parent
    with _folder("postgres") as (folder, account):
        setup = [
            programs / "initdb",
            "-D",
            "data",
            "-U",
            "tester",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
        subprocess.run(setup, check=True, **account)
        url = f"postgresql://tester@/postgres?host={folder}"
        command = [programs / "postgres", "-D", "data", "-k", folder, "-h", "", "-F"]
        with _running(command, account, lambda: psycopg.connect(url)):
            yield url


@contextmanager
def mariadb_url():
    pymysql = pytest.importorskip("pymysql")
    server, installer = _program("mariadbd", "/usr/sbin"), _program("mariadb-install-db")
    with _folder("mysql") as (folder, account):
        options, socket = ["--no-defaults", f"--datadir={folder}/data"], f"{folder}/socket"
        subprocess.run(
            [installer, *options, "--auth-root-authentication-method=normal"], check=True, **account
        )
        command = [
            server,
            *options,
            f"--socket={socket}",
            "--skip-networking",
            "--character-set-server=utf8mb4",
        ]
        with _running(command, account, lambda: pymysql.connect(user="root", unix_socket=socket)):
            yield f"mysql://root@/test?unix_socket={socket}"


@contextmanager
def connection_to(engine):
    from treerules.audit.verify.connecting import connect

    if engine == "spark":
        with _spark() as session:
            yield session
    elif engine == "clickhouse":
        with closing(pytest.importorskip("chdb.session").Session()) as session:
            yield session
    elif engine in ("postgres", "mysql"):
        with (
            (postgres_url if engine == "postgres" else mariadb_url)() as url,
            closing(connect(url)) as opened,
        ):
            yield opened
    else:
        pytest.importorskip("duckdb" if engine == "duckdb" else "sqlite3")
        with closing(connect(f"{engine}://")) as opened:
            yield opened


@contextmanager
def _spark():
    builder = pytest.importorskip("pyspark.sql").SparkSession.builder
    _program("java")
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.sql.warehouse.dir": folder,
        }
        session = builder.master("local[1]").config(map=settings).getOrCreate()
        session.sparkContext.setLogLevel("OFF")
        try:
            yield session
        finally:
            session.stop()
