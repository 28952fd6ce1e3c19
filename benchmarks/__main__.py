"""Run every command that docs/benchmarks.md names, and put the tables that it prints into that page.

    python -m benchmarks FOLDER [WORD ...]

FOLDER holds the public tables; the page says how. With words, only commands that have one of them run.
A printed table replaces the page's table of the same header. The page's sentences are left to you.
"""

import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "benchmarks.md"
COMMAND = re.compile(r"`((?:\w+=\w+ )?python -m benchmarks\.[^`]+)`")
TABLE = re.compile(r"(^\|.*\n)(?:\|.*\n)+", re.MULTILINE)


def with_tables(page, printed):
    fresh = {table[1]: table[0] for table in TABLE.finditer(printed)}
    if not fresh.keys() & {table[1] for table in TABLE.finditer(page)}:
        raise ValueError(f"The page has none of these tables:\n{printed}")
    return TABLE.sub(lambda table: fresh.get(table[1], table[0]), page)


def main(folder, *words):
    failed = []
    for command in dict.fromkeys(COMMAND.findall(PAGE.read_text("utf-8"))):
        if words and not any(word in command for word in words):
            continue
        line = command.replace("python", shlex.quote(sys.executable), 1)
        line = line.replace("FOLDER", shlex.quote(str(Path(folder).resolve())))
        start = time.perf_counter()
        done = subprocess.run(line, shell=True, cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8")
        print(f"\n{command}: {time.perf_counter() - start:.0f} s\n{done.stdout}", flush=True)
        if done.returncode:
            failed.append(command)
        else:
            PAGE.write_text(with_tables(PAGE.read_text("utf-8"), done.stdout), "utf-8")
    if failed:
        sys.exit(f"These failed, and their tables are as they were: {'; '.join(failed)}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
