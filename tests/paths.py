"""Where the files that tests read are."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
PENGUINS_CSV = ROOT / "examples" / "penguins.csv"
