"""What a text file's column is read as: settled by its own cells, in any order and any blocks."""

import random
import re

import pytest

import treerules as tr
from tests.seeds import seeds
from tests.tables.test_table_files import column_of, one_column, rows_of, saved, small_blocks  # noqa: F401
from treerules.model.schema import Feature, Kind
from treerules.tables import files, streams
from treerules.tables.reading import read

# ruff: noqa: F811
pytestmark = pytest.mark.filterwarnings("ignore::treerules.TreeRulesWarning")

# Each maker gives a cell, and the number that its writer meant.
STYLES = {
    "whole": lambda n: (str(n), n),
    "point": lambda n: (str(n / 8), n / 8),
    "comma": lambda n: (str(n / 8).replace(".", ","), n / 8),
    "grouped": lambda n: (f"{n:,}", n),
    "grouped point": lambda n: (f"{n + 0.5:,}", n + 0.5),
    "grouped comma": lambda n: (f"{n + 0.5:,}".translate(str.maketrans(",.", ".,")), n + 0.5),
    "exponent": lambda n: (f"{n % 9 + 1}.5e2", (n % 9 + 1.5) * 100),
    "padded": lambda n: (f"{abs(n):05}", abs(n)),
    "price": lambda n: (f"${n}.25", float(f"{n}.25")),
    "spaced": lambda n: (f" {n} ", n),
    "missing": lambda n: (["", "NA", "?", " n/a"][n % 4], None),
    "word": lambda n: (["a", "b ", "true", "None"][n % 4], "word"),
}


def outcome(path, features):
    """Each row's values by its id, or None for a refusal."""
    try:
        table = read(path, features and [Feature("id", Kind.NUMBER), *features])
    except tr.TreeRulesError:
        return None
    if table.columns["x"].problem:
        return None
    return {row.pop("id"): row for row in rows_of(table)}, table.columns["x"].spellings


@pytest.mark.parametrize("seed", seeds(120))
def test_the_order_of_rows_and_the_size_of_blocks_change_nothing(saved, monkeypatch, seed):
    rng = random.Random(seed)
    styles, sep = rng.choices(list(STYLES), k=3), rng.choice(",;\t")
    picked = rng.choices(styles, [30, rng.choice([0, 1, 30]), rng.choice([0, 1])], k=50)
    cells = [STYLES[style](rng.randrange(-3000, 9000)) for style in picked]
    quoted = [f'"{cell}"' if sep in cell else cell for cell, _ in cells]
    lines = [sep.join([str(row), cell, rng.choice(["NA", "FR"])]) for row, cell in enumerate(quoted)]
    kinds = [None, *([Feature("x", kind)] for kind in (Kind.NUMBER, Kind.TEXT, Kind.ANY))]
    outcomes = []
    for block in (1 << 16, 150, 300):
        monkeypatch.setattr(streams, "BLOCK_BYTES", block)
        path = saved("\n".join([sep.join(["id", "x", "country"]), *lines]))
        outcomes.append([outcome(path, features) for features in kinds])
        rng.shuffle(lines)
        if block == 150:
            lines.sort(key=lambda line: picked[int(line.split(sep)[0])])
    assert outcomes[0] == outcomes[1] == outcomes[2]
    # Where one writer wrote the column, a reading that is given is the one that was meant.
    if outcomes[0][1] and len(set(picked) - {"whole", "missing", "spaced"}) == 1 and "word" not in picked:
        assert [outcomes[0][1][0][row]["x"] for row in range(50)] == [value for _, value in cells]


@pytest.mark.parametrize(
    ("cells", "sep", "values"),
    [
        (["1.500"] * 20 + ["2,5"], ";", [1500] * 20 + [2.5]),
        (["1.500"] * 20 + ["0.125"], ";", [1.5] * 20 + [0.125]),
        (['"-1,001"'] * 90 + ["2.5"], ",", [-1001] * 90 + [2.5]),
        (["1,001", "1,5e3", "+12,345", "1234,567"], ";", [1.001, 1500, 12.345, 1234.567]),
        (["$729.53", '"$1,000"', "-$3", ""], ",", [729.53, 1000, -3, None]),
        (["13.99%", "7 %"], ",", [13.99, 7]),
        (["1 234,5 €", "7 €"], ";", [1234.5, 7]),
        ([f"{n} kg" for n in range(30)], ",", list(range(30))),
    ],
)
def test_a_column_settles_its_own_mark_and_unit(saved, small_blocks, cells, sep, values):
    path = saved(one_column(cells, sep))
    assert column_of(path) == column_of(path, Kind.NUMBER) == values


