"""Files as people save them: the same table as the clean file, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import random
import re
import struct
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import treerules as tr
from tests.paths import PENGUINS_CSV
from treerules.model.schema import Feature, Kind
from treerules.tables import limits, streams
from treerules.tables.reading import read, read_labelled
from treerules.util.table_file import TableFile

CLEAN = (
    "size,country,code,owner,y\n1.5,NA,007,true,None\n,Côte,012,false,a\n1234.25,FR,100,,b\n-3,,007,true,a\n"
)
ROWS = [
    {"size": 1.5, "country": "NA", "code": "007", "owner": True, "y": "None"},
    {"size": None, "country": "Côte", "code": "012", "owner": False, "y": "a"},
    {"size": 1234.25, "country": "FR", "code": "100", "owner": None, "y": "b"},
    {"size": -3.0, "country": None, "code": "007", "owner": True, "y": "a"},
]
FEATURES = [
    Feature(name, {"size": Kind.NUMBER, "owner": Kind.BOOLEAN}.get(name, Kind.TEXT)) for name in ROWS[0]
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

pytestmark = pytest.mark.filterwarnings("ignore::treerules.TreeRulesWarning")


def zipped(content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("table.csv", content)
    return archive.getvalue()


def workbook(notes=False):
    book, file = openpyxl.Workbook(), io.BytesIO()
    if notes:
        book.active.append(["Read me", "first"])
    sheet = book.create_sheet("data") if notes else book.active
    for row in [["Report"], [], list(ROWS[0]), *(list(row.values()) for row in ROWS)]:
        sheet.append([100 if cell == "100" else cell for cell in row])
    book.save(file)
    return file.getvalue()


VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    **{name: CLEAN.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n") + ",,,,\n,,\n",
    "spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ", "),
    "tabs": CLEAN.replace(",", "\t"),
    "single spaces": CLEAN.replace(",", " "),
    "aligned spaces": re.sub(r"(?m)^|$", "  ", CLEAN.replace(",,", ',"",').replace("\n,", "\n?,")).replace(
        ",", "   "
    ),
    "ARFF": "% About\n@RELATION r\n@attribute size real\n@attribute 'country' string\n"
    "@attribute code {007,012,100}\n"
    "@attribute owner numeric\n@attribute y{a,b,None}\n\n@DATA\n% Rows\n"
    "1.5,NA,007,true,None\n?, 'Côte',012,false,a\n1234.25,FR,100,?,b\n-3,?,007,true,a\n%\n",
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("1234.25", '"1234,25"'),
    "thousands commas": CLEAN.replace("1234.25", '"1,234.25"'),
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u202f234"),
    "typeset numbers": CLEAN.replace("-3", "−３"),
    **{word: CLEAN.replace("\n,", f"\n{word},") for word in ("NaN", "N/A", "?", " n/a ", "null")},
    "title": "Sales report,,,,\n,,,,\n" + CLEAN,
    "comments": "# Exported today\n# By me\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace(",y,", ",y", 1),
    "trailing separator in the header": CLEAN.replace("\n", ",\n", 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(CLEAN),
    "parquet": pd.DataFrame(ROWS, index=[9, 2, 4, 1]).to_parquet(),
    "excel": workbook(),
    "excel after notes": workbook(notes=True),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 64)


def rows_of(table):
    return [table.row(row) for row in range(table.rows)]


def column_of(path, kind=None):
    table = read(path, kind and [Feature("x", kind)])
    assert table.columns["x"].problem is None
    return [row["x"] for row in rows_of(table)]


def one_column(cells, sep=","):
    return f"x{sep}y\n" + "".join(f"{cell}{sep}a\n" for cell in cells)


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_read_as_the_clean_file(saved, variant):
    path = saved(VARIANTS[variant])
    assert rows_of(read(path)) == ROWS
    assert rows_of(read(path, FEATURES)) == ROWS


def test_columns_may_be_reordered_extra_or_in_another_case(saved):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False).assign(junk="?")
    path = saved(frame.iloc[:, ::-1].rename(columns=str.upper).to_csv())
    assert rows_of(read(path, FEATURES)) == ROWS


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Größe", "Müller", "crème brûlée"]),
        ("cp1252", ["Zürich"]),
        ("cp1252", ["São Paulo", "Bogotá", "€"]),
        ("cp1252", ["año", "España", "niño"]),
        ("cp1250", ["Łódź", "Kraków", "Gdańsk", "Wrocław"]),
        ("cp1250", ["Plzeň", "České Budějovice", "muž", "žena"]),
        ("cp1251", ["да", "нет"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("cp1254", ["İstanbul", "Muğla", "Eskişehir"]),
        ("cp949", ["서울", "부산", "대구"]),
        ("big5", ["台北", "高雄", "臺中"]),
        ("gbk", ["青绿", "乌黑", "浅白", "蜷缩", "硬挺", "浊响", "沉闷", "清晰", "模糊", "凹陷", "平坦"]),
        ("gbk", ["是", "否"]),
        ("cp932", ["東京都", "はい", "サービス業"]),
        ("cp932", ["男性", "女性"]),
    ],
)
def test_legacy_encodings_are_detected_and_named_however_late_they_show(saved, monkeypatch, encoding, words):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    cells = ["plain"] * 400 + words * 3
    with pytest.warns(tr.TreeRulesWarning, match="the encoding is"):
        assert column_of(saved(one_column(cells).encode(encoding))) == cells


def test_options_override_detection(saved):
    path = saved("x y\n1.234 да\n".encode("cp1251"))
    assert rows_of(read(TableFile(path, "cp1251", " ", ","))) == [{"x": 1234, "y": "да"}]
    for form in (TableFile(path, "klingon"), TableFile(path, "hex"), TableFile(path, sep=";;")):
        with pytest.raises(tr.TreeRulesError, match=r"no encoding|--sep"):
            read(form)


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("extra", ["1", " nA "])
def test_numbers_parse_to_the_exact_float(saved, mark, extra):
    rng = random.Random(0)
    numbers = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(1500)] + [
        rng.random() for _ in range(1500)
    ]
    numbers = [number for number in numbers if number == number] + [5e-324, float("inf")]
    cells = [repr(number).replace(".", mark) for number in numbers]
    assert column_of(saved(one_column([*cells, extra], ";")))[:-1] == numbers


@pytest.mark.parametrize(
    ("cells", "sep", "message"),
    [
        ([*range(50), "oops", 7], ",", "row 52, column 'x': 'oops' is not a number"),
        (["mm", 1, 2, 1, 2, 1, 2], ",", "row 2, column 'x': 'mm' is not a number"),
        ([*range(50), "#DIV/0!"], ",", "#DIV/0!"),
        (
            [*(f"{n} kg" for n in range(50)), "3 lb"],
            ",",
            "row 52.*'3 lb' differs in its unit from '0 kg' in row 2",
        ),
        ([*(f"${n}" for n in range(50)), 7], ",", "row 52.*'7' differs in its unit"),
        ([f"{n}k" for n in range(50)], ",", "'0k' has 'k' beside the number"),
        ([*range(50), "TRUE"], ",", "row 52.*'TRUE'"),
        (
            ['"1,500"'] * 700 + ['"1,50"'],
            ",",
            "row 702, column 'x': '1,50' has the decimal mark ',', but is too rare",
        ),
        (
            ['"1,50"'] + ['"1,500"'] * 700,
            ",",
            "row 2, column 'x': '1,50' has the decimal mark ',', but is too rare",
        ),
        (["1.000"] * 50 + ["2,5"], "\t", "'2,5' differs in its decimal mark from '1.000'"),
        ([f"({n})" if n % 2 else n for n in range(50)], ",", r"'\(1\)' is an accountant's negative"),
        ([f"{n}-" if n % 2 else n for n in range(50)], ",", "'1-' is an accountant's negative"),
        (['"1,234"', 800], ",", "'1,234' could hold a thousands separator or a decimal mark"),
        (["1.234", 800], ";", "'1.234' could hold a thousands separator"),
        (["1,5", "2,5", "3.5"], ";", "row 4.*decimal mark"),
        ([*range(50), "1_000"], ",", "'1_000'"),
    ],
)
def test_a_doubtful_number_is_an_error_only_where_it_is_needed(saved, small_blocks, cells, sep, message):
    path = saved(one_column(cells, sep))
    assert re.search(message, read(path).columns["x"].problem)
    with pytest.raises(tr.TreeRulesError, match=message):
        read(path, [Feature("x", Kind.NUMBER)])
    assert read(path, [Feature("y", Kind.TEXT)]).rows == len(cells)
    assert read(path, text=["x"]).columns["x"].problem is None


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "3", "4", "5more"] * 5,
        ["none", "None", "NA", "some"],
        ["NA", "none", "NA"],
        ["36 months", "60 months"],
        [*map(str, range(30)), *(f"PC {n}" for n in range(30))],
        [*map(str, range(30)), "A31"],
        ["01234", "90210"],
    ],
)
def test_categories_stay_text(saved, small_blocks, cells):
    assert column_of(saved(one_column(cells))) == cells


def test_fit_stops_at_a_stray_word_unless_the_column_is_ignored(saved):
    path = saved(PENGUINS_CSV.read_text().replace("3475.0", "heavy", 1))
    with pytest.raises(tr.TreeRulesError, match="row 2, column 'body_mass_g': 'heavy'"):
        tr.fit(path, target="species")
    assert "body_mass_g" not in tr.fit(path, target="species", ignore=["body_mass_g"]).schema


def test_the_rules_decide_the_types(saved):
    path = saved(one_column(["007", "1.0", "NA", ""]))
    assert column_of(path, Kind.TEXT) == ["007", "1.0", "NA", None]
    assert column_of(path, Kind.NUMBER) == [7, 1, None, None]
    assert column_of(path, Kind.ANY) == ["007", "1.0", None, None]
    with pytest.raises(tr.TreeRulesError, match="row 2, column 'x': the rules expect true or false"):
        column_of(path, Kind.BOOLEAN)
    assert column_of(saved(one_column(["Yes", "0", "TRUE", "?"])), Kind.BOOLEAN) == [True, False, True, None]
    assert column_of(saved(one_column(["True", "False"])), Kind.FLOAT32) == [1, 0]


def test_cells_match_the_untidy_categories_of_a_converted_model(saved):
    rules = tr.parse('if x = " Private" then 1\nif x = "True" then 2\nelse 0')
    with pytest.warns(tr.TreeRulesWarning, match="'private' is an unseen category"):
        found = rules.predict(saved(one_column([" Private", "Private", "TRUE", "private"])))
    assert found.tolist() == [1, 1, 2, 0]


def test_labels_match_the_untidy_classes_of_a_converted_model(saved):
    rules = tr.parse('if x > 1 then " >50K" else " <=50K"')
    assert read_labelled(rules, saved("x, y\n2, >50K\n1, <=50K\n"), "y")[1].tolist() == [1, 0]


def test_text_is_refused_for_a_typed_column(saved):
    with pytest.raises(tr.TreeRulesError, match="Convert it to text"):
        read(saved(VARIANTS["parquet"]), text=["size"])


@pytest.mark.parametrize("block", [4, 1000])
def test_empty_rows_keep_their_place_unless_they_end_the_file(saved, monkeypatch, block):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block)
    assert column_of(saved('x,y\n1,a\n,b\n,\n\n,\nNA,"c\nd"\n,\n,\n\n'), Kind.NUMBER) == [1, *[None] * 4]
    assert column_of(saved('x\n1\n""\n\n2\n""\n\n'), Kind.NUMBER) == [1, None, None, 2, None]
    assert column_of(saved("x,y\n1,a\n,\n2,b\n")) == [1, 2]  # nothing can be learnt from one


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n" + "1,a\n\n" * 40 + "2\n", "row 82 has 1 cell where the header has 2"),
        ("x,y\n" + "1,a\n" * 40 + "2,b,c\n", "row 42 has 3 cells"),
        ("x,y\n" + "1,a\n" * 40 + '2,"b\n3,c\n', "row 42 opens a quote"),
        ("x,y,price\n,,$\n" + "1,a,2\n" * 9, "row 2 holds units"),
        ("x,y,price\n-,,-\n" + "1,a,2\n" * 9, "row 2 holds units"),
        ("z,y,x\n1,-,1\n2,b,1\nTotal,-,2\n", "row 4 looks like a row of totals"),
        ("x,x,y\n1,2,a\n", "more than one column named 'x'"),
        ("z,y,x\n1,a,1\n2,b,1\nTotal,,2\n", "row 4 looks like a row of totals"),
        (b"x,y\n" + "1,é\n".encode() * 40 + b"2,\xff\n", "row 42 has bytes that are not text"),
        ('x,y\n1,5" nail\n2,"urgent\n' + "3,a\n" * 1000, "row 3 opens a quote"),
        ('x,y\n1,"urgent\n2,a\n3,"late\n4,b\n', "row 2 opens a quote"),
        ("5.1,3.5,1.4,0.2,setosa\n4.9,3.0,1.4,0.2,setosa\n", "no header: row 1 holds values.*--names"),
        ("n,y,y,rep\nn,y,n,rep\ny,n,y,dem\n", "no header"),
        ("1,2,a\n3,4,b\n", "no column 'x'.*If the file has no header"),
        ("x\ty\nc\td\n\tclass\n1\ta\n", "row 2 holds Orange's types"),
        ("x\ty\ncontinuous\ta b\n\t\n1\ta\n", "row 2 holds Orange"),
        ("@relation r\n@attribute x real\n@data\n{0 1}\n", "sparse"),
        ("@relation r\n@attribute x real\n", "without .* a @data line"),
        ("x,y\n1,ééééééééé\n1,a\n2,3,".encode() + b"\xff\n", "row 4 has 3 cells"),
        (gzip.compress(one_column(range(99)).encode())[:-12], "damaged or cut short"),
        (VARIANTS["parquet"][:-20], "damaged or cut short"),
        (VARIANTS["excel"][:-200], "damaged"),
        ("x,y\n1,a\n".encode("utf-16")[:-1], "Cannot decode"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "file",
)
def test_a_broken_file_is_refused_with_its_cause(saved, small_blocks, content, message):
    with pytest.raises(tr.TreeRulesError, match=message):
        read(saved(content), [Feature("x", Kind.NUMBER), Feature("y", Kind.TEXT)])


def test_limits(saved, monkeypatch):
    with pytest.raises(tr.TreeRulesError, match="limit of 100,000 columns"):
        read(saved("a," * 100_001))
    monkeypatch.setattr(streams, "BLOCK_BYTES", 64)
    monkeypatch.setattr(streams, "MAX_ROW_BYTES", 1000)
    with pytest.raises(tr.TreeRulesError, match="row 3 is past the limit"):
        read(saved("x,y\n1,a\n2," + "b" * 2000))
    monkeypatch.setattr(limits, "MAX_CELLS", 10)
    with pytest.raises(tr.TreeRulesError, match="limit of 10 cells"):
        read(saved(CLEAN))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_any_text_survives_the_cuts_between_blocks(saved, small_blocks, line_end):
    rng = random.Random(0)
    cells = [
        "a" + "".join(rng.choices(['"', ",", "\n", "\r\n", " ", "é", "b"], k=rng.randrange(9))) + "z"
        for _ in range(400)
    ]
    text = io.StringIO()
    for row in [["x", "y"], *([cell, 1] for cell in cells)]:
        csv.writer(text).writerow(row)
        text.seek(text.tell() - 2)
        text.write(line_end)
        text.truncate()
    assert column_of(saved(text.getvalue())) == cells
    assert column_of(saved(one_column(['5" nail', "bolt"] * 50))) == ['5" nail', "bolt"] * 50


def test_mangled_files_give_a_table_or_a_clear_error(saved):
    rng, outcomes = random.Random(0), set()
    for content in list(VARIANTS.values()) * 6:
        data = bytearray(content.encode() if isinstance(content, str) else content)
        for _ in range(rng.randint(1, 4)):
            data[rng.randrange(len(data))] = rng.choice([*b'",;\n\r\0 ', rng.randrange(256)])
        try:
            outcomes.add(read(saved(bytes(data)), rng.choice([None, FEATURES])).rows)
        except tr.TreeRulesError:
            outcomes.add("refused")
    assert {4, "refused"} <= outcomes


@pytest.mark.parametrize("sep", [";", "\t"])
def test_a_column_that_starts_with_decimal_commas_is_still_checked_to_its_end(saved, small_blocks, sep):
    top = [f"{n},5" for n in range(600)]
    expected = [n + 0.5 for n in range(600)] + [1.234, np.nan, 1234.5]
    path = saved(one_column([*top, "1,234", "", "1.234,5"], sep))
    for table in (read(path), read(path, [Feature("x", Kind.NUMBER)])):
        np.testing.assert_array_equal(table.columns["x"].values, expected)
    assert "differs in its decimal mark" in read(saved(one_column([*top, "2.5"], sep))).columns["x"].problem
