"""The arguments and options that several commands share, each declared once."""

from typing import Annotated, Any

import typer

from treerules.api.names import TARGETS
from treerules.util.table_file import TableFile


def option(text: str, metavar: str | None = None, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, **settings)


def flag(name: str, text: str) -> Any:
    return option(text, None, name)


def table_option(text: str, *names: str) -> Any:
    return option(text, "TABLE", *names, parser=TableFile)


def argument(text: str, metavar: str, **settings: Any) -> Any:
    return typer.Argument(help=text, metavar=metavar, **settings)


Word = str | None
Count = int | None
Number = float | None
Names = list[str] | None
TablePath = TableFile | None

COLUMNS = "COLUMN,..."
A_MODEL = "A rule file, a saved model, a .sql file that holds a CASE, or - for rules on standard input."
A_TABLE = "A CSV, TSV, Parquet or Excel table, or - for standard input."
DATABASE_URLS = "postgresql://, mysql://, sqlite://, duckdb:// or chdb://"

# Inputs
ModelPath = Annotated[str, argument(A_MODEL, "MODEL")]
AllowPickle = Annotated[
    bool, flag("--allow-pickle", "Open a pickled model. This runs any code that its author put in it.")
]
DataPath = Annotated[TableFile, argument(A_TABLE, "DATA", parser=TableFile)]
Data = Annotated[TablePath, table_option(A_TABLE, "--data")]
_TARGET = "The column of outcomes, which the model predicts."
Target = Annotated[Word, option(_TARGET, "COLUMN", "--target", "-t")]
RequiredTarget = Annotated[str, option(_TARGET, "COLUMN", "--target", "-t")]

# Outputs
Output = Annotated[Word, option("Write here, not to standard output.", "FILE", "--output", "-o")]
AsJson = Annotated[bool, flag("--json", "Write JSON, for programs. -o FILE.json implies it.")]
Verbatim = Annotated[bool, flag("--verbatim", "Write no apostrophe before text that looks like a formula.")]
Limit = Annotated[int, option("Print at most this many findings of each kind, or regions.", "N", min=0)]
Format = Annotated[Word, option(f"{', '.join(TARGETS)}. By default, what -o's extension implies.", "FORMAT")]
Flat = Annotated[bool | None, flag("--flat/--nested", "Write one rule per leaf, or nested blocks.")]

# The columns of predictions
Keep = Annotated[Names, option("Copy these columns to the output, or '*' for all.", COLUMNS)]
Probabilities = Annotated[bool, flag("--probabilities", "Add a probability_CLASS column for each class.")]
Probability = Annotated[Names, option("Add that column for these classes only.", "CLASS,...")]
RuleId = Annotated[bool, flag("--rule", "Add the id of the rule that fired.")]
Reasons = Annotated[Count, option("Include each row's top N reasons, as reason_1 and so on.", "N", min=1)]
Toward = Annotated[
    Word, option("The class that reasons or SHAP values speak for; for a number, higher or lower.", "CLASS")
]

# SQL
Dialect = Annotated[
    Word,
    option(
        "The SQL's engine: duckdb, sqlite, postgres, mysql, clickhouse, spark, bigquery, snowflake or "
        "sqlserver. An export is for duckdb by default.",
        "ENGINE",
    ),
]
TableName = Annotated[
    Word, option("The table that the SQL reads, as NAME or SCHEMA.NAME. By default, data.", "NAME", "--table")
]
InputNames = Annotated[
    Names,
    option(
        "The SQL reads features from columns of other names.", "FEATURE=COLUMN,...", "--columns", "--column"
    ),
]
OutputNames = Annotated[
    Names, option("The SQL gives its outputs other names.", "OUTPUT=NAME,...", "--rename")
]
Expression = Annotated[
    Word, option("The SQL is one bare expression: prediction, probability_CLASS or rule.", "OUTPUT")
]
MaxBytes = Annotated[
    Count, option("The longest SQL statement that your server takes, if not its default.", "N", min=1)
]

# Events and metrics
Positive = Annotated[Word, option("The outcome that is the event, such as bad or fraud.", "CLASS")]
Threshold = Annotated[Number, option("Predict the positive class from this probability up.", "P")]
Amount = Annotated[Word, option("A column of money to add up.", "COLUMN")]
By = Annotated[Word, option("Repeat the metrics for each value of this column.", "COLUMN")]
Period = Annotated[Word, option("Group the dates of --by: day, month, quarter or year.", "UNIT")]
Baseline = Annotated[TablePath, table_option("Measure drift from this table, not from the stored counts.")]
Forbidden = Annotated[Names, option("No rule may read these columns.", COLUMNS, "--forbidden", "--forbid")]
Row = Annotated[Count, option("Show the path of this row of the table, counted from 1.", "N")]

# Learning
Derive = Annotated[Names, option("Compute a feature, as in 'dti = debt / income'.", "NAME=EXPRESSION")]
ClassWeight = Annotated[Names, option("A weight for each class, or balanced.", "CLASS=WEIGHT,...")]
FlagAtMost = Annotated[
    Number, option("Set the threshold so that at most this share of rows is flagged.", "SHARE")
]
Monotone = Annotated[
    Names, option("The prediction may only rise (1) or only fall (-1) with a column.", "COLUMN=1|-1,...")
]
First = Annotated[Word, option("Keep these rules on top, and learn from the rows that they leave.", "FILE")]
MinLeaf = Annotated[Count, option("The fewest rows that a rule or leaf may take.", "N")]
MaxRules = Annotated[Count, option("The most rules in a compact list or a scorecard.", "N")]
MaxConditions = Annotated[Count, option("The most conditions in a compact list or a scorecard.", "N")]
Penalty = Annotated[Number, option("Above 1 for fewer rules, and below 1 for more.", "NUMBER")]
SampleRows = Annotated[
    Count, option("With --database: learn from about this many rows, then count the rules on all.", "N")
]
Seed = Annotated[Count, option("Another seed draws other folds and samples. By default, 0.", "N")]