def test_another_column_does_not_settle_the_mark(saved):
    path, rules = saved("x;Uhrzeit\n1.500;10.30\n"), tr.parse("if x > 1000 then 1 else 0")
    with pytest.raises(tr.TreeRulesError, match=r"row 2, column 'x': '1\.500' could hold a thousands"):
        rules.predict(path)
    assert rules.predict(tr.TableFile(path, decimal=",")).tolist() == [1]


@pytest.mark.parametrize(
    ("cells", "kind", "cure"),
    [
        (["1.500"] * 90 + ["2,5"] * 90, Kind.NUMBER, "--decimal"),
        (["NA"] * 90 + ["FR"], Kind.ANY, "--missing"),
    ],
)
def test_a_stream_holds_back_only_so_many_rows(saved, small_blocks, monkeypatch, cells, kind, cure):
    monkeypatch.setattr(files, "MAX_UNDECIDED_BYTES", 100)
    with pytest.raises(tr.TreeRulesError, match=cure):
        column_of(saved(one_column(cells, ";")), kind)


def test_leading_zeros_make_codes_wherever_they_stand_unless_overridden(saved):
    codes = [*map(str, range(10_000, 10_700)), "01234"]
    path = saved(one_column(codes))
    with pytest.warns(tr.TreeRulesWarning, match="leading zeros. --number overrides"):
        assert column_of(path) == codes
    assert column_of(tr.TableFile(path, number="x")) == list(map(int, codes))
    assert tr.fit(path, "y", number=["x"]).schema["x"].kind is Kind.NUMBER
    for options, message in [
        ({"number": "y"}, "'a' is not a number"),
        ({"number": "x", "text": "x"}, "both"),
    ]:
        with pytest.raises(tr.TreeRulesError, match=message):
            tr.fit(path, "y", **options)
    with pytest.raises(tr.TreeRulesError, match="Convert it to numbers"):
        tr.fit({"x": ["1", "2"], "y": [0, 1]}, "y", number=["x"])


@pytest.mark.parametrize("row", ["{},a", " {},a", '"{}",a'])
def test_a_column_that_starts_with_whole_numbers_hides_nothing_later(saved, small_blocks, row):
    def ending(cell):
        return saved(one_column(range(10, 50)) + row.format(cell) + "\n")

    assert column_of(ending("07"))[-1] == "07"
    for cell, value in [("2.5", 2.5), ("", None), ("9" * 20, 1e20), (2**53 + 1, 2.0**53)]:
        assert column_of(ending(cell), Kind.NUMBER) == [*range(10, 50), value]
    with pytest.raises(tr.TreeRulesError, match="row 42, column 'x': '0x1F'"):
        column_of(ending("0x1F"), Kind.NUMBER)


@pytest.mark.parametrize(
    ("content", "form", "values"),
    [
        ("x,n\n?,1\n ?,2\nNA,\n", {}, [None, None, "NA"]),
        ("x,n\nFR,NA\nNA,1.5\nnull,2\n", {}, ["FR", None, "null"]),
        ("x,n\n-,-\n+,1\n", {}, ["-", "+"]),
        ('"x","n"\n"FR",1\nNA,2\n', {}, ["FR", None]),
        ('"x","n"\n"NA",NA\n"FR",2\nNA,3\n', {}, ["NA", "FR", None]),
        ('"x","n"\nFR,1\nNA,2\n', {}, ["FR", "NA"]),
        ('"x" "n"\n"1" "a b" 1\n"2" NA 2\n', {}, ["a b", None]),
        ("x,n\n?,NA\nNA,1\nunknown,2\n", {"missing_values": ["unknown"]}, ["?", "NA", None]),
        ('"x","n"\n"?",1\nNA,NA\n', {"missing_values": []}, ["?", "NA"]),
        ("x,n\n-999,1\n-999.0,1\nNA,1\n2.5,1\n", {"missing_values": -999}, [None, None, None, 2.5]),
    ],
)
def test_a_word_is_missing_among_text_where_the_file_shows_it(saved, content, form, values):
    assert column_of(tr.TableFile(saved(content), **form)) == values


def test_a_missing_class_is_no_class(saved):
    assert tr.fit(saved('"x","y"\n1,"a"\n2,NA\n3,"b"\n4,"?"\n'), "y").classes == ["a", "b"]


