"""Our SQL against orbital's, for the same scikit-learn models and the same outputs.

Each query fills a temporary table from a table of 20 numeric columns, so that no time goes on fetching
rows; planning is included. orbital gets the faster of its two layouts on DuckDB, and for labels alone
the engine is free to prune its other columns. PostgreSQL is a throwaway server with jit off, since
compiling would cost orbital's queries seconds. The two sides must agree on 99% of labels: orbital rounds
scores and breaks near ties its own way.

    python -m benchmarks.sql
"""

import sqlite3
from contextlib import closing

import duckdb
import orbital
import orbital.types
import psycopg
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

import treerules as tr
from benchmarks.timing import best_time, geometric_mean, print_table, synthetic
from tests.engines import postgres_url

ROWS = {"duckdb": 500_000, "sqlite": 10_000, "postgres": 10_000}
MODELS = {
    "tree, depth 7": lambda: DecisionTreeClassifier(max_depth=7, random_state=0),
    "forest, 10 of depth 5": lambda: RandomForestClassifier(10, max_depth=5, random_state=0),
    "boosted, 20 rounds of depth 3": lambda: GradientBoostingClassifier(n_estimators=20, random_state=0),
}


def loaded(engine, url):
    frame, _ = synthetic(ROWS[engine], seed=1)
    if engine == "duckdb":
        connection = duckdb.connect()
        connection.register("frame", frame)
        connection.execute("CREATE TABLE data AS SELECT * FROM frame")
    elif engine == "sqlite":
        connection = sqlite3.connect(":memory:", cached_statements=0)
        connection.execute("PRAGMA temp_store = MEMORY")
        frame.to_sql("data", connection, index=False)
    else:
        connection = psycopg.connect(url, autocommit=True, prepare_threshold=None)
        connection.execute(f"SET jit = off; CREATE TABLE data ({', '.join(f'{c} float8' for c in frame)})")
        with connection.cursor().copy("COPY data FROM STDIN") as copy:
            copy.write(frame.to_csv(sep="\t", header=False, index=False))
        connection.execute("ANALYZE data")
    return connection


def measured(connection, sql, label):
    """Seconds, and the sum of the labels as a check that both sides do the same job."""

    def run():
        connection.execute("DROP TABLE IF EXISTS scored")
        connection.execute(f"CREATE TEMPORARY TABLE scored AS {sql}")

    seconds = best_time(run, repeats=25, budget=0.8)
    return seconds, int(connection.execute(f"SELECT sum({label}) FROM scored").fetchall()[0][0])


def comparisons(connections, ratios):
    for name, make in MODELS.items():
        for classes in (2, 3):
            frame, labels = synthetic(5000, classes=classes)
            pipeline = Pipeline([("model", make())]).fit(frame, labels)
            rules = tr.convert(pipeline[-1])
            parsed = orbital.parse_pipeline(pipeline, {c: orbital.types.DoubleColumnType() for c in frame})
            for engine, connection in connections.items():
                layouts = (False, True) if engine == "duckdb" and len(rules.lists) > 1 else (False,)
                theirs = [orbital.export_sql("data", parsed, engine, separate_trees=s) for s in layouts]
                cells = []
                for probabilities, found in ratios.items():
                    asked = "*" if probabilities else "output_label"
                    peer, peer_sum = min(
                        measured(connection, f"SELECT {asked} FROM ({sql}) AS t", "output_label")
                        for sql in theirs
                    )
                    ours, our_sum = measured(
                        connection, tr.to_sql(rules, engine, probabilities=probabilities), "prediction"
                    )
                    assert abs(our_sum - peer_sum) <= 0.01 * ROWS[engine]
                    found.setdefault(engine, []).append(peer / ours)
                    cells += [ours / ROWS[engine] * 1e9, peer / ours]
                yield [name, classes, engine, *cells]


def main():
    ratios = {True: {}, False: {}}
    with postgres_url() as url:
        connections = {engine: loaded(engine, url) for engine in ROWS}
        with closing(connections["postgres"]):
            header = [
                "With probabilities: ns per row",
                "Times faster",
                "Label alone: ns per row",
                "Times faster",
            ]
            print_table(["Model", "Classes", "Engine", *header], comparisons(connections, ratios))
    for found in ratios.values():
        found["all"] = [ratio for engine in ROWS for ratio in found[engine]]
    print_table(
        ["Engine", "With probabilities: geometric mean", "Least", "Label alone: geometric mean", "Least"],
        (
            [
                engine,
                *(summary(found[engine]) for found in ratios.values() for summary in (geometric_mean, min)),
            ]
            for engine in [*ROWS, "all"]
        ),
    )


if __name__ == "__main__":
    main()
