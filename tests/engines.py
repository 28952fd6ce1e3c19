"""Throwaway database engines. Each server lives in its own folder and listens only on a socket there."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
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
def mysql_url():
    """MariaDB installs a `mysqld` too, so MySQL's is the first on PATH that is not MariaDB's."""
    pymysql = pytest.importorskip("pymysql")
    found = filter(None, (shutil.which("mysqld", path=folder) for folder in os.get_exec_path()))
    server = next((path for path in found if b"MariaDB" not in subprocess.check_output([path, "-V"])), None)
    if server is None:
        pytest.skip("MySQL's mysqld is not on PATH")
    with _folder("nobody") as (folder, account):
        command, socket = [server, "--no-defaults", f"--datadir={folder}/data"], f"{folder}/socket"
        subprocess.run([*command, "--initialize-insecure"], check=True, **account)
        (folder / "start.sql").write_text("CREATE DATABASE test;")
        command += [f"--socket={socket}", "--skip-networking", "--mysqlx=OFF", "--skip-log-bin"]
        command += [f"--init-file={folder}/start.sql"]
        with _running(
            command, account, lambda: pymysql.connect(user="root", unix_socket=socket, database="test")
        ):
            yield f"mysql://root@/test?unix_socket={socket}"


class ReferenceEngine:
    """A DB-API connection to ZetaSQL, the reference engine for BigQuery's dialect. It has no tables."""

    def __init__(self):
        service = pytest.importorskip("zetasql.core").ZetaSqlLocalService.get_instance()
        from zetasql import api, types

        language = types.LanguageOptions.maximum_features()
        language.product_mode = types.ProductMode.PRODUCT_EXTERNAL
        functions = types.ZetaSQLBuiltinFunctionOptions(language_options=language)
        self._evaluate = partial(
            service.evaluate_query,
            simple_catalog=api.CatalogBuilder("empty").with_builtin_functions(functions).build(),
            options=types.AnalyzerOptions(language_options=language),
        )

    def cursor(self):
        return self

    def execute(self, sql):
        result = self._evaluate(sql=sql).to_proto()
        self.description = [(column.name,) for column in result.prepared.columns]
        self._rows = result.content.table_data.row

    def fetchall(self):
        return [[next((value for _, value in c.ListFields()), None) for c in row.cell] for row in self._rows]

    def close(self):
        pass


SERVERS = {"postgres": postgres_url, "mariadb": mariadb_url, "mysql": mysql_url}


WITH_TABLES = ("sqlite", "duckdb", "postgres", "mariadb", "mysql", "clickhouse", "spark")
ENGINES = (*WITH_TABLES, "bigquery")


def on(*names):
    """Run a test on each of these engines. Its module's `engine` fixture gets the name as its parameter."""
    return pytest.mark.parametrize("engine", names, indirect=True)


@contextmanager
def on_demand(prepare=lambda connection, name: connection):
    """A function that starts and prepares an engine when it is first asked for. All stop at the end."""
    with ExitStack() as running:
        yield cache(lambda name: prepare(running.enter_context(connection_to(name)), name))


@contextmanager
def connection_to(engine):
    from treerules.database.connecting import connect

    if engine == "spark":
        with _spark() as session:
            yield session
    elif engine == "clickhouse":
        with closing(pytest.importorskip("chdb.session").Session()) as session:
            yield session
    elif engine == "bigquery":
        yield ReferenceEngine()
    elif engine in SERVERS:
        with SERVERS[engine]() as url, closing(connect(url)) as opened:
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
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)  # the workers need pyarrow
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