def test_scoring_keeps_the_words_that_the_rules_name(saved):
    def scored(content, *levels, **form):
        table = read(tr.TableFile(saved(content), **form), [Feature("x", Kind.TEXT, levels)])
        return [row["x"] for row in rows_of(table)]

    quoted = '"x","n"\nNA,1\n"?",2\n'
    assert scored(quoted, "a") == [None, None]
    assert scored(quoted, "NA", "?") == scored(quoted, "a", verbatim=True) == ["NA", "?"]
    assert scored(quoted + '"NA",3\n', "NA") == [None, None, "NA"]
    assert scored(quoted, "NA", missing_values=["NA"]) == [None, "?"]


def test_a_column_lists_the_cells_that_were_respelled(saved, small_blocks):
    cells = ["driver ", "driver", *["cook"] * 30, "Co\u0302te", "?", "  ", ""]
    path = saved(one_column(cells))
    spellings = {"driver ": "driver", "Co\u0302te": "Côte", "?": None, "  ": None}
    for features in (None, [Feature("x", Kind.TEXT)]):
        assert read(path, features).take(slice(2)).columns["x"].spellings == spellings
        exact = read(tr.TableFile(path, verbatim=True), features)
        assert [row["x"] for row in rows_of(exact)] == [cell or None for cell in cells]
        assert not exact.columns["x"].spellings
    assert read(saved("x,n\n NA,NA\na,1\n")).columns["x"].spellings == {" NA": None, "NA": None}


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("x,c,,,\n1,a,2,3,4\n5,b,6,7,8\n", ["x", "c", "Unnamed: 2", "Unnamed: 3", "Unnamed: 4"]),
        ("By,me,,,\nv,w,x,y,z\n1,a,2,3,4\n", list("vwxyz")),
        ("Report,,\nname,2019,2020\na,1,2\nb,3,4\n", ["name", "2019", "2020"]),
        ("name,2020,2010\na,1,2\nb,3,4\n", ["name", "2020", "2010"]),
        ("0,1,y\n1.5,2,y\n3,4,n\n", ["0", "1", "y"]),
        (',x," Status"\n0,1,a\n1,2,b\n', ["Unnamed: 0", "x", "Status"]),
        ("home town\nNew York\nSan Diego\n", ["home town"]),
    ],
)
def test_fit_and_predict_name_columns_alike(saved, content, names):
    path = saved(content)
    assert list(read(path).columns) == names
    assert read(path, [Feature(name, Kind.ANY) for name in names]).rows == read(path).rows


def test_fit_finds_a_column_as_predict_does(saved):
    assert tr.fit(saved('x," Status"\n1,a\n2,b\n'), " status").target.name == "Status"


def test_names_stand_in_for_a_header(saved):
    expected = [{"x": 5.1, "z": 3, "y": "a"}, {"x": 4.9, "z": None, "y": "a"}]
    for top in ("", "\n# Iris\n", "x,z,y\n"):
        path = saved(top + "5.1,3,a\n4.9,,a\n")
        assert rows_of(read(tr.TableFile(path, names=["x", "z", "y"]))) == expected
    for names in (["x", "y"], list("wxyz")):
        with pytest.raises(tr.TreeRulesError, match=f"has 3 columns, but --names gives {len(names)}"):
            read(tr.TableFile(path, names=names))
    with pytest.raises(tr.TreeRulesError, match="row 3, column 'x': 'oops'"):
        read(tr.TableFile(saved("\n1,a\noops,b\n"), names=["x", "y"]), [Feature("x", Kind.NUMBER)])


def test_a_cell_of_two_lines_beside_a_stray_quote_invents_no_row(saved, monkeypatch):
    path = saved("x,y\n" + '5" nail,a\n"two\nlines,b",c\nbolt, "d\ne,f"\n' * 5)
    for block in range(8, 70):
        monkeypatch.setattr(streams, "BLOCK_BYTES", block)
        assert column_of(path) == ['5" nail', "two\nlines,b", "bolt"] * 5


def test_python_warns_at_the_callers_line_of_what_the_command_line_remarks_on(saved):
    rows = "".join(f"{n},{n % 2},2020-01-0{n},да нет\n\n" for n in range(1, 9))
    with pytest.warns(tr.TreeRulesWarning) as caught:
        tr.fit(saved(f"Report\nx,y,day,word\n{rows}".encode("cp1251")), "y")
    told = "\n".join(str(warning.message) for warning in caught)
    assert re.search(r"(?s)the title.*skipped 8 empty rows.*encoding is cp1251", told)
    assert {warning.filename for warning in caught} == {__file__}
