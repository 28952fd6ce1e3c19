"""Learning and evaluating where the data lives.

    python -m benchmarks.database [WORD] [SCALE]

SCALE multiplies every number of rows, the sample's too, and is 1 by default. WORD picks one of duckdb,
spark and evaluate. Each fit runs in a process of its own, whose peak memory includes the engine's.
"""

import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import treerules as tr
from benchmarks.timing import best_time, mixed, print_table, synthetic

COLUMNS, PARTS, DEPTH = 10, 50, 8
FULL_SAMPLE = 2_500_000  # what `fit` takes by default from DuckDB for these columns


def part(rows, seed):
    """The usual synthetic table. Its boundary is smooth, so every further row still improves a tree."""
    x, signal = synthetic(rows, COLUMNS, classes=0, seed=seed)
    return x.astype(np.float32).assign(y=(signal > 0).astype(np.int32))


def write_parts(folder, rows, parts):
    for index in range(parts):
        table = pa.Table.from_pandas(part(rows // PARTS, index), preserve_index=False)
        path = folder / f"{index:02}.parquet"
        pq.write_table(table, path, row_group_size=122_880, compression="none", use_dictionary=False)


def held_out():
    return part(2_000_000, PARTS)


def accuracy(rules):
    rows = held_out()
    return float((rules.predict(rows) == rows.y).mean())


def alone(function, *arguments):
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return pool.submit(function, *arguments).result()


def timed(function):
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def all_parts(folder):
    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")  # it would be drawn inside the printed table
    return tr.in_database(connection, f"'{folder}/*.parquet'")


def first_fifth(folder):
    return sorted(map(str, folder.glob("*.parquet")))[: PARTS // 5]


def fit_through_duckdb(folder, scale):
    sample = None if scale == 1 else int(FULL_SAMPLE * scale)
    rules, seconds = timed(lambda: tr.fit(all_parts(folder), "y", sample_rows=sample))
    memory = peak()
    tr.save(rules, folder / "learnt.rules")
    return "`fit` through DuckDB, on all rows", rules.size.rules, seconds, memory, f"{accuracy(rules):.4f}"


def evaluate_through_duckdb(folder):
    rules = tr.load(folder / "learnt.rules")
    _, seconds = timed(lambda: tr.evaluate(rules, all_parts(folder)))
    return "`evaluate` of those rules, on all rows", rules.size.rules, seconds, peak(), ""


def fit_in_memory(folder):
    frame = pq.read_table(first_fifth(folder)).to_pandas()
    rules, seconds = timed(lambda: tr.fit(frame, "y"))
    return "`fit` in memory, on a fifth", rules.size.rules, seconds, peak(), f"{accuracy(rules):.4f}"


def on_duckdb(folder, scale):
    yield alone(fit_through_duckdb, folder, scale)
    yield alone(evaluate_through_duckdb, folder)
    yield alone(fit_in_memory, folder)


@contextmanager
def spark_on(folder):
    """A new JVM, a small table with which to load the code, and the large one."""
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    from pyspark.sql import SparkSession

    settings = {"spark.driver.memory": "4g", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    settings |= {"spark.driver.bindAddress": "127.0.0.1", "spark.ui.showConsoleProgress": "false"}
    settings["spark.sql.warehouse.dir"] = str(folder / "warehouse")
    with SparkSession.builder.master("local[*]").config(map=settings).getOrCreate() as spark:
        spark.sparkContext.setLogLevel("OFF")
        files = first_fifth(folder)
        yield spark, spark.read.parquet(files[0]).limit(20_000), spark.read.parquet(*files)


def ours_on_spark(folder, scale):
    """MLlib does not prune, so neither do we. The second fit has another seed, so its SQL is new."""
    fit = partial(tr.fit, target="y", max_depth=DEPTH, prune="none")
    sample = None if scale == 1 else int(1_666_666 * scale)
    with spark_on(folder) as (_, small, rows):
        fit(small, sample_rows=5000)
        rules, first = timed(lambda: fit(rows, sample_rows=sample))
        return first, timed(lambda: fit(rows, sample_rows=sample, seed=1))[1], accuracy(rules)


def mllib_on_spark(folder):
    from pyspark.ml.classification import DecisionTreeClassifier
    from pyspark.ml.feature import VectorAssembler

    held_out().to_parquet(folder / "held.out")
    with spark_on(folder) as (spark, small, rows):
        assemble = VectorAssembler(inputCols=small.columns[:COLUMNS], outputCol="features").transform
        learner = DecisionTreeClassifier(labelCol="y", maxDepth=DEPTH)
        learner.fit(assemble(small))
        model, first = timed(lambda: learner.fit(assemble(rows)))
        second = timed(lambda: learner.setSeed(1).fit(assemble(rows)))[1]
        scored = model.transform(assemble(spark.read.parquet(str(folder / "held.out"))))
        return first, second, scored.selectExpr("avg(int(prediction = y))").first()[0]


def on_spark(folder, scale):
    """Each learner has a JVM of its own, so that neither warms it for the other."""
    ours, theirs = alone(ours_on_spark, folder, scale), alone(mllib_on_spark, folder)
    for name, (first, second, right) in ("treerules", ours), ("MLlib", theirs):
        yield name, first, first / ours[0], second, second / ours[1], f"{right:.4f}"


def compared(name, table, rules, fetch):
    """`fetch` makes a frame of some columns, by the driver's own usual call."""
    read = ", ".join(feature.name for feature in rules.used_features)
    inside = best_time(lambda: tr.evaluate(rules, table), budget=4)
    fetched = (
        best_time(lambda columns=columns: tr.evaluate(rules, fetch(f"SELECT {columns} FROM loans")), budget=4)
        for columns in ("*", f"{read}, y")
    )
    return name, rules.size.rules, inside, *(seconds / inside for seconds in fetched)


def evaluations(folder, scale):
    import pandas as pd
    import psycopg

    from tests.engines import postgres_url

    x, y = mixed(int(1e6 * scale), COLUMNS)
    tables = {
        "10 floats": f"FROM read_parquet({first_fifth(folder)})",
        "5 numbers, 5 text": "SELECT part.* FROM part, range(10)",
    }
    for title, query in tables.items():
        with duckdb.connect() as duck:
            duck.register("part", x.assign(y=y))
            duck.execute(f"CREATE TABLE loans AS {query}")
            rules = tr.fit(duck.sql("FROM loans LIMIT 100000").df(), "y", max_depth=6)
            name = f"DuckDB, {int(1e7 * scale):,} rows of {title}"
            yield compared(
                name, tr.in_database(duck, "loans"), rules, lambda sql, duck=duck: duck.sql(sql).df()
            )
            columns = [
                f"{name} {'text' if kind == 'VARCHAR' else 'int' if name == 'y' else 'float8'}"
                for name, kind, *_ in duck.sql("DESCRIBE loans").fetchall()
            ]
            duck.execute(f"COPY (FROM loans LIMIT {int(2e6 * scale)}) TO '{folder}/loans.csv' (HEADER false)")
        with postgres_url() as url, psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE TABLE loans ({', '.join(columns)})")
            with connection.cursor().copy("COPY loans FROM STDIN (FORMAT csv)") as copy:
                copy.write((folder / "loans.csv").read_bytes())
            connection.execute("VACUUM ANALYZE loans")

            def fetch(sql, connection=connection):
                cursor = connection.execute(sql)
                return pd.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description])

            name = f"PostgreSQL, {int(2e6 * scale):,} rows of {title}"
            yield compared(name, tr.in_database(connection, "loans"), rules, fetch)


def main(word="", scale=1.0):
    scale = float(scale)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_parts(folder, int(50_000_000 * scale), PARTS if word in "duckdb" else PARTS // 5)
        if word in "duckdb":
            header = [f"{int(5e7 * scale):,} rows of Parquet", "Rules", "Seconds", "Peak, GiB", "Accuracy"]
            print_table(header, on_duckdb(folder, scale))
        if word in "spark":
            title = f"Spark, {int(1e7 * scale):,} rows, depth {DEPTH}"
            header = [title, "First fit, s", "× ours", "Second fit, s", "× ours", "Accuracy"]
            print_table(header, on_spark(folder, scale))
        if word in "evaluate":
            header = [
                "`evaluate`",
                "Rules",
                "In the engine, s",
                "× fetching all columns",
                "× fetching those read",
            ]
            print_table(header, evaluations(folder, scale))


if __name__ == "__main__":
    main(*sys.argv[1:])
